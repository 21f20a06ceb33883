import { conditionOf, truth } from '../../kube/conditions.ts';
import { hasOtherSpec, isSame } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import type { Reading } from '../../protocol/readings.ts';
import { isRetiring } from '../../resources/edge-device.ts';
import { deviceKeyOf, type Peripheral, type PeripheralStatus } from '../../resources/peripheral.ts';
import { DevicePeripherals } from './device-peripherals.ts';
import { isDiscovered, recordDiscoveries } from './discoveries.ts';
import { reportIntervalMs } from './device-spec.ts';
import { PeripheralSecrets, type WatchSecrets } from './peripheral-secrets.ts';
import { isUrgent, peripheralStatus, stateOf } from './peripheral-status.ts';
import { redactedMessage, redactedResult } from './redaction.ts';
import type { Reported } from './reported.ts';
import type { OperationRequest } from '../../session/peripherals.ts';
import { NotRunError } from '../../session/errors.ts';
import type { DeviceSession } from '../../session/device-session.ts';

/** On the EdgeDevice. It is also how the next gateway knows that the device may hold some that are gone. */
const CONDITION = 'HasPeripherals';
/** Writes that may skip the report interval, so that a flapping state cannot become a stream of them. */
const URGENT_WRITES = { burst: 8, perSecond: 0.01 };
const DISCOVERY_MS = 500;
const NONE: ReadonlyMap<string, Peripheral> = new Map();

/** Peripherals down to their devices, and their state and values up. */
export class PeripheralController {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;
  readonly #secrets: PeripheralSecrets;
  readonly #statusQueue: WorkQueue;
  readonly #discoveryQueue: WorkQueue;
  /** And then by name. */
  readonly #byDevice = new Map<string, Map<string, Peripheral>>();
  readonly #devices = new WeakMap<VirtualNode, DevicePeripherals>();
  readonly #writes = new Map<string, { at: number; urgent: TokenBucket }>();

  constructor(cluster: Cluster, virtualNodes: VirtualNodes, watchSecrets: WatchSecrets) {
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
    this.#secrets = new PeripheralSecrets(watchSecrets, (key) => {
      const peripheral = cluster.peripherals.get(key);
      if (peripheral) this.#touch(deviceKeyOf(peripheral));
    });
    this.#statusQueue = virtualNodes.ownedQueue({
      name: 'peripherals',
      concurrency: 8,
      deviceOf: (key) => {
        const peripheral = cluster.peripherals.get(key);
        return peripheral && virtualNodes.get(deviceKeyOf(peripheral));
      },
      reconcile: (virtual, key) => this.#writeStatus(key, virtual),
      // One whose EdgeDevice does not exist is the leader's.
      otherwise: (virtual, key) =>
        !virtual && cluster.replicas.isLeader
          ? this.#writeStatus(key, undefined)
          : void this.#writes.delete(key),
    });
    this.#discoveryQueue = virtualNodes.ownedQueue({
      name: 'discoveries',
      concurrency: 8,
      whileClaiming: true,
      reconcile: (virtual) => this.#discover(virtual),
    });
    cluster.peripherals.onChange((current, previous) => this.#onPeripheral(current, previous));
    virtualNodes.onChange(({ virtual, what }) => {
      if (what !== 'status') this.#touch(virtual.key);
      if (what === 'removed' && isRetiring(virtual.device)) this.#devices.get(virtual)?.deleteAll();
    });
    cluster.replicas.onChange(() => {
      for (const device of this.#byDevice.keys()) if (!virtualNodes.get(device)) this.#touch(device);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#statusQueue.run(signal), this.#discoveryQueue.run(signal)]);
    this.#secrets.close();
  }

  /** Runs one of its operations. Neither the results nor the error quote its Secrets. */
  async operate(
    session: DeviceSession,
    peripheral: Peripheral,
    order: OperationRequest,
  ): Promise<Uint8Array[]> {
    const redact = (message: string): string => redactedMessage(message, this.#secrets.hiddenOf(peripheral));
    if (!session.peripherals) throw new NotRunError('the device takes no peripherals');
    const results = await session.peripherals.operate({
      ...order,
      peripheral: peripheral.metadata.name,
      redact,
    });
    return results.map((each) => redactedResult(each, this.#secrets.hiddenOf(peripheral)));
  }

  /** Whether commands for the device are still under way. */
  isBusy(virtual: VirtualNode): boolean {
    return this.#devices.get(virtual)?.isBusy ?? false;
  }

  /** The latest values that the device has sent, whether or not they have been written yet. */
  readingsOf(virtual: VirtualNode): Reading[] {
    return [...(this.#devices.get(virtual)?.reports ?? [])]
      .filter(([, { state }]) => state === 'Connected' && virtual.isPresent)
      .flatMap(([peripheral, { values }]) =>
        [...values].map(([name, value]) => ({ peripheral, name, value })),
      );
  }

  #onPeripheral(current: Peripheral | undefined, previous: Peripheral | undefined): void {
    this.#index(current, previous);
    const key = keyOf((current ?? previous) as Peripheral);
    this.#statusQueue.add(key);
    if (!current) this.#secrets.forget(key);
    if (!hasOtherSpec(current, previous)) return;
    for (const device of new Set([previous, current].flatMap((each) => (each ? deviceKeyOf(each) : [])))) {
      this.#follow(device);
      if (previous && isDiscovered(previous)) this.#discoveryQueue.addAfter(device, DISCOVERY_MS);
    }
  }

  #index(current: Peripheral | undefined, previous: Peripheral | undefined): void {
    if (previous && (!current || deviceKeyOf(current) !== deviceKeyOf(previous))) {
      const byName = this.#byDevice.get(deviceKeyOf(previous));
      byName?.delete(previous.metadata.name);
      if (byName?.size === 0) this.#byDevice.delete(deviceKeyOf(previous));
    }
    if (!current) return;
    const byName = this.#byDevice.get(deviceKeyOf(current)) ?? new Map<string, Peripheral>();
    this.#byDevice.set(deviceKeyOf(current), byName.set(current.metadata.name, current));
  }

  #wantedBy(device: string): ReadonlyMap<string, Peripheral> {
    return this.#byDevice.get(device) ?? NONE;
  }

  #touch(device: string): void {
    for (const peripheral of this.#wantedBy(device).values()) this.#statusQueue.add(keyOf(peripheral));
    this.#follow(device);
  }

  #follow(device: string): void {
    const virtual = this.#virtualNodes.get(device);
    const wanted = this.#wantedBy(device);
    if (!virtual) return;
    const hadSome = conditionOf(virtual.device.status?.conditions, CONDITION)?.status === 'True';
    const mayHoldSome = wanted.size > 0 || hadSome || virtual.session?.peripherals?.discovers;
    if (!mayHoldSome && !this.#devices.has(virtual)) return;
    const peripherals = this.#of(virtual);
    if (!virtual.isOwned && !virtual.session) peripherals.reports.clear();
    if (!virtual.isPresent) peripherals.wentOffline();
    peripherals.follow(virtual.session);
    this.#show(virtual);
  }

  #of(virtual: VirtualNode): DevicePeripherals {
    const { namespace } = virtual.device.metadata;
    const peripherals =
      this.#devices.get(virtual) ??
      new DevicePeripherals({
        wanted: () => this.#wantedBy(virtual.key),
        secrets: this.#secrets,
        reported: (name) => {
          this.#statusQueue.add(`${namespace}/${name}`);
          if (this.#wantedBy(virtual.key).get(name)?.spec.class) this.#show(virtual);
        },
        discovered: () => this.#discoveryQueue.addAfter(virtual.key, DISCOVERY_MS),
        idle: () => this.#show(virtual),
      });
    this.#devices.set(virtual, peripherals);
    return peripherals;
  }

  /** Tells the virtual node what it has, for its Node's resources and its pods. */
  #show(virtual: VirtualNode): void {
    const peripherals = this.#of(virtual);
    const wanted = [...this.#wantedBy(virtual.key).values()];
    const attached = wanted.flatMap((peripheral) => {
      const { name } = peripheral.metadata;
      const { class: kind } = peripheral.spec;
      if (!kind) return [];
      const { state } = stateOf(peripheral, virtual, peripherals.reports.get(name));
      return { name, class: kind, isConnected: state === 'Connected' };
    });
    virtual.dispatch({
      type: 'peripherals',
      peripherals: attached.sort((a, b) => a.name.localeCompare(b.name)),
    });
    const hasSome = wanted.length > 0;
    const isShown =
      virtual.conditions.has(CONDITION) || conditionOf(virtual.device.status?.conditions, CONDITION);
    const [reason, message] = hasSome ? ['Listed', 'see kubectl get peripherals'] : ['None', 'it has none'];
    if (hasSome || (isShown && peripherals.isEmpty))
      virtual.dispatch({
        type: 'condition',
        condition: { type: CONDITION, status: truth(hasSome), reason, message },
      });
  }

  async #discover(virtual: VirtualNode): Promise<void> {
    const found = virtual.session && this.#devices.get(virtual)?.discovered;
    if (!found) return;
    const refusal = await recordDiscoveries(
      this.#cluster,
      virtual.device,
      found,
      this.#wantedBy(virtual.key),
    );
    if (refusal) virtual.dispatch({ type: 'refused', cause: refusal });
  }

  async #writeStatus(key: string, virtual: VirtualNode | undefined): Promise<void> {
    const peripheral = this.#cluster.peripherals.get(key);
    if (!peripheral) return void this.#writes.delete(key);

    const reported = virtual && this.#devices.get(virtual)?.reports.get(peripheral.metadata.name);
    const message = this.#secrets.problemOf(peripheral);
    const shown: Reported | undefined = message
      ? { values: new Map(), refused: new Map(), ...reported, state: 'Errored', message }
      : reported;
    await this.#writeWhenDue(peripheral, peripheralStatus(peripheral, virtual, shown));
  }

  async #writeWhenDue(peripheral: Peripheral, status: PeripheralStatus): Promise<void> {
    const key = keyOf(peripheral);
    if (isSame(status, peripheral.status)) return;
    const { at = -Infinity, urgent = new TokenBucket(URGENT_WRITES) } = this.#writes.get(key) ?? {};
    // An operator's edit earns its answer a fresh budget.
    const isEdited = status.observedGeneration !== peripheral.status?.observedGeneration;
    const waitMs = at + reportIntervalMs(peripheral) - performance.now();
    if (waitMs > 0 && !isEdited && !(isUrgent(status, peripheral.status) && urgent.allows()))
      return this.#statusQueue.addAfter(key, waitMs);
    const path = pathOf('peripherals', peripheral.metadata, 'status');
    const written = await ignoring(
      [NOT_FOUND],
      this.#cluster.client.replace<Peripheral>(path, { ...peripheral, status }),
    );
    this.#writes.set(key, {
      at: performance.now(),
      urgent: isEdited ? new TokenBucket(URGENT_WRITES) : urgent,
    });
    if (written) this.#cluster.peripherals.remember(written);
  }
}
