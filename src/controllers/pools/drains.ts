import { WorkQueue } from '../../kube/work-queue.ts';
import { PARKING_TAINT } from '../../resources/names.ts';
import { Drainer } from '../../fleet/drainer.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { FleetEntry } from '../../fleet/store/entry.ts';
import { place } from './placement.ts';
import { memberOf, parkedStateOf } from './pool-view.ts';

/** Evicts the pods of devices that are Parking, and then puts those on Standby. */
export function drains(fleet: Fleet): WorkQueue {
  const drainer = new Drainer(fleet, PARKING_TAINT);

  async function reconcile(key: string): Promise<void> {
    const entry = fleet.store.get(key);
    const placement = entry?.device?.status?.pool;
    if (!entry?.device || placement?.state !== 'Parking') return drainer.forget(key);
    if (!fleet.poolMembers.poolOf(key)) return;
    const { isDone, obstacle, againInMs } = await drainer.step(entry, placement.since);
    if (againInMs < Infinity) queue.addAfter(key, againInMs);
    const member = memberOf(entry.device, fleet, Date.now());
    await place(
      fleet,
      { ...member, state: isDone ? parkedStateOf(member) : 'Parking', message: obstacle },
      placement.name,
    );
  }

  const queue: WorkQueue = new WorkQueue({ name: 'drains', concurrency: 8, log: fleet.log, reconcile });
  const touch = (entry: FleetEntry | undefined): void => {
    if (entry?.device?.status?.pool?.state === 'Parking') queue.add(entry.key);
  };
  for (const { value } of fleet.store.changesSince(0).changes) touch(value);
  fleet.store.onChange((entry, previous) => [entry, previous].forEach(touch));
  return queue;
}
