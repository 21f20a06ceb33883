// Starting an API server and installing the CRDs costs more than most test files do, so files take turns with a few.
import { setMaxListeners } from 'node:events';
import type { Stocked } from './stocked-plane.ts';

// Loading it takes seconds, which a run without a cluster need not spend.
const stocking = () => import('./stocked-plane.ts');

/** Control planes that are started when none is free, and all end with `close`. */
export function planePool() {
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);
  const returned: Promise<Stocked | undefined>[] = [];
  return {
    take: async () => (await returned.shift()) ?? (await stocking()).startStocked(signal),
    putBack: (stocked: Stocked) =>
      void returned.push(stocking().then(({ recycled }) => recycled(stocked, signal))),
    close: () => closing.abort(),
  };
}

export type PlanePool = ReturnType<typeof planePool>;
