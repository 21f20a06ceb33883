import type { Condition } from '../kube/conditions.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { EdgeDevice, TimedCause } from '../resources/edge-device.ts';
import type { AuthStatus } from '../resources/enrolment-record.ts';
import type { DeviceSession } from '../session/device-session.ts';
import { UNOWNED, type Ownership } from '../sharding/ownership.ts';
import { NO_NOTICES, type Notices } from './notices.ts';
import { UNSEEN, type Presence } from './presence.ts';
import { NO_STATUS, type StatusCache } from './status-cache.ts';
import { NO_WINDOW, type StatusWindow } from './status-window.ts';
import { NO_TAKEOVERS, type Takeovers } from './takeovers.ts';
import { NO_TRAFFIC, type TrafficCount } from './traffic.ts';

export interface AttachedPeripheral {
  name: string;
  class: string;
  isConnected: boolean;
}

/** The part of a snapshot that controllers read. */
export interface NodeFacts {
  readonly device: EdgeDevice;
  /** Its credentials, where its record adds to its spec. */
  readonly auth: AuthStatus | undefined;
  readonly pool: DevicePool | undefined;
  readonly ownership: Ownership;
  readonly presence: Presence;
  /** The newest session, also before the device has answered the handshake. The reducer never calls it. */
  readonly newestSession: DeviceSession | undefined;
  /** Where it last connected from. */
  readonly address: string | undefined;
  readonly lastDisconnect: TimedCause | undefined;
  readonly status: StatusCache;
  /** Conditions of the EdgeDevice that other controllers own, by type. */
  readonly conditions: ReadonlyMap<string, Required<Condition>>;
  /** Those that have a class. */
  readonly peripherals: readonly AttachedPeripheral[];
  /** The turn of its pool in which it has shown that it is awake. */
  readonly answeredInTurn: number | undefined;
  readonly notices: Notices;
  readonly traffic: TrafficCount;
}

/** All that this replica knows of one device at one instant. Deadlines are by the monotonic clock. */
export interface Snapshot extends NodeFacts {
  /** How long a device has to come back when the gateway caused its absence. */
  readonly restartGraceMs: number;
  readonly statusWindow: StatusWindow;
  readonly takeovers: Takeovers;
  /** It has flooded the gateway, and may not connect until then. */
  readonly refusedUntil: number;
  /** The gateway is stopping or the device is gone, so no timer runs. */
  readonly isStopped: boolean;
}

export const NO_CONDITIONS: Snapshot['conditions'] = new Map();
const NO_PERIPHERALS: Snapshot['peripherals'] = [];

export function initialSnapshot(device: EdgeDevice, restartGraceMs: number): Snapshot {
  return {
    device,
    auth: undefined,
    pool: undefined,
    ownership: UNOWNED,
    presence: UNSEEN,
    newestSession: undefined,
    address: undefined,
    lastDisconnect: undefined,
    status: NO_STATUS,
    conditions: NO_CONDITIONS,
    peripherals: NO_PERIPHERALS,
    answeredInTurn: undefined,
    notices: NO_NOTICES,
    traffic: NO_TRAFFIC,
    restartGraceMs,
    statusWindow: NO_WINDOW,
    takeovers: NO_TAKEOVERS,
    refusedUntil: -Infinity,
    isStopped: false,
  };
}

/** When the snapshot next changes by itself; Infinity if it does not. The pipeline's one timer is set to this. */
export function nextDeadline({ presence, statusWindow, takeovers, traffic, isStopped }: Snapshot): number {
  if (isStopped) return Infinity;
  return Math.min(
    presence.state === 'away' ? presence.offlineAt : Infinity,
    statusWindow.hasPending ? statusWindow.endsAt : Infinity,
    takeovers.suspectedUntil ?? Infinity,
    traffic.workDueAt ?? Infinity,
  );
}
