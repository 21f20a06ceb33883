import type { BuildOptions } from 'esbuild';

/** For any bundle that Node.js is to run. */
export const FOR_NODE = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Native and optional: a bundle runs without them, and finds them if they are installed beside it.
  external: ['bufferutil', 'utf-8-validate', 'serialport'],
  // mqtt.js and others require Node's own modules, which an ES module cannot do by itself.
  banner: {
    js: "import { createRequire as $createRequire } from 'node:module'; const require = $createRequire(import.meta.url);",
  },
} satisfies BuildOptions;
