// Part of `npm run build`: makes dist/motelet-agent.mjs, the agent as one file for any Linux with Node.js,
// and dist/program, which has the other commands.
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { build, type Plugin } from 'esbuild';
import { FOR_NODE, withoutUnusedApi } from './bundle-options.ts';
import { licencesOf } from './bundled-licences.ts';
import { OWN_URL, PROGRAM_DIRECTORY, PROGRAM_FILE, saveBytecode, WRAPPER } from '../cli/load-program.ts';
import { packageFile } from '../package/package-file.ts';
import { VERSION } from '../package/version.ts';

const agentFile = packageFile('dist/motelet-agent.mjs');

/** A device has no package.json to read the version from. */
const fixedVersion: Plugin = {
  name: 'fixed-version',
  setup: (bundler) =>
    bundler.onLoad({ filter: /package\/version\.ts$/ }, () => ({
      contents: `export const VERSION = ${JSON.stringify(VERSION)};`,
    })),
};

// Bytecode must not outlive its source.
rmSync(PROGRAM_DIRECTORY, { recursive: true, force: true });
const options = { ...FOR_NODE, absWorkingDir: packageFile('.'), metafile: true as const };
const results = await Promise.all([
  build({
    ...options,
    entryPoints: ['devices/agent/cli/main.ts'],
    outfile: agentFile,
    minify: true,
    plugins: [fixedVersion],
  }),
  build({
    ...options,
    entryPoints: ['src/cli/program-main.ts'],
    outfile: PROGRAM_FILE,
    format: 'cjs',
    banner: { js: WRAPPER[0] },
    footer: { js: WRAPPER[1] },
    define: { 'import.meta.url': OWN_URL },
    // A script cannot import. Only the agent imports a computed name, and it has its own bundle.
    supported: { 'dynamic-import': false },
    // Names stay, for stack traces.
    minifyWhitespace: true,
    lineLimit: 200,
    plugins: [withoutUnusedApi],
  }),
]);
chmodSync(agentFile, 0o755);
await saveBytecode();
writeFileSync(
  packageFile('dist/BUNDLED-LICENCES.txt'),
  licencesOf(results.flatMap(({ metafile }) => Object.keys(metafile.inputs).map(packageFile))),
);
