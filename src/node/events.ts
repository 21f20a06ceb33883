import type { Traffic } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import type { Condition } from '../kube/conditions.ts';
import type { Node } from '../kube/objects.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { ExtInfoEntry } from '../session/ext-info.ts';
import type { ImageReport } from '../session/images.ts';
import type { NodeInfo } from '../session/node-info.ts';
import type { Assignment } from '../sharding/ownership.ts';
import type { AttachedPeripheral, NodeFacts } from './snapshot.ts';

/** The reason of a session's end where the device did not answer the handshake. */
export const HANDSHAKE_FAILED = 'NoStatus';

/** What the watches say of a device. */
export interface Observation extends Pick<NodeFacts, 'device' | 'auth' | 'pool'> {
  assignment: Assignment;
  /** Another replica has a newer session. */
  isSuperseded: boolean;
}

export type SessionEvent =
  | { type: 'sessionOpened'; session: DeviceSession }
  /** A full one answers the handshake. */
  | { type: 'nodeInfo'; info: NodeInfo; isFull: boolean; address: string }
  | { type: 'extInfo'; entries: ExtInfoEntry[]; node: Node | undefined }
  | { type: 'images'; hash: string; list: ImageReport[] }
  | { type: 'worked' }
  | { type: 'sessionClosed'; cause: Cause; traffic: Traffic }
  /** A session that was replaced still had a device behind it. */
  | { type: 'takeover'; addresses: [old: string, fresh: string] };

/** What the rest of the gateway may tell a virtual node. */
export type ControllerEvent =
  | { type: 'condition'; condition: Required<Condition> }
  | { type: 'peripherals'; peripherals: AttachedPeripheral[] }
  /** It has shown that it is awake, in this turn of its pool. */
  | { type: 'answered'; turn: number }
  /** A login, or something that the device sent, was turned away. */
  | { type: 'refused'; cause: Cause }
  /** Its absence is the gateway's or the broker's doing, so it gets the restart grace period. */
  | { type: 'gracePeriod' }
  | { type: 'trafficShown' };

/** All that can happen to a virtual node. */
export type NodeEvent =
  | SessionEvent
  | ControllerEvent
  | ({ type: 'observed' } & Observation)
  /** It may not connect, so no time is allowed for a return. */
  | { type: 'barred'; cause: Cause }
  | { type: 'eventSpent' }
  | { type: 'eventsTaken' }
  /** The deadline `dueAt` has come. */
  | { type: 'timer'; dueAt: number }
  /** The pipeline has thrown, and has lost its session with that. */
  | { type: 'failed'; cause: Cause; traffic: Traffic | undefined }
  | { type: 'stopped' };
