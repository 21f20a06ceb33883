import { setTimeout as sleep } from 'node:timers/promises';
import type { wire } from '../../../src/protocol/envelope.ts';
import { perform, timerMs, type Problem, type Target } from './actions.ts';

export interface Probing {
  target: Target;
  /** By performance.now(). The initial delay counts from here. */
  startedAt: number;
  /** Ends the probing, quietly. */
  signal: AbortSignal;
  onFailure: (problem: Problem) => void;
}

/** Yields true or false each time that the probe has passed or failed as often in a row as its threshold asks. */
export async function* verdicts(
  probe: wire.Probe.$Properties,
  { target, startedAt, signal, onFailure }: Probing,
): AsyncGenerator<boolean> {
  const { action = {}, initialDelaySeconds, periodSeconds = 10, timeoutSeconds = 1 } = probe;
  const { successThreshold = 1, failureThreshold = 3 } = probe;
  let dueAt = startedAt + timerMs(initialDelaySeconds);
  let passes = 0;
  let failures = 0;
  for (;;) {
    await sleep(Math.max(0, dueAt - performance.now()), undefined, { signal }).catch(() => {});
    if (signal.aborted) return;
    dueAt = performance.now() + timerMs(Math.max(1, periodSeconds));
    const problem = await perform(action, target, {
      signal,
      timeoutMs: timerMs(Math.max(1, timeoutSeconds)),
    });
    if (signal.aborted) return;
    if (problem) onFailure(problem);
    if (problem?.errored) continue;
    if (problem) {
      passes = 0;
      failures++;
    } else {
      passes++;
      failures = 0;
    }
    if (passes >= Math.max(1, successThreshold) || failures >= Math.max(1, failureThreshold))
      yield passes > 0;
  }
}
