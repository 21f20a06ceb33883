// Part of `npm run build`: makes dist/motelet-agent.mjs, the agent as one file for any Linux with Node.js,
// and dist/motelet.mjs, which has the other commands.
import { chmodSync, writeFileSync } from 'node:fs';
import { build, type Plugin } from 'esbuild';
import { FOR_NODE, withoutUnusedApi } from './bundle-options.ts';
import { licencesOf } from './bundled-licences.ts';
import { unparsedModule } from './unparsed-module.ts';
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

const options = { ...FOR_NODE, absWorkingDir: packageFile('.'), metafile: true as const };
const agent = {
  ...options,
  entryPoints: ['devices/agent/cli/main.ts'],
  outfile: agentFile,
  minify: true,
  plugins: [fixedVersion],
};
const site = await unparsedModule(agent, packageFile('devices/agent/peripherals/site-broker/site.ts'), [
  'Site',
]);
const results = await Promise.all([
  build({ ...agent, plugins: [site.plugin, ...agent.plugins] }),
  build({
    ...options,
    entryPoints: ['src/cli/program-main.ts'],
    outfile: packageFile('dist/motelet.mjs'),
    // Names stay, for stack traces.
    minifyWhitespace: true,
    lineLimit: 200,
    plugins: [withoutUnusedApi],
  }),
]);
chmodSync(agentFile, 0o755);
writeFileSync(
  packageFile('dist/BUNDLED-LICENCES.txt'),
  licencesOf([...results, site].flatMap(({ metafile }) => Object.keys(metafile.inputs).map(packageFile))),
);
