import { join } from 'node:path';
import type { BuildOptions, Plugin } from 'esbuild';

/** Only KubeConfig is used, but the package does not say that its generated API may be left out. */
export const withoutUnusedApi: Plugin = {
  name: 'without-unused-api',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) =>
      resolveDir.includes('@kubernetes/client-node/dist/gen')
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    ),
};

/** For any bundle that Node.js is to run. */
export const FOR_NODE = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Native and optional: a bundle runs without them, and finds them if they are installed beside it.
  external: ['bufferutil', 'utf-8-validate', 'serialport'],
  // node-fetch's fallback for an older Node.js. It loads punycode, which prints a warning from Node.js 22 on.
  alias: { 'whatwg-url': 'node:url' },
  // mqtt.js and others require Node's own modules, which an ES module cannot do by itself.
  banner: {
    js: "import { createRequire as $createRequire } from 'node:module'; const require = $createRequire(import.meta.url);",
  },
} satisfies BuildOptions;
