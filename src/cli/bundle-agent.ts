// Part of `npm run build`: makes dist/motelet-agent.mjs, the agent as one file for any Linux with Node.js.
import { chmodSync } from 'node:fs';
import { build, type Plugin } from 'esbuild';
import { packageFile } from './package-file.ts';
import { VERSION } from './version.ts';

const outfile = packageFile('dist/motelet-agent.mjs');

/** A device has no package.json to read the version from. */
const fixedVersion: Plugin = {
  name: 'fixed-version',
  setup: (bundler) =>
    bundler.onLoad({ filter: /cli\/version\.ts$/ }, () => ({
      contents: `export const VERSION = ${JSON.stringify(VERSION)};`,
    })),
};

await build({
  entryPoints: [packageFile('src/cli/agent-main.ts')],
  outfile,
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  plugins: [fixedVersion],
  // Native and optional: the file runs without them, and finds them if they are installed beside it.
  external: ['bufferutil', 'utf-8-validate', 'serialport'],
  // mqtt.js requires Node's own modules, which an ES module cannot do by itself.
  banner: {
    js: "import { createRequire as $createRequire } from 'node:module'; const require = $createRequire(import.meta.url);",
  },
});
chmodSync(outfile, 0o755);
