import { lockHolder } from '../../state/state-lock.ts';
import type { Bundles, Start } from './bundles.ts';
import { startWatchdog } from './watchdog.ts';

/** An agent that has run for this long has started well. */
const PROBATION_MS = 300_000;
const MIN_HANG_MS = 10_000;
/** Agents of different releases meet here in one process, so its name and fields must stay. */
const SHARED = Symbol.for('motelet.probation');

/** What the agent that is watched may tell the one that started it. */
export interface Probation {
  readonly checksum: string;
  /** It is past its start and dials the gateway. Undefined for a release that does not say. */
  isUp?: boolean;
  error?: string;
  /** Ends the probation with success. */
  pass(): void;
}

const shared = globalThis as { [SHARED]?: Probation };

/** The probation that the agent of this checksum is, or was, on in this process. */
export function probationOf(checksum: string): Probation | undefined {
  return shared[SHARED]?.checksum === checksum ? shared[SHARED] : undefined;
}

export const describeError = (error: unknown): string => String(error).split('\n')[0]?.slice(0, 200) ?? '';

/** Watches one start of an agent in this process, and records how it goes. */
export function beginProbation(
  bundles: Bundles,
  start: Start,
  probationMs = PROBATION_MS,
): { hasComeUp(): boolean; abandon(): void } {
  const hangMs = Math.max(start.hangMs, MIN_HANG_MS);
  // A kill that cannot be recorded would only be repeated.
  const arm = (): (() => void) => (start.isRecorded ? startWatchdog(hangMs, bundles.hangMark) : () => {});
  const beganAt = performance.now();
  let disarm = arm();
  let wasUp = false;
  const hasComeUp = (): boolean =>
    (wasUp ||= probation.isUp ?? lockHolder(bundles.stateDirectory)?.pid === process.pid);
  const onError = (error: unknown): void => void (probation.error = describeError(error));
  const onExit = (code: number): void => {
    const error = probation.error ? ` (${probation.error})` : '';
    bundles.endStart(start, code === 0 ? 'stopped' : { failure: `it exited with ${code}${error}` });
  };
  const feeding = setInterval(
    () => {
      if (!hasComeUp()) return;
      if (performance.now() - beganAt >= probationMs) return probation.pass();
      disarm();
      disarm = arm();
    },
    Math.min(hangMs / 4, probationMs),
  ).unref();
  const abandon = (): void => {
    clearInterval(feeding);
    disarm();
    process.off('exit', onExit).off('uncaughtExceptionMonitor', onError);
  };
  const probation: Probation = {
    checksum: start.checksum,
    pass() {
      abandon();
      bundles.endStart(start, 'passed');
    },
  };
  shared[SHARED] = probation;
  process.on('exit', onExit).on('uncaughtExceptionMonitor', onError);
  return { hasComeUp, abandon };
}
