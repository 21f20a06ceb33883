import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { Indexer } from '../../kube/indexer.ts';
import { keyOf, latestTimeOf } from '../../kube/objects.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { abridged } from '../../protocol/text.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice, EdgeDeviceStatus } from '../../resources/edge-device.ts';
import { deviceKeyOf, type Peripheral } from '../../resources/peripheral.ts';
import { isParked } from '../../resources/pool-member.ts';
import { messageOf } from '../../telemetry/logger.ts';
import type { PeripheralController } from './peripheral-controller.ts';
import { NotRunError } from '../../session/errors.ts';
import type { DeviceSession } from '../../session/device-session.ts';

const RETRY_MS = { first: 500, maxInWake: 5000, max: 600_000 };

type Power = NonNullable<EdgeDeviceStatus['power']>;

interface Order {
  state: 'On' | 'Off';
  operation: string;
  dueAt: number;
}

const switchKeyOf = ({ metadata, spec }: EdgeDevice): string | undefined =>
  spec.pool?.power && `${metadata.namespace}/${spec.pool.power.peripheral}`;

function orderFor(device: EdgeDevice): Order | undefined {
  const { power } = device.spec.pool ?? {};
  const { pool, power: last } = device.status ?? {};
  if (!power) return undefined;
  if (pool && isParked(device)) {
    const dueAt = latestTimeOf(pool.since) + parseDuration(power.parkDelay);
    return last?.state === 'Off' ? undefined : { state: 'Off', operation: power.park ?? '', dueAt };
  }
  // One that leaves its pool must not stay dark.
  const isDue = last ? last.state !== 'On' : pool?.state === 'Waking';
  return isDue ? { state: 'On', operation: power.wake, dueAt: 0 } : undefined;
}

function obstacleTo(
  { operation }: Order,
  device: EdgeDevice,
  peripheral: Peripheral | undefined,
): string | undefined {
  const name = device.spec.pool?.power?.peripheral;
  if (!peripheral) return `there is no Peripheral "${name}"`;
  if (deviceKeyOf(peripheral) === keyOf(device))
    return `${name} is on the device itself, and could not switch it on`;
  const isKnown = peripheral.spec.operations.some((each) => each.name === operation);
  return isKnown ? undefined : `${name} has no operation "${operation}"`;
}

/** Switches pools' devices on and off. The replica that owns the peripheral's device does it. */
export function powerSwitches(
  cluster: Cluster,
  virtualNodes: VirtualNodes,
  peripherals: PeripheralController,
): WorkQueue {
  /** The keys of the devices that each Peripheral switches, and of the switches on each device. */
  const switched = new Indexer<string>();
  const switches = new Indexer<string>();
  const notBefore = new Map<string, { at: number; delayMs: number; turn: number | undefined }>();
  const underWay = new Map<string, { order: Order; takeBack: AbortController }>();

  async function show(device: EdgeDevice | undefined, power: Power): Promise<void> {
    if (device && !isSame(power, device.status?.power))
      await storeDeviceStatus(cluster, device, { ...device.status, power });
  }

  function retryOf(device: EdgeDevice): { at: number; delayMs: number } | undefined {
    const retry = notBefore.get(keyOf(device));
    return retry?.turn === device.status?.pool?.turn ? retry : undefined;
  }

  function retryLater(device: EdgeDevice): void {
    const { state, turn } = device.status?.pool ?? {};
    const maxMs = RETRY_MS[state === 'Waking' ? 'maxInWake' : 'max'];
    const delayMs = Math.min(2 * (retryOf(device)?.delayMs ?? 0) || RETRY_MS.first, maxMs);
    notBefore.set(keyOf(device), { at: Date.now() + delayMs, delayMs, turn });
    queue.add(keyOf(device));
  }

  async function carryOut(
    device: EdgeDevice,
    order: Order,
    session: DeviceSession,
    peripheral: Peripheral,
  ): Promise<void> {
    const key = keyOf(device);
    const unsure = { state: 'Unknown' as const, message: device.status?.power?.message };
    // Written even if unchanged: it also proves that the order is still the latest.
    if (!(await storeDeviceStatus(cluster, device, { ...device.status, power: unsure }))) return;
    const takeBack = new AbortController();
    underWay.set(key, { order, takeBack });
    const outcome = await peripherals
      .operate(session, peripheral, {
        operation: order.operation,
        signal: takeBack.signal,
      })
      .then(
        (): Power => ({ state: order.state }),
        (error): Power => ({
          state: error instanceof NotRunError ? (device.status?.power?.state ?? 'Unknown') : 'Unknown',
          message: abridged(`${peripheral.metadata.name}: ${messageOf(error)}`, 512),
        }),
      );
    underWay.delete(key);
    if (outcome.message) retryLater(device);
    await show(cluster.devices.get(key), outcome);
  }

  async function attempt(
    device: EdgeDevice,
    order: Order,
    peripheral?: Peripheral,
    host?: VirtualNode,
  ): Promise<void> {
    const away = host?.isPresent
      ? undefined
      : `${peripheral?.spec.deviceName}, which has its switch, is not connected`;
    const message = obstacleTo(order, device, peripheral) ?? away;
    if (message) await show(device, { state: device.status?.power?.state ?? 'Unknown', message });
    else if (peripheral && host?.session) await carryOut(device, order, host.session, peripheral);
  }

  /** With nothing left to do, an earlier obstacle is none. */
  async function settle(key: string): Promise<void> {
    const device = cluster.devices.get(key);
    const { state, message } = device?.status?.power ?? {};
    notBefore.delete(key);
    if (state && message) await show(device, { state });
  }

  function hostOf(device: EdgeDevice): VirtualNode | undefined {
    const peripheral = cluster.peripherals.get(switchKeyOf(device) ?? '');
    return peripheral && virtualNodes.get(deviceKeyOf(peripheral));
  }

  /** The device that has the switch, while there is an order for it, and otherwise the one that is switched. */
  function deviceOf(key: string): VirtualNode | undefined {
    const device = cluster.devices.get(key);
    return (device && orderFor(device) && hostOf(device)) ?? virtualNodes.get(key);
  }

  async function reconcile(key: string): Promise<void> {
    const device = cluster.devices.get(key);
    const order = device && orderFor(device);
    if (!order) return settle(key);
    const peripheral = cluster.peripherals.get(switchKeyOf(device) ?? '');

    const waitMs = Math.max(order.dueAt, retryOf(device)?.at ?? 0) - Date.now();
    if (waitMs > 0) return queue.addAfter(key, waitMs);
    // With no operation for that, its park command switches it off.
    if (order.operation === '') return show(device, { state: 'Off' });
    await attempt(device, order, peripheral, hostOf(device));
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({
    name: 'power-switches',
    concurrency: 32,
    deviceOf,
    reconcile: (_, key) => reconcile(key),
    otherwise: (_, key) => void notBefore.delete(key),
  });
  const touch = (peripheral: string): void => switched.get(peripheral).forEach((key) => queue.add(key));
  cluster.devices.onChange((device, previous) => {
    const key = keyOf((device ?? previous) as EdgeDevice);
    const [now, before] = [device, previous].map((each) => each && switchKeyOf(each));
    // An order that waits for a stalled link must not switch off a device that has since been woken.
    const waiting = underWay.get(key);
    if (waiting && waiting.order.state !== (device && orderFor(device))?.state) waiting.takeBack.abort();
    if (before) switched.delete(before, key);
    if (now) switched.add(now, key);
    if (now ?? before) queue.add(key);
  });
  cluster.peripherals.onChange((peripheral, previous) => {
    const key = keyOf((peripheral ?? previous) as Peripheral);
    if (previous) switches.delete(deviceKeyOf(previous), key);
    if (peripheral) switches.add(deviceKeyOf(peripheral), key);
    touch(key);
  });
  virtualNodes.onChange(({ virtual, what }) => {
    if (what === 'status') return;
    switches.get(virtual.key).forEach(touch);
    if (virtual.device.spec.pool?.power) queue.add(virtual.key);
  });
  return queue;
}
