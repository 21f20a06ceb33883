import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import type { Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { DeviceError } from '../../link/errors.ts';
import type { Link } from '../../link/link.ts';
import { signalProcess } from '../../link/remote-process.ts';
import type { Cluster } from '../../node/cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../node/virtual-nodes.ts';
import { GROUP } from '../../resources/names.ts';
import type { Logger } from '../../telemetry/logger.ts';

/** Of a Node's annotation, which the job's stream id completes. Its value names the pod. */
const PREFIX = `abandoned.${GROUP}/`;

function sidsOn(node: Node | undefined): number[] {
  return Object.keys(node?.metadata.annotations ?? {})
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => Number(key.slice(PREFIX.length)))
    .filter((sid) => Number.isSafeInteger(sid) && sid > 0);
}

/**
 * Kills the jobs whose pods have left the cluster. A basic device cannot list its jobs, so its Node
 * remembers them until the device has been told, by whichever gateway it returns to.
 */
export class AbandonedJobs {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;
  readonly #queue: WorkQueue;
  /** By Node name: the jobs that the device has been told of, and that the Node still lists. */
  readonly #killed = new Map<string, number[]>();
  readonly #killingOn = new WeakSet<Link>();

  constructor(cluster: Cluster, virtualNodes: VirtualNodes, log: Logger) {
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
    this.#queue = new WorkQueue({
      name: 'abandoned-jobs',
      concurrency: 4,
      log,
      reconcile: (name) => this.#reconcile(name),
    });
    const touch = (node: Node | undefined): void => {
      if (node && sidsOn(node).length > 0) this.#queue.add(node.metadata.name);
    };
    cluster.nodes.onChange(touch);
    virtualNodes.changes$.subscribe(({ virtual, what }) => {
      if (what !== 'status') touch(virtualNodes.nodeOf(virtual));
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  /** Resolves once the cluster has them on record. Safe to repeat. */
  async add(virtual: VirtualNode, pod: string, sids: number[]): Promise<void> {
    if (this.#virtualNodes.nodeOf(virtual)) await this.#annotate(virtual.nodeName, sids, pod);
  }

  async #reconcile(name: string): Promise<void> {
    const killed = this.#killed.get(name);
    if (killed) await this.#annotate(name, killed, null);
    if (killed === this.#killed.get(name)) this.#killed.delete(name);
    const virtual = this.#virtualNodes.behind(name);
    const sids = sidsOn(this.#cluster.nodes.get(name));
    const link = virtual?.isHeld ? virtual.link : undefined;
    // Not awaited, so that a slow device holds up no other.
    if (link && sids.length > 0 && !this.#killingOn.has(link)) void this.#kill(name, link, sids);
  }

  async #kill(name: string, link: Link, sids: number[]): Promise<void> {
    this.#killingOn.add(link);
    for (const sid of sids)
      if ((await signalProcess(link, sid, 'KILL')) === 'unknown') link.channel.closeStream(sid);
    // Where a signal had no answer, any answer to this shows that the link has carried it.
    const wasTold = await link.requestStatus('DYN').then(
      () => true,
      (error: unknown) => error instanceof DeviceError,
    );
    if (wasTold) this.#killed.set(name, sids);
    this.#killingOn.delete(link);
    this.#queue.add(name);
  }

  async #annotate(name: string, sids: number[], value: string | null): Promise<void> {
    if (sids.length === 0) return;
    const annotations = Object.fromEntries(sids.map((sid) => [PREFIX + sid, value]));
    const node = await ignoring(
      [NOT_FOUND],
      this.#cluster.client.patch<Node>(pathOf('nodes', { name }), 'merge', { metadata: { annotations } }),
    );
    if (node) this.#cluster.nodes.remember(node);
  }
}
