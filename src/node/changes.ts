import { isOwned } from '../sharding/ownership.ts';
import type { Snapshot } from './snapshot.ts';

export type SnapshotChange =
  /** This replica has begun or ceased to own it. */
  | 'ownership'
  /** It gained or lost its session, or its presence or its peripherals changed. */
  | 'presence'
  /** Something else changed that the cluster should show. */
  | 'status';

function hasOtherPresence(before: Snapshot, after: Snapshot): boolean {
  return (
    before.presence.state !== after.presence.state ||
    (after.presence.state === 'online' && before.presence !== after.presence) ||
    (before.newestSession !== undefined && after.newestSession === undefined) ||
    before.peripherals !== after.peripherals
  );
}

function hasOtherStatus(before: Snapshot, after: Snapshot): boolean {
  return (
    before.device !== after.device ||
    before.statusWindow.revision !== after.statusWindow.revision ||
    before.status.images !== after.status.images ||
    before.conditions !== after.conditions ||
    before.answeredInTurn !== after.answeredInTurn ||
    before.notices.lastRefusal !== after.notices.lastRefusal ||
    (after.traffic.hasWorked && !before.traffic.hasWorked)
  );
}

/** What controllers are told of one step. `ownership` is first, so that a new owner catches up before it acts. */
export function changesBetween(before: Snapshot, after: Snapshot): SnapshotChange[] {
  const changes: SnapshotChange[] = [];
  if (isOwned(before.ownership) !== isOwned(after.ownership)) changes.push('ownership');
  if (hasOtherPresence(before, after)) changes.push('presence');
  if (hasOtherStatus(before, after)) changes.push('status');
  return changes;
}
