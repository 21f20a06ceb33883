import type { EventText } from '../kube/events.ts';
import type { RealNodes } from '../kube/real-nodes.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { ControllerEvent } from './events.ts';
import type { NodeFacts } from './snapshot.ts';

/**
 * One device, as controllers see it. It is the same object for as long as its EdgeDevice exists, and each member
 * reads the latest snapshot, so a read after an await is fresh. It does no I/O towards the cluster.
 */
export interface VirtualNode extends NodeFacts {
  /** `<namespace>/<name>` of its EdgeDevice. */
  readonly key: string;
  readonly nodeName: string;
  /** The cluster's own Nodes, of whose way its Node keeps out. */
  readonly realNodes: RealNodes;
  /** The session that commands can be sent on: it is open, and the device has answered the handshake. */
  readonly session: DeviceSession | undefined;
  /** This replica, and no other, writes its Node, its status and its pods. Queues check it; see `ownedQueue`. */
  readonly isOwned: boolean;
  /** Online, or away for less than `offlineAfter`. */
  readonly isPresent: boolean;
  readonly isAsleep: boolean;

  /** When it returns, the snapshot has the event and the listeners have been told. A listener may call it. */
  dispatch(event: ControllerEvent): void;
  /** Whether the device may cause one more Event. If so, that one is counted. */
  spendEvent(): boolean;
  /** The Events that wait to be recorded on its Node. Each is given out once. */
  takeEvents(): readonly EventText[];
}
