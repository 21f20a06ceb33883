import type { KubeClient } from '../kube/client.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import type { Logger } from '../telemetry/logger.ts';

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
  /** For each Lease in the cycle, the UID of the Node that it was last written for. */
  readonly #renewing = new Map<string, string>();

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
  keep(name: string): void {
    const uid = this.#options.liveNode(name)?.metadata.uid;
    if (!uid || this.#renewing.get(name) === uid) return;
    this.#renewing.set(name, uid);
    this.#queue.add(name);
  }

  async #renew(name: string): Promise<void> {
    const { client, intervalMs } = this.#options;
    const node = this.#options.liveNode(name);
    if (!node) {
      this.#renewing.delete(name);
      return;
    }
    const lease = {
      metadata: { name, ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name, uid: node.metadata.uid }] },
      spec: {
        holderIdentity: name,
        leaseDurationSeconds: Math.ceil((2 * intervalMs) / 1000),
        // The API server wants exactly six digits of fraction.
        renewTime: new Date().toISOString().replace('Z', '000Z'),
      },
    };
    const renewed = await ignoring([NOT_FOUND], client.patch(leasePath(name), 'merge', lease, 'lease'));
    if (!renewed) await client.create(pathOf('leases', { namespace: NAMESPACE }), lease, 'lease');
    // The jitter spreads out devices that all connected at once.
    this.#queue.addAfter(name, intervalMs * (0.9 + Math.random() * 0.2));
  }
}
