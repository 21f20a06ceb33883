import type { PoolState } from './pool-member.ts';

/** What decides a device's phase. */
export interface PhaseInputs {
  isDisabled: boolean;
  awaitsApproval: boolean;
  /** A loss shorter than `offlineAfter` still counts as connected. */
  link: 'never' | 'connected' | 'asleep' | 'goodbye' | 'silent';
  pool: PoolState | undefined;
  /** Something other than its link can wake it. */
  hasPowerSwitch: boolean;
  install: InstallState;
  isHealthy: boolean;
}

export type InstallState = 'done' | 'due' | 'failed';

/**
 * The life cycle: a device is in the first phase whose rule holds. No phase is remembered, so a
 * gateway that starts anew, or misses a step, comes to the same one.
 */
const RULES = [
  ['Disabled', ({ isDisabled }) => isDisabled],
  ['AwaitingApproval', ({ awaitsApproval }) => awaitsApproval],
  ['WakeFailed', ({ pool }) => pool === 'WakeFailed'],
  ['Waking', ({ pool }) => pool === 'Waking'],
  ['Parking', ({ pool }) => pool === 'Parking'],
  // A spare that cannot be woken is shown as absent.
  [
    'Standby',
    ({ pool, link, hasPowerSwitch }) =>
      pool === 'Standby' && (hasPowerSwitch || link === 'connected' || link === 'asleep'),
  ],
  ['Pending', ({ link }) => link === 'never'],
  ['Offline', ({ link }) => link === 'goodbye'],
  ['Unknown', ({ link }) => link === 'silent'],
  ['InstallFailed', ({ install }) => install === 'failed'],
  ['Installing', ({ install }) => install === 'due'],
  ['Sleeping', ({ link }) => link === 'asleep'],
  ['Unhealthy', ({ isHealthy }) => !isHealthy],
] as const satisfies [string, (facts: PhaseInputs) => boolean][];

export type Phase = (typeof RULES)[number][0] | 'Running';

export const PHASES: Phase[] = ['Running', ...RULES.map(([phase]) => phase).reverse()];

export function phaseOf(facts: PhaseInputs): Phase {
  return RULES.find(([, holds]) => holds(facts))?.[0] ?? 'Running';
}

interface Installable {
  spec: { install?: { attempt: number } };
  status?: { install?: { attempt: number; state: string } };
}

/** It never falls, so a manifest from before a retry does not run the job again. */
export function installAttemptOf({ spec, status }: Installable): number {
  return Math.max(spec.install?.attempt ?? 0, status?.install?.attempt ?? 0);
}

export function installStateOf({ spec, status }: Installable): InstallState {
  if (!spec.install) return 'done';
  const state =
    status?.install?.attempt === installAttemptOf({ spec, status }) ? status.install.state : undefined;
  if (state === 'Succeeded') return 'done';
  return state === 'Failed' ? 'failed' : 'due';
}
