import { Grouping } from '../kube/grouping.ts';
import { timestamp, type Pod } from '../kube/objects.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import type { Cluster } from '../node/cluster.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../node/virtual-nodes.ts';
import { DEVICE_NAMESPACES_ANNOTATION } from '../resources/names.ts';
import type { Logger } from '../telemetry/logger.ts';
import { BasicRun, hasBasicStart } from './basic/basic-run.ts';
import type { JobLogs } from './basic/job-logs.ts';
import { basicObstacle } from './basic/support.ts';
import { isHostPodOf } from './host/host-pod.ts';
import type { PodIndex } from './pod-index.ts';
import { INTERRUPTED, type Explanation, type PodProgress, type PodRun, type RunContext } from './pod-run.ts';
import { isOver, storedStatuses } from './pod-status.ts';
import { PodWriter } from './pod-writer.ts';
import { tenancyObstacle } from './tenancy.ts';

const WAITING_FOR_DEVICE: Explanation = {
  reason: 'DeviceOffline',
  message: 'waiting for the device to connect',
};
const DEVICE_DELETED: Explanation = { reason: INTERRUPTED, message: 'its EdgeDevice was deleted' };

export interface PodControllerOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  index: PodIndex;
  logs: JobLogs;
  /** Every Node's InternalIP. */
  address: string;
  log: Logger;
}

/** Runs the pods that are bound to our Nodes, and keeps their status true. */
export class PodController {
  readonly #options: PodControllerOptions;
  readonly #writer: PodWriter;
  readonly #queue: WorkQueue;
  /** By pod UID. A run outlives its pod until the device has been told. */
  readonly #runs = new Map<string, { run: PodRun; device: string }>();
  readonly #runsByDevice = new Grouping<string>();

  constructor(options: PodControllerOptions) {
    const { cluster, virtualNodes, address, log } = options;
    this.#options = options;
    this.#writer = new PodWriter(cluster, address);
    this.#queue = new WorkQueue({
      name: 'pods',
      concurrency: 16,
      log,
      reconcile: (uid) => this.#reconcile(uid),
    });
    cluster.pods.onChange((current, previous) => {
      const pod = (current ?? previous) as Pod;
      if (virtualNodes.wanting(pod.spec.nodeName).size > 0 || !current) this.#queue.add(pod.metadata.uid);
    });
    cluster.nodes.onChange(
      (current, previous) => current && !previous && this.#touchNode(current.metadata.name),
    );
    cluster.namespaces.onChange((current, previous) => {
      const [now, before] = [current, previous].map(
        (each) => each?.metadata.annotations?.[DEVICE_NAMESPACES_ANNOTATION],
      );
      for (const { metadata } of now === before ? [] : cluster.pods.values()) {
        if (metadata.namespace === current?.metadata.name) this.#queue.add(metadata.uid);
      }
    });
    virtualNodes.changes$.subscribe(({ virtual, what }) => {
      if (what === 'status') return;
      for (const uid of this.#runsByDevice.get(virtual.key)) {
        if (what === 'removed') this.#runs.get(uid)?.run.abandon(virtual);
        if (what === 'removed') this.#forget(uid);
        this.#queue.add(uid);
      }
      this.#touchNode(virtual.nodeName);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await this.#queue.run(signal);
    for (const { run } of this.#runs.values()) run.dispose();
  }

  runOf(pod: Pod): PodRun | undefined {
    return this.#runs.get(pod.metadata.uid)?.run;
  }

  /** Fails and deletes the pods of a Node whose device is gone. */
  async removePods(nodeName: string): Promise<void> {
    for (const pod of this.#options.index.on(nodeName)) {
      if (!isOver(pod)) await this.#writer.store(pod, writtenOff(pod, DEVICE_DELETED), undefined);
      await this.#writer.delete(pod);
    }
  }

  #touchNode(nodeName: string): void {
    for (const { metadata } of this.#options.index.on(nodeName)) this.#queue.add(metadata.uid);
  }

  async #reconcile(uid: string): Promise<void> {
    const pod = this.#options.index.get(uid);
    if (!pod || isOver(pod)) this.#abandon(uid);
    if (!pod) return this.#options.logs.remove(uid);
    const virtual = this.#options.virtualNodes.behind(pod.spec.nodeName);
    if (!virtual || isHostPodOf(virtual, pod)) return;
    if (!isOver(pod)) await this.#advance(pod, virtual);
    else if (pod.metadata.deletionGracePeriodSeconds) await this.#writer.delete(pod);
  }

  async #advance(pod: Pod, virtual: VirtualNode): Promise<void> {
    const { namespace } = pod.metadata;
    const forbidden = tenancyObstacle(
      virtual.device,
      namespace,
      this.#options.cluster.namespaces.get(namespace),
    );
    let run = this.#runs.get(pod.metadata.uid)?.run;
    if (!run && !hasBasicStart(pod)) {
      const held =
        forbidden ??
        basicObstacle(pod, virtual.link?.agent) ??
        (virtual.isPresent ? undefined : WAITING_FOR_DEVICE);
      const finished = pod.metadata.deletionTimestamp !== undefined;
      if (held || finished)
        return this.#writer.store(pod, { containers: new Map(), held, finished }, virtual);
      if (!virtual.link) return;
    }
    run ??= this.#begin(pod, virtual);
    await this.#writer.store(pod, await run.plan(pod, virtual, forbidden), virtual);
    if (this.#runs.has(pod.metadata.uid)) run.act(virtual);
  }

  #begin(pod: Pod, virtual: VirtualNode): PodRun {
    const { cluster, logs, virtualNodes } = this.#options;
    const { uid } = pod.metadata;
    const context: RunContext = {
      wake: (delayMs) => (delayMs === undefined ? this.#queue.add(uid) : this.#queue.addAfter(uid, delayMs)),
      note: (type, event, container) => this.#writer.note(pod, type, event, container),
    };
    const run = new BasicRun(pod, {
      ...context,
      logs,
      client: cluster.client,
      node: () => virtualNodes.nodeOf(virtual),
    });
    this.#runs.set(uid, { run, device: virtual.key });
    this.#runsByDevice.add(virtual.key, uid);
    return run;
  }

  #abandon(uid: string): void {
    const entry = this.#runs.get(uid);
    if (entry?.run.abandon(this.#options.virtualNodes.get(entry.device))) this.#forget(uid);
  }

  #forget(uid: string): void {
    const entry = this.#runs.get(uid);
    entry?.run.dispose();
    this.#runsByDevice.delete(entry?.device ?? '', uid);
    this.#runs.delete(uid);
  }
}

/** The end of a pod about which nothing more will be heard. */
function writtenOff(pod: Pod, failure: Explanation): PodProgress {
  const containers = storedStatuses(pod).map((status) => {
    const { running } = status.state ?? {};
    const terminated = { exitCode: 137, ...failure, startedAt: running?.startedAt, finishedAt: timestamp() };
    return [
      status.name,
      running ? { ...status, state: { terminated }, ready: false, started: false } : status,
    ] as const;
  });
  return { containers: new Map(containers), finished: true, failure };
}
