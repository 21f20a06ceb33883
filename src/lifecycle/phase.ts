export type Phase = 'Pending' | 'Running' | 'Succeeded' | 'Failed';

export interface PhaseFacts {
  isFinished: boolean;
  /** It fails whatever its exit codes. */
  hasFailure: boolean;
  wasRunning: boolean;
  /** Its main containers run one after another. */
  isSequential: boolean;
  mainContainers: { hasBegun: boolean; hasSucceeded: boolean }[];
}

/** As on a kubelet, it never goes back to Pending, and is not final while anything still runs. */
export function podPhase({
  isFinished,
  hasFailure,
  wasRunning,
  isSequential,
  mainContainers,
}: PhaseFacts): Phase {
  if (isFinished)
    return !hasFailure && mainContainers.every(({ hasSucceeded }) => hasSucceeded) ? 'Succeeded' : 'Failed';
  const begun = mainContainers.filter(({ hasBegun }) => hasBegun).length;
  return wasRunning || begun >= (isSequential ? 1 : mainContainers.length) ? 'Running' : 'Pending';
}
