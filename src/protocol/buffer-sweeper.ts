import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { relaxHeapBriefly } from './small-heap.ts';

const SWEEP_BYTES = 4 * 1024 * 1024;
/** 16 MiB/s, over all links: far more than a fleet's reports come to. */
const TRANSFER_GAP_MS = 250;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let bytesSinceSweep = 0;
let sweptAt = -Infinity;

/**
 * Counts bytes that a stream has moved, and now and then frees the buffers that carried them. Left to
 * itself V8 lets 32 MiB of them pile up, which a small device cannot spare, and fresh pages are slow too.
 */
export function sweepBuffers(bytes: number): void {
  bytesSinceSweep += bytes;
  if (bytesSinceSweep < SWEEP_BYTES) return;
  bytesSinceSweep = 0;
  if (performance.now() - sweptAt < TRANSFER_GAP_MS) relaxHeapBriefly();
  sweptAt = performance.now();
  // The second keeps the young generation from growing by 30 MiB under this load.
  if (!collect) setFlagsFromString('--expose-gc --semi-space-growth-factor=1');
  collect ??= runInNewContext('globalThis.gc ?? (() => {})') as NonNullable<typeof collect>;
  collect({ type: 'minor' });
}
