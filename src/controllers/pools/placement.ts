import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { subjectOf } from '../../kube/events.ts';
import { timestamp } from '../../kube/objects.ts';
import { isParkedState, type Placement } from '../../resources/pool-member.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { parkedNodeOf } from './parked-node.ts';
import type { Member } from './pool-view.ts';

function placementOf({ device, state, reason, message, failure }: Member, name: string): Placement {
  const stored = device.status?.pool;
  // Counting on from a failure's turn keeps that from being taken for a later one's.
  const last = stored?.turn ?? device.status?.commandFailure?.turn ?? 0;
  const { since, turn } = stored?.state === state ? stored : { since: timestamp(), turn: last + 1 };
  return { name, state, since, turn, reason, message, failure };
}

export function isStored(member: Member, pool: string): boolean {
  return isSame(placementOf(member, pool), member.device.status?.pool);
}

/** Writes what has been decided for a device into its status, where the replica that holds it acts on it. */
export async function place(fleet: Fleet, member: Member, pool: string): Promise<void> {
  const { device, node, state } = member;
  if (isStored(member, pool)) return;
  // In the write that dooms the Node, so that no gateway can delete it before this is on record.
  const parkedNode = node && isParkedState(state) ? parkedNodeOf(node) : device.status?.parkedNode;
  await storeDeviceStatus(fleet, device, { ...device.status, pool: placementOf(member, pool), parkedNode });
  // A failure is advice, and so an Event already.
  if (state === device.status?.pool?.state || (state !== 'Waking' && state !== 'Parking')) return;
  const message = `The pool ${pool} is ${state.toLowerCase()} it`;
  fleet.events.record(subjectOf('EdgeDevice', device), { type: 'Normal', reason: state, message });
}
