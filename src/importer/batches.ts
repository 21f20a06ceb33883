const AT_ONCE = 8;
const PROGRESS_EVERY_MS = 2000;

/** A few items at a time. While that takes long, it says on standard error how far it is. */
export function* inBatches<T>(items: T[], verb: string): Generator<T[]> {
  let saidAt = performance.now();
  for (let done = 0; done < items.length; done += AT_ONCE) {
    if (performance.now() - saidAt >= PROGRESS_EVERY_MS) {
      console.error(`${verb} ${done} of ${items.length}`);
      saidAt = performance.now();
    }
    yield items.slice(done, done + AT_ONCE);
  }
}
