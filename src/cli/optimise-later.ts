import { setFlagsFromString } from 'node:v8';

/**
 * Node.js 20 optimises much that runs only briefly, for a tenth of the CPU time of a gateway's first minute.
 * What stays busy is still optimised. Later versions lack the flag.
 */
export function optimiseLater(): void {
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1500000');
}
