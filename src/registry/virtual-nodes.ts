import type { Cause } from '../formats/cause.ts';
import type { CaController } from '../identity/ca-controller.ts';
import { authStatusOf } from '../identity/device-record.ts';
import { Logins } from '../identity/logins.ts';
import { subjectOfRecord, type Records } from '../identity/records.ts';
import { ownerOf } from '../kube/device-nodes.ts';
import { hasOtherSpec, isSame } from '../kube/difference.ts';
import { Indexer } from '../kube/indexer.ts';
import type { Informer } from '../kube/informer.ts';
import { keyOf, type Node } from '../kube/objects.ts';
import type { PoolMembers } from '../kube/pool-members.ts';
import { RealNodes } from '../kube/real-nodes.ts';
import type { WorkQueue } from '../kube/work-queue.ts';
import { systemClock, type Clock } from '../node/clock.ts';
import { NodePipeline, type PipelineContext } from '../node/pipeline.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import { installStateOf } from '../resources/device-phase.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { assignmentOf, supersedes } from '../sharding/claims.ts';
import { ownedQueue, type OwnedQueueOptions } from '../sharding/owned-queue.ts';
import { isSameAssignment } from '../sharding/ownership.ts';
import type { Replicas } from '../sharding/replicas.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { Admission, DELETED } from './admission.ts';
import { Listeners, type VirtualNodeListener } from './listeners.ts';

export interface VirtualNodesOptions {
  devices: Informer<EdgeDevice>;
  records: Records;
  nodes: Informer<Node>;
  replicas: Replicas;
  poolMembers: PoolMembers;
  /** An external broker may let in a device that has no password and no key here. */
  usesBroker: boolean;
  ca: CaController;
  telemetry: Telemetry;
  restartGraceMs: number;
  clock?: Clock;
}

/** Without `deviceOf`, the keys are those of EdgeDevices. */
export type DeviceQueueOptions = Omit<OwnedQueueOptions<VirtualNode>, 'deviceOf'> &
  Partial<Pick<OwnedQueueOptions<VirtualNode>, 'deviceOf'>>;

function hasNewOrders(current: EdgeDevice, previous: EdgeDevice): boolean {
  return (
    hasOtherSpec(current, previous) ||
    installStateOf(current) !== installStateOf(previous) ||
    current.status?.pool?.turn !== previous.status?.pool?.turn
  );
}

/** The registry: one virtual node for each EdgeDevice, fed with what the watches say of it. */
export class VirtualNodes {
  readonly logins: Logins;
  readonly admission: Admission;
  readonly #byKey = new Map<string, NodePipeline>();
  readonly #byNodeName = new Indexer<VirtualNode>();
  readonly #byNamespace = new Indexer<VirtualNode>();
  readonly #listeners: Listeners;
  readonly #options: VirtualNodesOptions;
  readonly #context: PipelineContext;

  constructor(options: VirtualNodesOptions) {
    const { log } = options.telemetry;
    this.#options = options;
    this.#listeners = new Listeners(log);
    this.#context = {
      clock: options.clock ?? systemClock,
      restartGraceMs: options.restartGraceMs,
      realNodes: new RealNodes(options.nodes, () => {
        for (const virtual of this.values()) this.#listeners.tell({ virtual, what: 'status' });
      }),
      log,
      nodeOf: (virtual) => this.nodeOf(virtual),
      changed: (virtual, what) => this.#listeners.tell({ virtual, what }),
    };
    this.logins = new Logins(options, (key) => this.#review(this.get(key)));
    this.admission = new Admission({
      ...options,
      logins: this.logins,
      pipelineOf: (key) => this.#byKey.get(key),
    });
    // A new owner has only the cluster's word that the device is connected.
    this.onChange(
      ({ virtual, what }) => what === 'ownership' && virtual.isOwned && this.admission.review(virtual.key),
    );
    this.#watch(options);
  }

  get(device: string): VirtualNode | undefined {
    return this.#byKey.get(device);
  }

  values(): IterableIterator<VirtualNode> {
    return this.#byKey.values();
  }

  inNamespace(namespace: string): ReadonlySet<VirtualNode> {
    return this.#byNamespace.get(namespace);
  }

  /** Those that ask for a Node of this name. At most one of them has it. */
  wanting(nodeName: string): ReadonlySet<VirtualNode> {
    return this.#byNodeName.get(nodeName);
  }

  /** The one whose Node this is. */
  behind(nodeName: string): VirtualNode | undefined {
    const node = this.#options.nodes.get(nodeName);
    const virtual = node && this.#byKey.get(ownerOf(node) ?? '');
    return virtual?.nodeName === nodeName ? virtual : undefined;
  }

  nodeOf(virtual: VirtualNode): Node | undefined {
    const node = this.#options.nodes.get(virtual.nodeName);
    return node && ownerOf(node) === virtual.key ? node : undefined;
  }

  /** Its topic namespace, or why it may not connect. */
  standing(virtual: VirtualNode): string | Cause {
    return this.logins.standing(virtual.device);
  }

  /** A Node that is being made anew stays the device's that had it. */
  mayCreateNode(virtual: VirtualNode): boolean {
    const hadIt = ({ device, nodeName }: VirtualNode): boolean => device.status?.nodeName === nodeName;
    return (
      !virtual.device.spec.awaitingApproval &&
      !virtual.device.spec.peer &&
      (hadIt(virtual) || ![...this.wanting(virtual.nodeName)].some(hadIt))
    );
  }

  /** Calls the listener in the tick of each change. If it throws, that costs the one device its session. */
  onChange(listener: VirtualNodeListener): void {
    this.#listeners.add(listener);
  }

  /** A work queue that reconciles only the devices that this replica owns. */
  ownedQueue(options: DeviceQueueOptions): WorkQueue {
    const { replicas, telemetry } = this.#options;
    return ownedQueue({ deviceOf: (key) => this.get(key), ...options }, replicas, telemetry.log);
  }

  /** After this, a connection that ends starts no timer and changes nothing. */
  dispose(): void {
    this.#listeners.clear();
    for (const pipeline of this.#byKey.values()) pipeline.stop();
  }

  #watch({ devices, records, poolMembers, replicas }: VirtualNodesOptions): void {
    devices.onChange((current, previous) => {
      if (current) this.#put(current, previous);
      else if (previous) this.#remove(keyOf(previous));
    });
    records.informer.onChange((current, previous) => {
      const name = (current ?? previous)?.metadata.name ?? '';
      const pipeline = this.#byKey.get(keyOf({ metadata: subjectOfRecord(name) }));
      if (!pipeline || isSame(this.#authOf(pipeline.device), pipeline.auth)) return;
      this.#observe(pipeline);
      this.#review(pipeline);
    });
    poolMembers.onPoolChange((key) => {
      const pipeline = this.#byKey.get(key);
      if (pipeline) this.#observe(pipeline);
      this.#review(pipeline);
    });
    replicas.onChange(() => {
      for (const pipeline of this.#byKey.values())
        if (!isSameAssignment(assignmentOf(pipeline.device, replicas), pipeline.ownership.assignment))
          this.#observe(pipeline);
    });
  }

  #put(device: EdgeDevice, previous: EdgeDevice | undefined): void {
    const pipeline = this.#byKey.get(keyOf(device)) ?? this.#add(device);
    const { auth } = pipeline;
    this.#observe(pipeline, device, previous && supersedes(this.#options.replicas.id, device, previous));
    if (!previous || !isSame(pipeline.auth, auth) || hasNewOrders(device, previous)) this.#review(pipeline);
  }

  #add(device: EdgeDevice): NodePipeline {
    const pipeline = new NodePipeline(device, this.#context);
    this.#byKey.set(pipeline.key, pipeline);
    this.#byNodeName.add(pipeline.nodeName, pipeline);
    this.#byNamespace.add(device.metadata.namespace, pipeline);
    return pipeline;
  }

  #authOf(device: EdgeDevice): VirtualNode['auth'] {
    return device.spec.borrowed ? undefined : authStatusOf(this.logins.recordOf(device));
  }

  #observe(pipeline: NodePipeline, device = pipeline.device, isSuperseded = false): void {
    pipeline.observe({
      device,
      auth: this.#authOf(device),
      pool: this.#options.poolMembers.poolOf(pipeline.key),
      assignment: assignmentOf(device, this.#options.replicas),
      isSuperseded,
    });
  }

  #review(virtual: VirtualNode | undefined): void {
    if (!virtual) return;
    // A finalizer keeps the object, as in a foreground deletion, but not the session over which its pods are stopped.
    if (virtual.session && virtual.device.metadata.deletionTimestamp)
      this.#listeners.tell({ virtual, what: 'removed' });
    this.admission.review(virtual.key);
    this.#listeners.tell({ virtual, what: 'spec' });
    const { metadata, spec } = virtual.device;
    for (const lent of spec.peer && !spec.borrowed ? this.inNamespace(metadata.namespace) : [])
      if (lent.device.spec.borrowed?.advertisement === metadata.name) this.#review(lent);
  }

  #remove(key: string): void {
    const pipeline = this.#byKey.get(key);
    if (!pipeline) return;
    this.#byKey.delete(key);
    this.#byNodeName.delete(pipeline.nodeName, pipeline);
    this.#byNamespace.delete(pipeline.device.metadata.namespace, pipeline);
    this.#listeners.tell({ virtual: pipeline, what: 'removed' });
    for (const rival of this.wanting(pipeline.nodeName))
      this.#listeners.tell({ virtual: rival, what: 'status' });
    pipeline.stop();
    pipeline.newestSession?.close(DELETED);
  }
}
