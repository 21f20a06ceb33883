import { setFlagsFromString } from 'node:v8';

const PAUSE_MS = 1000;

let isWanted = false;
let pause: NodeJS.Timeout | undefined;

/** Otherwise V8 keeps the heap that a storm of devices made it take, at twice what they need. */
export function keepHeapSmall(): void {
  isWanted = true;
  setFlagsFromString('--optimize-for-size');
}

/** A small heap costs a full collection for every few MiB that a stream moves, which doubles the CPU time of a transfer. */
export function relaxHeapBriefly(): void {
  if (!isWanted) return;
  if (pause) return void pause.refresh();
  setFlagsFromString('--no-optimize-for-size');
  pause = setTimeout(() => {
    pause = undefined;
    keepHeapSmall();
  }, PAUSE_MS).unref();
}
