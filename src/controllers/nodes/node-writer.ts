import type { KubeClient } from '../../kube/client.ts';
import { isReadableByGce, NODE_FINALIZER, ownerOf, providerId } from '../../kube/device-nodes.ts';
import { isSame, mapPatch } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import type { Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Informer } from '../../kube/informer.ts';
import { isUnderDomain } from '../../resources/names.ts';
import { isOfRemovedCheck } from '../health-checks/check-conditions.ts';
import { wantedMetadata } from './node-metadata.ts';
import { statusChanges, type KubeletInfo } from './node-status.ts';
import { withOutageTaint } from './outage-taints.ts';
import { nodeBeforeParking } from './pool-status.ts';
import type { RangeFields, RangeSharing } from '../node-ranges/range-sharing.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';

/** Taints that describe one Node object's condition, and do not carry over to the next. */
const CONDITION_TAINT_DOMAINS = ['node.kubernetes.io', 'node.cloudprovider.kubernetes.io'];

/** An offline device's Node would only be deleted again, but a providerID can be fixed in no other way. */
function mayBeRemade({ presence, realNodes }: VirtualNode, node: Node): boolean {
  return presence.state === 'online' || (realNodes.areOnGce && !isReadableByGce(node));
}

/** Writes a virtual node's Node. Every change is guarded by the version that it was computed from. */
export class NodeWriter {
  readonly #client: KubeClient;
  readonly #nodes: Informer<Node>;
  readonly #kubelet: () => KubeletInfo;
  readonly #ranges: RangeSharing;
  /** A deleted Node, kept until its successor has been given its labels, taints and cordon. */
  readonly #deleted = new WeakMap<VirtualNode, Node>();

  constructor(client: KubeClient, nodes: Informer<Node>, kubelet: () => KubeletInfo, ranges: RangeSharing) {
    this.#ranges = ranges;
    this.#client = client;
    this.#nodes = nodes;
    this.#kubelet = kubelet;
  }

  noteDeleted(virtual: VirtualNode, node: Node | undefined): void {
    if (node) this.#deleted.set(virtual, node);
    else this.#deleted.delete(virtual);
  }

  /** Resolves to the Node, or to undefined if its name is another's or it may not have one. With `publishes`, we become its kubelet. */
  async sync(virtual: VirtualNode, mayCreate: boolean, publishes: boolean): Promise<Node | undefined> {
    let node = this.#nodes.get(virtual.nodeName);
    if (!node && mayCreate) node = await this.#ranges.createWith((ranges) => this.#create(virtual, ranges));
    if (!node || ownerOf(node) !== virtual.key) return undefined;
    if (node.metadata.deletionTimestamp && mayBeRemade(virtual, node)) {
      // The watch will report it gone, and then it is made anew.
      await releaseNode(this.#client, node);
      return node;
    }
    node = await this.#writeStatus(virtual, node, publishes);
    return this.#writeSpec(virtual, node);
  }

  async #create(virtual: VirtualNode, ranges: RangeFields): Promise<Node> {
    const earlier = nodeBeforeParking(virtual) ?? this.#deleted.get(virtual);
    const { labels, annotations, taints } = wantedMetadata(virtual, earlier);
    const { capacity, allocatable, nodeInfo, conditions } = earlier?.status ?? {};
    const inherited = {
      capacity,
      allocatable,
      nodeInfo,
      ...(virtual.presence.state === 'away' && { conditions }),
    };
    const created = await this.#client.create<Node>(pathOf('nodes'), {
      metadata: { name: virtual.nodeName, labels, annotations, finalizers: [NODE_FINALIZER] },
      spec: {
        ...ranges,
        providerID: providerId(virtual.key, virtual.realNodes),
        unschedulable: earlier?.spec.unschedulable,
        taints: taints.filter(({ key }) => !isUnderDomain(key, CONDITION_TAINT_DOMAINS)),
      },
      status: { ...inherited, ...statusChanges(virtual, inherited, this.#kubelet()) },
    });
    this.#deleted.delete(virtual);
    return this.#nodes.remember(created);
  }

  /** Labels and annotations go along, which saves a write. */
  async #writeStatus(virtual: VirtualNode, node: Node, publishes: boolean): Promise<Node> {
    const { addresses, ...status } = statusChanges(
      virtual,
      node.status ?? {},
      publishes ? this.#kubelet() : undefined,
    );
    const removed = (node.status?.conditions ?? [])
      .filter((each) => isOfRemovedCheck(virtual.device, each))
      .map(({ type }) => ({ type, $patch: 'delete' }));
    if (!addresses && Object.keys(status).length + removed.length === 0) return node;
    const wanted = wantedMetadata(virtual, node);
    const labels = mapPatch(node.metadata.labels, wanted.labels);
    const annotations = mapPatch(node.metadata.annotations, wanted.annotations);
    // The record of our taints must change together with them.
    const alongside = isSame(wanted.taints, node.spec.taints) ? { labels, annotations } : {};
    const patch = {
      metadata: { resourceVersion: node.metadata.resourceVersion, ...alongside },
      status: {
        ...status,
        ...(removed.length > 0 && { conditions: [...(status.conditions ?? []), ...removed] }),
        addresses: addresses && [...addresses, { $patch: 'replace' }],
      },
    };
    const path = pathOf('nodes', node.metadata, 'status');
    return this.#nodes.remember(await this.#client.patch<Node>(path, 'strategic', patch));
  }

  async #writeSpec(virtual: VirtualNode, node: Node): Promise<Node> {
    const { metadata } = node;
    const wanted = wantedMetadata(virtual, node);
    const taints = withOutageTaint(wanted.taints, node);
    const lacksFinalizer = !metadata.deletionTimestamp && !metadata.finalizers?.includes(NODE_FINALIZER);
    const changes = {
      labels: mapPatch(metadata.labels, wanted.labels),
      annotations: mapPatch(metadata.annotations, wanted.annotations),
      finalizers: lacksFinalizer ? [...(metadata.finalizers ?? []), NODE_FINALIZER] : undefined,
    };
    if (isSame(changes, {}) && isSame(taints, node.spec.taints)) return node;
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion, ...changes },
      spec: { taints },
    };
    return this.#nodes.remember(await this.#client.patch<Node>(pathOf('nodes', metadata), 'merge', patch));
  }
}

/** Lets a Node that is being deleted go. */
export async function releaseNode(client: KubeClient, { metadata }: Node): Promise<void> {
  if (!metadata.finalizers?.includes(NODE_FINALIZER)) return;
  const finalizers = metadata.finalizers.filter((name) => name !== NODE_FINALIZER);
  const patch = { metadata: { resourceVersion: metadata.resourceVersion, finalizers } };
  await ignoring([NOT_FOUND], client.patch(pathOf('nodes', metadata), 'merge', patch));
}
