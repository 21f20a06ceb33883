import { readFileSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, transform, type Plugin } from 'esbuild';
import { FOR_NODE } from '../../src/cli/bundle-options.ts';
import { packageFile } from '../../src/cli/package-file.ts';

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

/** Loading a test's thousand modules one by one would take longer than most tests. Resolves to the bundle's path. */
export async function bundleTest(file: string, directory: string) {
  const outfile = join(directory, `${basename(file)}.mjs`);
  symlinkSync(packageFile('node_modules'), join(directory, 'node_modules'));
  await build({
    ...FOR_NODE,
    entryPoints: [file],
    outfile,
    external: [...FOR_NODE.external, 'esbuild', 'playwright-core', 'prettier'],
    plugins: [ownUrls],
    sourcemap: true,
    sourcesContent: false,
    logLevel: 'silent',
  });
  return outfile;
}
