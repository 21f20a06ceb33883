import { nextRolloutStep, type RolloutPolicy, type RolloutProgress } from '../../rollout/rule.ts';
import type { Outcome } from './one-device.ts';

export interface RollOutOptions<Device> {
  policy: RolloutPolicy;
  /** Must not reject. */
  upgrade: (device: Device) => Promise<Outcome>;
  onProgress: (progress: RolloutProgress & { waiting: number }) => void;
  /** Once it aborts nothing more starts, and what is in flight is awaited. */
  signal: AbortSignal;
}

/** Upgrades the devices in their order, by the rollout rule. Resolves to the outcomes of those that were started. */
export async function rollOut<Device>(
  devices: Device[],
  { policy, upgrade, onProgress, signal }: RollOutOptions<Device>,
): Promise<Outcome[]> {
  const waiting = [...devices];
  const outcomes: Outcome[] = [];
  const inFlight = new Set<Promise<void>>();
  const count = (wanted: Outcome['result']): number =>
    outcomes.filter(({ result }) => result === wanted).length;
  for (;;) {
    const ended = { succeeded: count('Upgraded'), failed: count('Failed') };
    const { slots } = nextRolloutStep(policy, { ...ended, inFlight: inFlight.size });
    for (const device of waiting.splice(0, signal.aborted ? 0 : slots)) {
      const work: Promise<void> = upgrade(device).then((outcome) => {
        inFlight.delete(work);
        outcomes.push(outcome);
      });
      inFlight.add(work);
    }
    onProgress({ ...ended, inFlight: inFlight.size, waiting: waiting.length });
    if (inFlight.size === 0) return outcomes;
    await Promise.race(inFlight);
  }
}
