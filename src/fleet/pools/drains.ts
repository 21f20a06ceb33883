import { ApiError, CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf, type Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { isMirror } from '../../kube/pod-facts.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { printable } from '../../protocol/text.ts';
import { PARKING_TAINT } from '../../resources/names.ts';
import type { Fleet } from '../fleet.ts';
import { isHeld } from '../once-pod.ts';
import { isAbsent, type FleetEntry } from '../store/entry.ts';
import { place } from './placement.ts';
import { memberOf } from './pool-view.ts';

const RETRY_MS = 5000;
/** For a pod that the scheduler had chosen the Node for just before it saw the taint. */
const SETTLE_MS = 1000;

const isDaemon = ({ metadata }: Pod): boolean =>
  metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === 'DaemonSet') ?? false;

/** A DaemonSet's pods go last. One that it has put there since tolerates everything, and goes with the Node. */
function nextToGo({ pods }: FleetEntry, since: string): Pod[] {
  const all = (pods as Pod[]).filter((pod) => !isMirror(pod));
  const others = all.filter((pod) => !isDaemon(pod));
  return others.length > 0
    ? others
    : all.filter(({ metadata }) => (metadata.creationTimestamp ?? '') <= since);
}

/** Evicts the pods of devices that are Parking, and then puts those on Standby. */
export function drains(fleet: Fleet): WorkQueue {
  const taintedAt = new Map<string, number>();

  /** Resolves to what is in the way, if the operator should know. */
  async function evict(pod: Pod, entry: FleetEntry): Promise<string | undefined> {
    const { name, namespace, uid, deletionTimestamp } = pod.metadata;
    if (isAbsent(entry) && deletionTimestamp) return `it is offline, so pod ${keyOf(pod)} cannot be stopped`;
    if (deletionTimestamp) return undefined;
    // An evicted one would have failed here, for good. One that is only assumed has no UID yet.
    if (isHeld(pod) || !uid) return `pod ${keyOf(pod)} runs once on this device, and is left to finish`;
    const eviction = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await ignoring(
        [NOT_FOUND, CONFLICT],
        fleet.client.create(pathOf('pods', { namespace, name }, 'eviction'), eviction),
      );
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      queue.addAfter(entry.key, RETRY_MS);
      return printable(`pod ${keyOf(pod)}: ${error.message}`, 512);
    }
  }

  function hasSettled({ key, node }: FleetEntry): boolean {
    if (!node) return true;
    if (!node.spec.taints?.some((taint) => taint.key === PARKING_TAINT)) return false;
    if (!taintedAt.has(key)) taintedAt.set(key, performance.now());
    const leftMs = (taintedAt.get(key) as number) + SETTLE_MS - performance.now();
    if (leftMs > 0) queue.addAfter(key, leftMs);
    return leftMs <= 0;
  }

  async function reconcile(key: string): Promise<void> {
    const entry = fleet.store.get(key);
    const placement = entry?.device?.status?.pool;
    if (!entry?.device || placement?.state !== 'Parking') return void taintedAt.delete(key);
    if (!fleet.poolMembers.poolOf(key) || !hasSettled(entry)) return;
    const member = memberOf(entry.device, fleet, Date.now());
    const pods = nextToGo(entry, placement.since);
    const obstacles = await Promise.all(pods.map((pod) => evict(pod, entry)));
    const state = pods.length > 0 ? 'Parking' : 'Standby';
    await place(fleet, { ...member, state, message: obstacles.find(Boolean) }, placement.name);
  }

  const queue: WorkQueue = new WorkQueue({ name: 'drains', concurrency: 8, log: fleet.log, reconcile });
  const touch = (entry: FleetEntry | undefined): void => {
    if (entry?.device?.status?.pool?.state === 'Parking') queue.add(entry.key);
  };
  for (const { value } of fleet.store.changesSince(0).changes) touch(value);
  fleet.store.onChange((entry, previous) => [entry, previous].forEach(touch));
  return queue;
}
