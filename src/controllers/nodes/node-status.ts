import { conditionOf, withTransitionTime, type Condition } from '../../kube/conditions.ts';
import { isSame } from '../../kube/difference.ts';
import { timestamp, type NodeStatus } from '../../kube/objects.ts';
import { GPU_RESOURCE, HOST_POD_CREATED, PERIPHERAL_PREFIX } from '../../resources/names.ts';
import { parseQuantity, without } from '../../resources/quantity.ts';
import { gatewayAddressOf, type AddressType } from '../../kube/address-type.ts';
import { checkConditions } from '../health-checks/check-conditions.ts';
import { absenceConditions, engineCondition, readyCondition, troubleConditions } from './node-conditions.ts';
import { kubernetesArch } from './node-metadata.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { AttachedPeripheral } from '../../node/snapshot.ts';

/** What every Node of this gateway says about its kubelet. */
export interface KubeletInfo {
  address: string;
  /** By default InternalIP. */
  addressType?: AddressType;
  port: number;
  /** Undefined while it is not known; the Node then keeps the one that it has. */
  version: string | undefined;
}

function wantedConditions(virtual: VirtualNode, current: NodeStatus): Condition[] {
  const ready = readyCondition(virtual);
  if (!ready) return [];
  if (virtual.presence.state !== 'online') return absenceConditions(ready, current);
  const engine = engineCondition(virtual, current.conditions);
  return [
    ...troubleConditions(virtual, current),
    ...(engine ? [engine] : []),
    ...checkConditions(virtual),
    ready,
  ];
}

function changedConditions(virtual: VirtualNode, current: NodeStatus): NodeStatus['conditions'] {
  const changed = wantedConditions(virtual, current).filter((wanted) => {
    const { type, status, reason, message } = conditionOf(current.conditions, wanted.type) ?? {};
    return !isSame(wanted, { type, status, reason, message });
  });
  const lastHeartbeatTime = timestamp();
  const stamped = changed.map((each) => ({
    ...withTransitionTime(each, current.conditions),
    lastHeartbeatTime,
  }));
  return stamped.length > 0 ? stamped : undefined;
}

/** The scheduler would give a slot that the host pod does not fill to a pod that admission then fails. */
function hasHostPodSlot({ device, conditions }: VirtualNode): boolean {
  const created =
    conditions.get(HOST_POD_CREATED) ?? conditionOf(device.status?.conditions, HOST_POD_CREATED);
  return device.spec.pod.hostPod && created?.status !== 'False';
}

function capacityOf(virtual: VirtualNode): Record<string, string> {
  const { device, pool, status } = virtual;
  const { capacity } = status;
  const bytes = (count: number): string => (count % 1024 === 0 ? `${count / 1024}Ki` : String(count));
  return {
    pods: String(device.spec.pod.allocatable + Number(hasHostPodSlot(virtual))),
    ...(pool?.spec.gpu && { [GPU_RESOURCE]: String(pool.spec.gpu.count) }),
    ...(capacity && {
      cpu: String(capacity.cpuCount),
      memory: bytes(capacity.memoryBytes),
      'ephemeral-storage': bytes(capacity.storageBytes),
    }),
    ...device.spec.borrowed?.resources,
  };
}

/** Without its peripherals. */
export function allocatableOf(virtual: VirtualNode): Record<string, string> {
  const reserved = virtual.status.reserved ?? {};
  const less = ([name, amount]: [string, string]): [string, string] => [
    name,
    reserved[name] ? without(amount, reserved[name], name === 'cpu') : amount,
  ];
  return Object.fromEntries(Object.entries(capacityOf(virtual)).map(less));
}

/** What the Node has had stays, at 0. `isCounted` tells capacity from what can be allocated. */
function extendedResources(
  { peripherals, device }: VirtualNode,
  current: Record<string, string> = {},
  isCounted: (peripheral: AttachedPeripheral) => boolean,
): Record<string, string> {
  const nameOf = (peripheral: AttachedPeripheral): string => PERIPHERAL_PREFIX + peripheral.class;
  const isOurs = (name: string): boolean =>
    device.spec.borrowed ? name.includes('/') : name.startsWith(PERIPHERAL_PREFIX);
  const names = [...Object.keys(current).filter(isOurs), ...peripherals.map(nameOf)];
  return Object.fromEntries(
    names.map((name) => [
      name,
      String(peripherals.filter((each) => nameOf(each) === name && isCounted(each)).length),
    ]),
  );
}

function changedResources(
  wanted: Record<string, string>,
  current: Record<string, string> = {},
): typeof wanted | undefined {
  // The API server rewrites a quantity in its shortest form.
  const holds = ([name, amount]: [string, string]): boolean =>
    name in current && parseQuantity(current[name]) === parseQuantity(amount);
  return Object.entries(wanted).every(holds) ? undefined : wanted;
}

function nodeInfo(
  { status: { system, engine } }: VirtualNode,
  kubelet: KubeletInfo | undefined,
): Partial<NodeStatus['nodeInfo']> {
  return {
    ...(kubelet?.version && { kubeletVersion: kubelet.version }),
    ...(engine?.version && { containerRuntimeVersion: engine.version }),
    ...(system && {
      operatingSystem: system.os,
      osImage: system.osImage,
      architecture: kubernetesArch(system.arch),
      kernelVersion: system.kernelVersion,
      bootID: system.bootId,
      machineID: system.machineId,
      systemUUID: system.systemUuid,
    }),
  };
}

/** We add no Hostname: the API server would prefer it, and fail to resolve it. */
function addressesWith(
  { address, addressType = 'InternalIP' }: KubeletInfo,
  current: NodeStatus,
): NodeStatus['addresses'] {
  const ours = { type: addressType, address };
  const { addresses = [] } = current;
  const earlier = gatewayAddressOf(current);
  if (!earlier) return [ours, ...addresses];
  return addresses.flatMap((each) => {
    if (each === earlier) return ours;
    // The API server refuses an address twice.
    return isSame(each, ours) ? [] : each;
  });
}

/** The fields of the Node's status that differ from `current`. What the device has not reported stays. */
export function statusChanges(
  virtual: VirtualNode,
  current: NodeStatus,
  kubelet: KubeletInfo | undefined,
): NodeStatus {
  const unlessSame = <Field extends keyof NodeStatus>(field: Field, wanted: NodeStatus[Field]): NodeStatus =>
    isSame(wanted, current[field]) ? {} : { [field]: wanted };
  const images =
    virtual.device.spec.borrowed?.images.map((name) => ({ names: [name] })) ?? virtual.status.images?.list;
  const changes: NodeStatus = {
    conditions: changedConditions(virtual, current),
    capacity: changedResources(
      { ...extendedResources(virtual, current.capacity, () => true), ...capacityOf(virtual) },
      current.capacity,
    ),
    allocatable: changedResources(
      {
        ...extendedResources(virtual, current.allocatable, ({ isConnected }) => isConnected),
        ...allocatableOf(virtual),
      },
      current.allocatable,
    ),
    ...unlessSame('phase', virtual.presence.state === 'unseen' ? 'Pending' : 'Running'),
    ...unlessSame('nodeInfo', {
      ...current.nodeInfo,
      ...nodeInfo(virtual, kubelet),
    } as NodeStatus['nodeInfo']),
    images: images && !isSame(images, current.images ?? []) ? images : undefined,
    ...(kubelet && unlessSame('addresses', addressesWith(kubelet, current))),
    ...(kubelet && unlessSame('daemonEndpoints', { kubeletEndpoint: { Port: kubelet.port } })),
  };
  return Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined));
}
