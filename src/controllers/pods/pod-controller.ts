import { ownerOf } from '../../kube/device-nodes.ts';
import { isSame } from '../../kube/difference.ts';
import { Indexer } from '../../kube/indexer.ts';
import { keyOf, type Pod } from '../../kube/objects.ts';
import { isOver, wasDelivered } from '../../kube/pod-facts.ts';
import { recordedRanges, SHARED_RANGE_RECORD } from '../../kube/shared-range.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { INTERRUPTED } from '../../protocol/vocabulary.ts';
import { DEVICE_NAMESPACES_ANNOTATION } from '../../resources/names.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { WAITING_FOR_SLOT } from './admission.ts';
import { AbandonedJobs } from './basic/abandoned-jobs.ts';
import { BasicRun, hasBasicStart, sidsUnderway } from './basic/basic-run.ts';
import type { JobProcess } from './basic/job-process.ts';
import { releaseJobs } from './basic/job-release.ts';
import type { LogKeeper } from './basic/log-keeper.ts';
import { ClusterAddresses } from './cluster-addresses.ts';
import { followDeviceLimits } from './fields/device-limits.ts';
import { fieldObstacle } from './fields/field-obstacle.ts';
import { fieldRemarks } from './fields/field-remarks.ts';
import { targetOf } from './fields/target.ts';
import { FullRun } from './full/full-run.ts';
import { DevicePods } from './full/device-pods.ts';
import { isHostPodOf } from './host/host-pod.ts';
import { claimCondition, PeripheralClaims } from './spec/peripheral-claims.ts';
import { shownAddresses } from './spec/pod-addresses.ts';
import type { PodIndex } from '../../kube/pod-index.ts';
import type { PodProgress, PodRun, RunContext } from './run/pod-run.ts';
import { writtenOff } from './run/pod-status.ts';
import { PodWriter } from './run/pod-writer.ts';
import { checkStart, type Unstarted } from './pre-start.ts';
import { runKindOf } from './support.ts';
import { tenancyObstacle } from './tenancy.ts';
import { awaitsLink } from './waiting-for-device.ts';
import { WatchedReferences } from './watched-references.ts';
import type { Cause } from '../../formats/cause.ts';
import { NAMESPACE_DELETED, msUntilWrittenOff } from './namespace-deletion.ts';
import type { VirtualNodeChange } from '../../registry/listeners.ts';

export interface PodControllerOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  index: PodIndex;
  keeper: LogKeeper;
  /** The gateway's own. */
  namespace: string;
  log: Logger;
}

const hasBegun = (pod: Pod): boolean => hasBasicStart(pod) || wasDelivered(pod);
const waitsForSlot = ({ status }: Pod): boolean => status.reason === WAITING_FOR_SLOT.reason;

/** Runs the pods that are bound to our Nodes, and keeps their status true. */
export class PodController {
  readonly #options: PodControllerOptions;
  readonly #writer: PodWriter;
  readonly #queue: WorkQueue;
  readonly #devicePods: DevicePods;
  readonly #references: WatchedReferences;
  readonly #abandonedJobs: AbandonedJobs;
  readonly #clusterAddresses: ClusterAddresses;
  /** By pod UID. A run outlives its pod until what is left to stop is on record. */
  readonly #runs = new Map<string, { run: PodRun; device: string }>();
  readonly #runsByDevice = new Indexer<string>();
  readonly #claims = new PeripheralClaims();
  #isDraining = false;

  constructor(options: PodControllerOptions) {
    const { cluster, virtualNodes, index, log } = options;
    const wake = (uid: string): void => this.#queue.add(uid);
    this.#options = options;
    this.#writer = new PodWriter(cluster);
    // Not while fenced: what we own is then in doubt, so no device is told anything either.
    this.#queue = virtualNodes.ownedQueue({
      name: 'pods',
      concurrency: 16,
      deviceOf: (uid) => virtualNodes.behind(index.get(uid)?.spec.nodeName ?? ''),
      reconcile: (virtual, uid) => this.#reconcile(index.get(uid) as Pod, virtual),
      otherwise: (_, uid) => this.#releaseIfOver(uid),
    });
    this.#devicePods = new DevicePods({
      index,
      writer: this.#writer,
      wake,
      isFenced: () => cluster.replicas.isFenced,
      catchUp: () => cluster.pods.catchUp(),
    });
    this.#references = new WatchedReferences(cluster.client, log, wake);
    this.#abandonedJobs = new AbandonedJobs(options);
    this.#clusterAddresses = new ClusterAddresses(cluster, ({ metadata }) => wake(metadata.uid));
    cluster.pods.onChange((current, previous) => {
      const { metadata, spec } = (current ?? previous) as Pod;
      const claimants = virtualNodes.wanting(spec.nodeName);
      for (const virtual of claimants) this.#devicePods.tidy(virtual, metadata.uid);
      if (claimants.size > 0 || !current) wake(metadata.uid);
      const hasLetGo = previous && !isOver(previous) && (!current || isOver(current));
      if (hasLetGo && (this.#claims.of(previous).size > 0 || index.on(spec.nodeName).some(waitsForSlot)))
        this.#touchNode(spec.nodeName);
    });
    cluster.runtimeClasses.onChange((current) => {
      for (const { metadata, spec, status } of current ? cluster.pods.values() : [])
        if (status.reason && spec.runtimeClassName === current?.metadata.name) wake(metadata.uid);
    });
    followDeviceLimits(options);
    cluster.nodes.onChange((current, previous) => {
      const isNews = !previous || !isSame(current?.spec.podCIDRs, previous.spec.podCIDRs);
      if (current && isNews) this.#touchNode(current.metadata.name);
    });
    cluster.namespaces.onChange((current, previous) => {
      const [now, before] = [current, previous].map(
        (each) => each?.metadata.annotations?.[DEVICE_NAMESPACES_ANNOTATION],
      );
      const name = current?.metadata.name ?? '';
      const isNews =
        now !== before || current?.metadata.deletionTimestamp !== previous?.metadata.deletionTimestamp;
      for (const { metadata, spec } of isNews ? cluster.pods.values() : []) {
        const reached = virtualNodes.behind(spec.nodeName)?.device.spec.pod.allowedNamespaces;
        if (metadata.namespace === name || reached?.includes(name)) wake(metadata.uid);
      }
    });
    virtualNodes.onChange((change) => this.#onDeviceChange(change));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#queue.run(signal), this.#abandonedJobs.run(signal)]);
    for (const { run } of this.#runs.values()) run.dispose();
    this.#references.close();
  }

  /** Starts nothing more, and resolves when all that is known has been written. May be repeated. */
  drain(): Promise<void> {
    this.#isDraining = true;
    return this.#queue.idle();
  }

  /** Whether a pod is about to be sent to the device, or runs there and needs the link. */
  hasWork(virtual: VirtualNode): boolean {
    return this.#options.index
      .on(virtual.nodeName)
      .some((pod) => !isOver(pod) && !isHostPodOf(virtual, pod) && awaitsLink(pod));
  }

  /** Whether a job runs on the device whose outcome a lost link could lose. */
  needsLink(virtual: VirtualNode): boolean {
    return this.#jobsOn(virtual).length > 0;
  }

  /** Whether nothing but the link can keep that outcome. */
  dependsOnLink(virtual: VirtualNode): boolean {
    return this.needsLink(virtual) && virtual.session?.jobs?.mayLoseResults === true;
  }

  /** Readies the device's jobs for the planned end of its link. Never rejects. */
  async release(virtual: VirtualNode, cause: Cause): Promise<void> {
    const jobs = virtual.session?.jobs;
    if (jobs) await releaseJobs(jobs, this.#jobsOn(virtual), cause);
  }

  runOf(pod: Pod): PodRun | undefined {
    return this.#runs.get(pod.metadata.uid)?.run;
  }

  /** Fails and deletes the pods of a Node that is being removed. */
  async removePods(nodeName: string, why: string): Promise<void> {
    const node = this.#options.cluster.nodes.get(nodeName);
    const device = node && ownerOf(node);
    for (const pod of this.#options.index.on(nodeName)) {
      if (device && !isOver(pod)) await this.#abandonedJobs.add(device, keyOf(pod), sidsUnderway(pod));
      if (!isOver(pod))
        await this.#writer.store(pod, writtenOff(pod, { reason: INTERRUPTED, message: why }), undefined);
      await this.#writer.delete(pod);
    }
  }

  #jobsOn(virtual: VirtualNode): JobProcess[] {
    return [...this.#runsByDevice.get(virtual.key)].flatMap((uid) => {
      const run = this.#runs.get(uid)?.run;
      return run instanceof BasicRun ? run.jobs : [];
    });
  }

  /** A device sends its jobs' output as soon as it has connected, well before the cluster says that it is ours. */
  #listenEarly(virtual: VirtualNode): void {
    if (!virtual.session) return virtual.isOwned ? undefined : this.#letGo(virtual);
    for (const pod of this.#options.index.on(virtual.nodeName))
      if (!isOver(pod) && hasBasicStart(pod) && !this.runOf(pod)) this.#begin(pod, virtual);
  }

  #onDeviceChange({ virtual, what }: VirtualNodeChange): void {
    if (what === 'status') return;
    if (what === 'ownership' && !virtual.isOwned) return this.#letGo(virtual);
    if (what === 'ownership' && virtual.ownership.hadOtherOwner) this.#devicePods.takeOver(virtual);
    if (what === 'presence') this.#listenEarly(virtual);
    if (what === 'removed') this.#devicePods.deleteAll(virtual);
    else this.#devicePods.follow(virtual);
    for (const uid of this.#runsByDevice.get(virtual.key)) {
      const run = this.#runs.get(uid)?.run;
      if (virtual.session) run?.resume(virtual.session);
      if (what === 'removed' && run instanceof BasicRun) run.kill();
      if (what === 'removed') this.#forget(uid);
      this.#queue.add(uid);
    }
    this.#touchNode(virtual.nodeName);
  }

  /** Its pods are another replica's now, and are left as they are. */
  #letGo(virtual: VirtualNode): void {
    for (const uid of this.#runsByDevice.get(virtual.key)) this.#forget(uid);
    for (const { metadata } of this.#options.index.on(virtual.nodeName)) this.#claims.release(metadata.uid);
  }

  #touchNode(nodeName: string): void {
    for (const { metadata } of this.#options.index.on(nodeName)) this.#queue.add(metadata.uid);
  }

  async #releaseIfOver(uid: string): Promise<void> {
    const pod = this.#options.index.get(uid);
    if (pod && !isOver(pod)) return;
    this.#claims.release(uid);
    await this.#abandon(uid);
    if (!pod) return this.#options.keeper.logs.remove(uid);
  }

  async #reconcile(pod: Pod, virtual: VirtualNode): Promise<void> {
    if (isOver(pod)) {
      await this.#releaseIfOver(pod.metadata.uid);
      // The device may have gone, or gone to another replica, meanwhile.
      if (!this.#options.virtualNodes.behind(pod.spec.nodeName)?.isOwned) return;
    }
    // This needs no link, so an endpoint that has become wrong goes at once. The write wakes the pod again.
    if (await this.#writer.storeAddresses(pod, this.#addressesOf(pod, virtual))) return;
    if (isHostPodOf(virtual, pod)) return;
    if (!isOver(pod)) return this.#advance(pod, virtual);
    await this.#devicePods.markRepetition(virtual, pod);
    if (pod.metadata.deletionGracePeriodSeconds) await this.#writer.delete(pod);
  }

  async #advance(pod: Pod, virtual: VirtualNode): Promise<void> {
    const { namespace, uid } = pod.metadata;
    const forbidden = tenancyObstacle(
      virtual.device,
      namespace,
      this.#options.cluster.namespaces.get(namespace),
    );
    if (!this.#runs.has(uid) && !hasBegun(pod)) {
      const unstarted = this.#checkStart(pod, virtual, forbidden);
      if (unstarted) return this.#writer.store(pod, { containers: new Map(), ...unstarted }, virtual);
      if (!virtual.session) return;
    }
    // One that has begun and cannot fill its claim keeps what it had.
    this.#claim(pod, virtual);
    const run = this.runOf(pod) ?? this.#begin(pod, virtual);
    const progress = await run.plan(pod, virtual, forbidden);
    // The device went to another replica meanwhile.
    if (this.runOf(pod) !== run) return;
    if (!progress?.finished && this.#holdsUpNamespace(pod, virtual)) {
      await this.#abandon(uid);
      return this.#writer.store(pod, writtenOff(pod, NAMESPACE_DELETED), virtual);
    }
    if (progress && virtual.isOwned)
      await this.#writer.store(
        pod,
        {
          ...progress,
          addresses: this.#addressesOf(pod, virtual, progress.addresses),
          conditions: this.#conditionsOf(pod, virtual, progress),
        },
        virtual,
      );
    if (this.runOf(pod) === run) run.act(virtual);
  }

  #conditionsOf(pod: Pod, virtual: VirtualNode, progress: PodProgress): PodProgress['conditions'] {
    const kind = this.runOf(pod) instanceof BasicRun ? 'basic' : 'full';
    // Without the device's word, what the cluster shows stands.
    const remarks =
      virtual.session && (kind === 'basic' || progress.ignored)
        ? fieldRemarks(pod, targetOf(pod, kind, virtual, this.#options.cluster), progress)
        : [];
    return [...(progress.conditions ?? []), ...claimCondition(this.#claims.of(pod)), ...remarks];
  }

  #fieldObstacle(pod: Pod, virtual: VirtualNode): Cause | undefined {
    const { agent = virtual.device.status?.agent } = virtual.status;
    const target = targetOf(pod, runKindOf(pod, agent ?? undefined), virtual, this.#options.cluster);
    return fieldObstacle(pod, target, virtual);
  }

  #addressesOf(pod: Pod, virtual: VirtualNode, reported?: string[]): string[] {
    const { cluster, virtualNodes } = this.#options;
    return shownAddresses(pod, reported, {
      device: virtual.device,
      node: virtualNodes.nodeOf(virtual),
      sharedRanges: recordedRanges(cluster.runtimeClasses.get(SHARED_RANGE_RECORD)),
      isTheClusters: (address) => this.#clusterAddresses.has(address),
      isConfined: cluster.confinedTo !== undefined,
    });
  }

  #holdsUpNamespace(pod: Pod, virtual: VirtualNode): boolean {
    const leftMs = msUntilWrittenOff(
      pod,
      this.#options.cluster.namespaces.get(pod.metadata.namespace),
      virtual,
    );
    if (leftMs > 0 && leftMs < Infinity) this.#queue.addAfter(pod.metadata.uid, leftMs + 1);
    return leftMs <= 0;
  }

  #checkStart(pod: Pod, virtual: VirtualNode, forbidden: Cause | undefined): Unstarted | undefined {
    const { index, virtualNodes } = this.#options;
    return checkStart(pod, virtual, {
      node: virtualNodes.nodeOf(virtual),
      forbidden,
      ofFields: this.#fieldObstacle(pod, virtual),
      hostPod: index.on(virtual.nodeName).find((other) => isHostPodOf(virtual, other)),
      running: () =>
        index
          .on(virtual.nodeName)
          .filter((other) => !isOver(other) && (this.runOf(other) ?? hasBegun(other))),
      claim: () => this.#claim(pod, virtual),
    });
  }

  #claim(pod: Pod, virtual: VirtualNode): Cause | undefined {
    const others = (): Pod[] =>
      this.#options.index
        .on(virtual.nodeName)
        .filter((other) => other.metadata.uid !== pod.metadata.uid && !isOver(other));
    return this.#claims.fill(pod, virtual, others);
  }

  #begin(pod: Pod, virtual: VirtualNode): PodRun {
    const { cluster, keeper, virtualNodes } = this.#options;
    const { uid, namespace } = pod.metadata;
    const warned = new Set<string>();
    const warn = (event: Cause): void => {
      if (!warned.has(event.message)) this.#writer.note(pod, 'Warning', event);
      warned.add(event.message);
    };
    const context: RunContext = {
      client: cluster.client,
      sources: (latest) => ({
        pod: latest,
        node: virtualNodes.nodeOf(virtual),
        device: virtual.device,
        namespaces: cluster.namespaces,
        warn,
        fillsHostAddresses: virtual.session?.can('host-addresses') ?? false,
        peripherals: this.#claims.of(latest),
        read: this.#references.readerFor(uid, namespace),
      }),
      fieldObstacle: (latest) => this.#fieldObstacle(latest, virtual),
      mayStart: () => !this.#isDraining,
      wake: (delayMs) => (delayMs === undefined ? this.#queue.add(uid) : this.#queue.addAfter(uid, delayMs)),
      note: (type, event) => this.#writer.note(pod, type, event),
    };
    const isFull =
      wasDelivered(pod) || (!hasBasicStart(pod) && runKindOf(pod, virtual.session?.agent) === 'full');
    const run: PodRun = isFull
      ? new FullRun(pod, this.#devicePods.of(virtual), context)
      : new BasicRun(pod, { ...context, keeper });
    this.#runs.set(uid, { run, device: virtual.key });
    this.#runsByDevice.add(virtual.key, uid);
    this.#devicePods.follow(virtual);
    if (virtual.session) run.resume(virtual.session);
    return run;
  }

  async #abandon(uid: string): Promise<void> {
    const entry = this.#runs.get(uid);
    if (!entry) return;
    const { run, device } = entry;
    const virtual = this.#options.virtualNodes.get(device);
    if (virtual?.isOwned && run instanceof BasicRun)
      await this.#abandonedJobs.add(
        device,
        run.key,
        run.jobs.map(({ sid }) => sid),
      );
    this.#forget(uid);
  }

  #forget(uid: string): void {
    const entry = this.#runs.get(uid);
    entry?.run.dispose();
    this.#references.release(uid);
    this.#runsByDevice.delete(entry?.device ?? '', uid);
    this.#runs.delete(uid);
  }
}
