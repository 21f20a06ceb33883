const FIRST_MS = 10_000;
const MAX_MS = 300_000;
/** A container that ran this long is not in a crash loop. */
const STABLE_AFTER_MS = 600_000;

export interface BackOff {
  /** Exits since the container last ran for long. */
  crashes: number;
  /** From the last of them to the restart. */
  delayMs: number;
}

/** A kubelet's back-off: the first restart comes at once, then 10 s, doubling up to 5 minutes. */
export function restartDelayMs(restarts: number): number {
  return restarts === 0 ? 0 : Math.min(MAX_MS, FIRST_MS * 2 ** (restarts - 1));
}

/** After the exit of a run that had `crashes` before it. */
export function backOffAfter(crashes: number, ranForMs: number): BackOff {
  const inARow = ranForMs >= STABLE_AFTER_MS ? 0 : crashes;
  return { crashes: inARow + 1, delayMs: restartDelayMs(inARow) };
}

/** The waiting state of a container that is to start after this delay, in a kubelet's words. */
export function waitingState(
  delayMs: number,
  container: string,
  pod: { name: string; namespace: string; uid: string },
): { reason: string; message?: string } {
  if (delayMs === 0) return { reason: 'ContainerCreating' };
  return {
    reason: 'CrashLoopBackOff',
    message: `back-off ${delayMs / 1000}s restarting failed container=${container} pod=${pod.name}_${pod.namespace}(${pod.uid})`,
  };
}
