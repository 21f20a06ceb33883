import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, stop, transform, type Plugin } from 'esbuild';
import { FOR_NODE, withoutUnusedApi } from '../../src/build/bundle-options.ts';
import { packageFile } from '../../src/package/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';

const OWN_NETWORK = 'test/support/own-network.ts';

/** Each of our modules still finds the files beside its source. */
const ownUrls: Plugin = {
  name: 'own-urls',
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const source = readFileSync(path, 'utf8');
      if (!source.includes('import.meta.url')) return undefined;
      const define = { 'import.meta.url': JSON.stringify(pathToFileURL(path)) };
      const options = { loader: 'ts', define, sourcefile: path, sourcemap: 'inline' } as const;
      return { contents: (await transform(source, options)).code };
    }),
};

/**
 * Loading a thousand modules one by one, in each file's process, would take longer than most tests.
 * Resolves to the arguments with which Node.js runs a file.
 */
export async function bundleTests(files: string[]) {
  const outdir = scratchDirectory();
  symlinkSync(packageFile('node_modules'), join(outdir, 'node_modules'));
  const isolated = files.filter((file) => readFileSync(file, 'utf8').includes('/own-network.ts'));
  await build({
    ...FOR_NODE,
    entryPoints: isolated.length > 0 ? [...files, OWN_NETWORK] : files,
    outdir,
    outbase: '.',
    outExtension: { '.js': '.mjs' },
    splitting: true,
    // The parts load in any order, and pki/x509.ts needs this first.
    banner: { js: `${FOR_NODE.banner.js} require('reflect-metadata');` },
    external: [...FOR_NODE.external, 'esbuild', 'playwright-core', 'prettier'],
    plugins: [ownUrls, withoutUnusedApi],
    sourcemap: true,
    sourcesContent: false,
    logLevel: 'silent',
  });
  await stop();
  const bundleOf = (file: string) => join(outdir, file.replace(/\.ts$/, '.mjs'));
  return (file: string) => [
    '--enable-source-maps',
    // Node.js can deadlock at its exit, when a compiler thread waits for the main one to collect garbage.
    '--no-concurrent-recompilation',
    '--no-concurrent-sparkplug',
    // Being a file's first import is not enough in a split bundle.
    ...(isolated.includes(file) ? ['--import', bundleOf(OWN_NETWORK)] : []),
    bundleOf(file),
  ];
}
