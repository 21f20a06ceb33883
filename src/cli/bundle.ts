// Part of `npm run build`: makes dist/motelet-agent.mjs, the agent as one file for any Linux with Node.js,
// and dist/program, which has the other commands.
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { build, type Plugin } from 'esbuild';
import { FOR_NODE, withoutUnusedApi } from './bundle-options.ts';
import { licencesOf } from './bundled-licences.ts';
import { packageFile } from './package-file.ts';
import { VERSION } from './version.ts';

const agentFile = packageFile('dist/motelet-agent.mjs');

/** A device has no package.json to read the version from. */
const fixedVersion: Plugin = {
  name: 'fixed-version',
  setup: (bundler) =>
    bundler.onLoad({ filter: /cli\/version\.ts$/ }, () => ({
      contents: `export const VERSION = ${JSON.stringify(VERSION)};`,
    })),
};

// The names of its parts change with their content.
rmSync(packageFile('dist/program'), { recursive: true, force: true });
const options = { ...FOR_NODE, absWorkingDir: packageFile('.'), metafile: true as const };
const results = await Promise.all([
  build({
    ...options,
    entryPoints: ['src/cli/agent-main.ts'],
    outfile: agentFile,
    minify: true,
    plugins: [fixedVersion],
  }),
  build({
    ...options,
    entryPoints: ['src/cli/program-main.ts'],
    outdir: 'dist/program',
    splitting: true,
    plugins: [withoutUnusedApi],
  }),
]);
chmodSync(agentFile, 0o755);
writeFileSync(
  packageFile('dist/BUNDLED-LICENCES.txt'),
  licencesOf(results.flatMap(({ metafile }) => Object.keys(metafile.inputs).map(packageFile))),
);
