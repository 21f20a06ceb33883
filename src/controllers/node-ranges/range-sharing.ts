import { setTimeout as sleep } from 'node:timers/promises';
import { ownerOf } from '../../kube/device-nodes.ts';
import {
  BAD_REQUEST,
  CONFLICT,
  FORBIDDEN,
  hasStatus,
  ignoring,
  INVALID,
  NOT_FOUND,
} from '../../kube/errors.ts';
import type { KubeObject, Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import {
  isReserved,
  rangesOf,
  recordedRanges,
  SHARED_RANGE_ANNOTATION,
  SHARED_RANGE_RECORD,
  wasAllocated,
} from '../../kube/shared-range.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { MANAGED_BY_LABEL } from '../../resources/names.ts';
import type { Logger } from '../../telemetry/logger.ts';
import type { Cluster } from '../cluster.ts';
import { RangeIndex } from './range-index.ts';

const POLL_MS = 50;
/** How long to cache the API server's answer that the range is reserved, and that it is not. */
const VERDICT_MS = { usable: 1000, unusable: 10_000 };
/** The API server takes up a new policy or record within this. */
const POLICY_DELAY_MS = 5000;
/** Longer than a verdict stands, so that no replica is still making Nodes with a range that is being replaced. */
const REPLACE_AFTER_MS = 3000;
const MAX_EXAMINED = 3;
const PATCHES_AT_ONCE = 8;
const KEY = 'range';

export type RangeFields = Pick<Node['spec'], 'podCIDR' | 'podCIDRs'>;

const fieldsFor = (podCIDRs: string[] | undefined): RangeFields => ({ podCIDR: podCIDRs?.[0], podCIDRs });

/** Why the recorded range cannot be shared. */
class Unusable extends Error {}

/**
 * Has all devices' Nodes share one range, where the controller manager would give each its own until none is left.
 * That is a range which it gave to one of them, and which one still has, so it is never outside the cluster's. It takes
 * the range for free whenever any of them is deleted, so it is shared only while a policy refuses it to real nodes.
 */
export class RangeSharing {
  readonly #cluster: Cluster;
  readonly #log: Logger;
  readonly #index: RangeIndex;
  readonly #queue: WorkQueue;
  readonly #stopped = new AbortController();
  #verdict: { ranges: string[] | undefined; until: number } | undefined;
  #settling: Promise<string[] | undefined> | undefined;
  #checkedRecord: string | undefined;
  #problem: string | undefined;
  #isTrying = false;

  constructor(cluster: Cluster, log: Logger) {
    this.#cluster = cluster;
    this.#log = log;
    this.#queue = new WorkQueue({
      name: 'node-range',
      concurrency: 1,
      log,
      reconcile: () => this.#share().then(() => this.#giveBack()),
    });
    this.#index = new RangeIndex(cluster.nodes, () => this.#queue.add(KEY));
    cluster.runtimeClasses.onChange((current, previous) => {
      if ((current ?? previous)?.metadata.name !== SHARED_RANGE_RECORD) return;
      this.#verdict = undefined;
      this.#queue.add(KEY);
    });
    this.#queue.add(KEY);
  }

  run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#stopped.abort());
    return this.#queue.run(signal);
  }

  /** Calls `create` with the fields for a new Node's spec. The first goes alone, and the others wait for what it gets. */
  async createWith(create: (fields: RangeFields) => Promise<Node>): Promise<Node> {
    for (; ; await this.#pause(POLL_MS)) {
      if (this.#index.anyDeviceHasRange) {
        const ranges = await this.#current();
        if (this.#index.anyDeviceHasRange) return create(fieldsFor(ranges));
      }
      const outlook = this.#index.outlook();
      if (outlook === 'none') return create({});
      if (outlook === 'pending' || this.#isTrying) continue;
      this.#isTrying = true;
      return create({}).finally(() => (this.#isTrying = false));
    }
  }

  get #record(): KubeObject | undefined {
    return this.#cluster.runtimeClasses.get(SHARED_RANGE_RECORD);
  }

  #pause(delayMs: number): Promise<void> {
    return sleep(delayMs, undefined, { signal: this.#stopped.signal });
  }

  /** Keeps the record true, and gives the range to Nodes that have none, as they would take the next that is free. */
  async #share(): Promise<void> {
    const index = this.#index;
    if (!index.anyDeviceHasRange) return;
    const names = index.devicesWithout;
    const isRecordDue = this.#record ? !index.isOnDevice(recordedRanges(this.#record)) : index.mostShared();
    if (names.length === 0 && !isRecordDue) return;
    do {
      const ranges = await this.#current();
      if (!ranges) return this.#verdict && this.#queue.addAfter(KEY, VERDICT_MS.unusable);
      await Promise.all(names.splice(0, PATCHES_AT_ONCE).map((name) => this.#give(name, ranges)));
    } while (names.length > 0);
  }

  /** The policy would keep a range that no device has any more from real nodes for good. */
  async #giveBack(): Promise<void> {
    const { client, nodes } = this.#cluster;
    const record = this.#record;
    const isUnused = (): boolean => !this.#index.isOnDevice(recordedRanges(record));
    if (record?.metadata.labels?.[MANAGED_BY_LABEL] !== 'motelet' || !isUnused()) return;
    await this.#pause(REPLACE_AFTER_MS);
    await nodes.catchUp();
    const preconditions = { resourceVersion: record.metadata.resourceVersion };
    const path = pathOf('runtimeclasses', record.metadata);
    if (isUnused()) await ignoring([CONFLICT, NOT_FOUND], client.delete(path, { preconditions }));
  }

  async #give(name: string, ranges: string[]): Promise<void> {
    const { client, nodes } = this.#cluster;
    const node = nodes.get(name);
    if (!node || !ownerOf(node) || rangesOf(node).length > 0) return;
    const patch = { metadata: { uid: node.metadata.uid }, spec: fieldsFor(ranges) };
    // It is refused if the controller manager was first.
    const patched = await ignoring(
      [NOT_FOUND, CONFLICT, INVALID],
      client.patch<Node>(pathOf('nodes', { name }), 'merge', patch),
    );
    if (patched) nodes.remember(patched);
  }

  /** The ranges to share now, if there are any. */
  async #current(): Promise<string[] | undefined> {
    const { ranges, until = 0 } = this.#verdict ?? {};
    if (performance.now() < until && (!ranges || this.#index.isOnDevice(ranges))) return ranges;
    return (this.#settling ??= this.#settle().finally(() => (this.#settling = undefined)));
  }

  async #settle(): Promise<string[] | undefined> {
    this.#verdict = undefined;
    try {
      while (await this.#provideRecord()) {
        const ranges = recordedRanges(this.#record);
        await this.#checkReserved(ranges);
        if (!this.#index.isOnDevice(ranges)) continue;
        this.#problem = undefined;
        this.#verdict = { ranges, until: performance.now() + VERDICT_MS.usable };
        return ranges;
      }
    } catch (error) {
      if (!(error instanceof Unusable) && !hasStatus(error, BAD_REQUEST, FORBIDDEN, INVALID)) throw error;
      if (this.#problem !== error.message)
        this.#log.warn(
          { error: error.message },
          'each new Node takes a range of its own; run "motelet doctor"',
        );
      this.#problem = error.message;
      this.#verdict = { ranges: undefined, until: performance.now() + VERDICT_MS.unusable };
    }
    return undefined;
  }

  /** Resolves to whether the record names the ranges of a device's Node. */
  async #provideRecord(): Promise<boolean> {
    const { nodes, runtimeClasses } = this.#cluster;
    const isTrue = (): boolean => this.#index.isOnDevice(recordedRanges(this.#record));
    while (!isTrue()) {
      const record = this.#record;
      if (!(await this.#choose())) return false;
      if (record) await this.#pause(REPLACE_AFTER_MS);
      await Promise.all([nodes.catchUp(), runtimeClasses.catchUp()]);
      const ranges = !isTrue() && record === this.#record && (await this.#choose());
      if (ranges) await ignoring([CONFLICT, NOT_FOUND], this.#writeRecord(record, ranges));
    }
    return true;
  }

  /** A range that someone set by hand shows nothing about the cluster, and stays that Node's own. */
  async #choose(): Promise<string[] | undefined> {
    const index = this.#index;
    const shared = index.mostShared();
    if (shared) return shared;
    const names = [...index.candidates];
    for (const name of names.slice(-MAX_EXAMINED).reverse()) {
      const node = await ignoring([NOT_FOUND], this.#cluster.client.get<Node>(pathOf('nodes', { name })));
      if (!node) return this.#cluster.nodes.catchUp().then(() => this.#choose());
      if (wasAllocated(node) && !index.isOnRealNode(rangesOf(node))) return rangesOf(node);
    }
    for (const name of names) index.candidates.delete(name);
    return undefined;
  }

  /** Guarded, so that all replicas come to the same one. */
  async #writeRecord(record: KubeObject | undefined, ranges: string[]): Promise<void> {
    const { client, runtimeClasses } = this.#cluster;
    const metadata = {
      name: SHARED_RANGE_RECORD,
      resourceVersion: record?.metadata.resourceVersion,
      labels: { [MANAGED_BY_LABEL]: 'motelet' },
      annotations: { [SHARED_RANGE_ANNOTATION]: ranges.join() },
    };
    const body = { metadata, handler: 'none' };
    runtimeClasses.remember(
      await (record
        ? client.replace<KubeObject>(pathOf('runtimeclasses', metadata), body)
        : client.create<KubeObject>(pathOf('runtimeclasses'), body)),
    );
  }

  /** Throws unless no real node has the ranges, or can get them. */
  async #checkReserved(ranges: string[]): Promise<void> {
    const { client, nodes } = this.#cluster;
    const version = this.#record?.metadata.resourceVersion;
    const isNew = version !== this.#checkedRecord;
    const giveUpAt = performance.now() + (isNew ? POLICY_DELAY_MS : 0);
    this.#checkedRecord = version;
    while (!(await isReserved(client, ranges))) {
      if (performance.now() >= giveUpAt)
        throw new Unusable(`no admission policy keeps ${ranges.join()} from real nodes`);
      await this.#pause(5 * POLL_MS);
    }
    // One may have got them before the policy held.
    if (isNew || this.#problem) await nodes.catchUp();
    if (this.#index.isOnRealNode(ranges)) throw new Unusable(`a real node has ${ranges.join()} too`);
  }
}
