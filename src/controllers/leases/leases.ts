import type { KubeClient } from '../../kube/client.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { leaseTime, type Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { Logger } from '../../telemetry/logger.ts';

const TICKS_PER_INTERVAL = 25;
const NAMESPACE = 'kube-node-lease';

export function leasePath(nodeName: string): string {
  return pathOf('leases', { namespace: NAMESPACE, name: nodeName });
}

export interface LeaseOptions {
  client: KubeClient;
  log: Logger;
  intervalMs: number;
  /** The Node of this name, for as long as its Lease should be kept fresh. */
  liveNode(name: string): Node | undefined;
}

/** Renews all Nodes' Leases from one queue. */
export class Leases {
  readonly #options: LeaseOptions;
  readonly #queue: WorkQueue;
  /** For each Lease in the cycle, the UID of the Node that it is for, and how far it has come. */
  readonly #renewing = new Map<string, { uid: string; stage: 'missing' | 'unknown' | 'kept' }>();

  constructor(options: LeaseOptions) {
    this.#options = options;
    this.#queue = new WorkQueue({
      name: 'leases',
      concurrency: 16,
      log: options.log,
      reconcile: (name) => this.#renew(name),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  /** Starts renewing the Node's Lease if it is live, and costs nothing if that has begun. */
  keep(name: string, isNew: boolean): void {
    const uid = this.#options.liveNode(name)?.metadata.uid;
    if (!uid || this.#renewing.get(name)?.uid === uid) return;
    this.#renewing.set(name, { uid, stage: isNew ? 'missing' : 'unknown' });
    this.#queue.add(name);
  }

  async #renew(name: string): Promise<void> {
    const { client, intervalMs } = this.#options;
    const node = this.#options.liveNode(name);
    const cycle = this.#renewing.get(name);
    if (!node || !cycle) {
      this.#renewing.delete(name);
      return;
    }
    const lease = {
      metadata: { name, ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name, uid: node.metadata.uid }] },
      spec: {
        holderIdentity: name,
        leaseDurationSeconds: Math.ceil((2 * intervalMs) / 1000),
        renewTime: leaseTime(),
      },
    };
    const { stage } = cycle;
    cycle.stage = 'unknown';
    const renewed =
      stage !== 'missing' &&
      (await ignoring([NOT_FOUND], client.patch(leasePath(name), 'merge', lease, 'lease')));
    if (!renewed) await client.create(pathOf('leases', { namespace: NAMESPACE }), lease, 'lease');
    cycle.stage = 'kept';
    // Devices that all connected at once are spread over the interval, and stay so.
    const dueAt = performance.now() + intervalMs * (stage === 'kept' ? 1 : 0.2 + Math.random() * 0.8);
    // Renewals that go out together cost the gateway half as much as ones that each wake it.
    const tickMs = intervalMs / TICKS_PER_INTERVAL;
    this.#queue.addAfter(name, Math.round(dueAt / tickMs) * tickMs - performance.now());
  }
}
