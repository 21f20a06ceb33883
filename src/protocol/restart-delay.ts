const FIRST_MS = 10_000;
const MAX_MS = 300_000;
/** A container that ran this long is not in a crash loop. */
export const STABLE_AFTER_MS = 600_000;

/** A kubelet's back-off: the first restart comes at once, then 10 s, doubling up to 5 minutes. */
export function restartDelayMs(restarts: number, ranForMs: number): number {
  if (restarts === 0 || ranForMs >= STABLE_AFTER_MS) return 0;
  return Math.min(MAX_MS, FIRST_MS * 2 ** (restarts - 1));
}

/** In a kubelet's words. */
export function backOffMessage(
  delayMs: number,
  container: string,
  pod: { name: string; namespace: string; uid: string },
): string {
  return `back-off ${delayMs / 1000}s restarting failed container=${container} pod=${pod.name}_${pod.namespace}(${pod.uid})`;
}
