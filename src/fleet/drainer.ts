import { ApiError, CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf, type Pod, type Taint } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { isMirror } from '../kube/pod-facts.ts';
import { tolerates } from '../kube/selectors.ts';
import { printable } from '../protocol/text.ts';
import type { Fleet } from './fleet.ts';
import { hasFinalizer } from './once-pod.ts';
import { isAbsent, type FleetEntry } from './store/entry.ts';

const RETRY_MS = 5000;
/** For a pod that the scheduler had chosen the Node for just before it saw the taint. */
const SETTLE_MS = 1000;

export interface DrainProgress {
  isDone: boolean;
  /** What is in the way, if the operator should know. */
  obstacle?: string;
  /** When to take the next step, if the entry has not changed by then. */
  againInMs: number;
}

const isDaemon = ({ metadata }: Pod): boolean =>
  metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === 'DaemonSet') ?? false;

/** A DaemonSet's go last. One that has come since, and tolerates the taint, would only come again: it goes with the Node. */
function nextToGo({ pods }: FleetEntry, taint: Taint, since: string): Pod[] {
  const isLate = (pod: Pod): boolean =>
    (pod.metadata.creationTimestamp ?? '') > since && tolerates(pod.spec, taint) && !hasFinalizer(pod);
  const all = (pods as Pod[]).filter((pod) => !isMirror(pod) && !isLate(pod));
  const others = all.filter((pod) => !isDaemon(pod));
  return others.length > 0 ? others : all;
}

/** Evicts the pods of a Node once that has the taint which keeps new ones away. */
export class Drainer {
  readonly #client: Fleet['client'];
  readonly #taint: string;
  readonly #taintedAt = new Map<string, number>();

  constructor({ client }: Fleet, taint: string) {
    this.#client = client;
    this.#taint = taint;
  }

  async step(entry: FleetEntry, since: string): Promise<DrainProgress> {
    const settlingMs = this.#settlingMs(entry);
    if (settlingMs > 0) return { isDone: false, againInMs: settlingMs };
    const pods = nextToGo(entry, { key: this.#taint, effect: 'NoSchedule' }, since);
    const obstacle = (await Promise.all(pods.map((pod) => this.#evict(pod, entry)))).find(Boolean);
    return { isDone: pods.length === 0, obstacle, againInMs: obstacle ? RETRY_MS : Infinity };
  }

  forget(key: string): void {
    this.#taintedAt.delete(key);
  }

  #settlingMs({ key, node }: FleetEntry): number {
    if (!node) return 0;
    if (!node.spec.taints?.some((taint) => taint.key === this.#taint)) {
      this.forget(key);
      return Infinity;
    }
    if (!this.#taintedAt.has(key)) this.#taintedAt.set(key, performance.now());
    return (this.#taintedAt.get(key) as number) + SETTLE_MS - performance.now();
  }

  async #evict(pod: Pod, entry: FleetEntry): Promise<string | undefined> {
    const { name, namespace, uid, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp)
      return isAbsent(entry) ? `it is offline, so pod ${keyOf(pod)} cannot be stopped` : undefined;
    // An evicted one would have failed here, for good. One that is only assumed has no UID yet.
    if (hasFinalizer(pod) || !uid) return `pod ${keyOf(pod)} runs once on this device, and is left to finish`;
    const eviction = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await ignoring(
        [NOT_FOUND, CONFLICT],
        this.#client.create(pathOf('pods', { namespace, name }, 'eviction'), eviction),
      );
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return printable(`pod ${keyOf(pod)}: ${error.message}`, 512);
    }
  }
}
