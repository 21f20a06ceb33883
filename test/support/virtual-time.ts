import { syncBuiltinESMExports } from 'node:module';
import { install } from '@sinonjs/fake-timers';
import type { Context } from './suite.ts';

/** Until the test ends, timers and clocks move only when it lets time pass. */
export function virtualTime({ defer }: Context) {
  const clock = install({
    now: Date.now(),
    shouldClearNativeTimers: true,
    toFake: [
      'setTimeout',
      'clearTimeout',
      'setInterval',
      'clearInterval',
      'setImmediate',
      'clearImmediate',
      'performance',
      'Date',
    ],
  });
  // For what is imported by name from node:timers/promises.
  syncBuiltinESMExports();
  defer(() => {
    clock.uninstall();
    syncBuiltinESMExports();
  });
  return {
    pass: (ms: number) => clock.tickAsync(ms),
    /** Lets time pass until the promise settles, and gives its value or its error, and how long that took. */
    async until<T>(promise: Promise<T>, limitMs = 3_600_000) {
      const startedAt = performance.now();
      let result: { value?: T; error?: any; ms: number } | undefined;
      promise.then(
        (value) => (result = { value, ms: performance.now() - startedAt }),
        (error) => (result = { error, ms: performance.now() - startedAt }),
      );
      while (!result && performance.now() - startedAt < limitMs) await clock.tickAsync(100);
      if (!result) throw new Error(`still waiting after ${limitMs} ms`);
      return result;
    },
  };
}
