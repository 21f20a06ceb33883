import { createHash } from 'node:crypto';
import { ownerOf } from '../../kube/device-nodes.ts';
import { isSame } from '../../kube/difference.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf, latestTimeOf, timestamp } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Platform } from '../../resources/advertisement.ts';
import { MAX_PODS, type EdgeDevice } from '../../resources/edge-device.ts';
import { API_VERSION, unshadowingName, WITHDRAWN_TAINT } from '../../resources/names.ts';
import { ONE, parseQuantity } from '../../resources/quantity.ts';
import { Drainer } from '../../fleet/drainer.ts';
import type { Fleet } from '../../fleet/fleet.ts';

/** The lender's wish to have its devices back outweighs a disruption budget. */
const DRAIN_MS = 120_000;

/** The peer's own settings hold for its Nodes. */
function specFor(
  { metadata, spec }: EdgeDevice,
  { architecture, resources, images }: Platform,
): Partial<EdgeDevice['spec']> {
  const { pods, ...others } = resources;
  return {
    borrowed: { advertisement: metadata.name, architecture, resources: others, images },
    disabled: spec.disabled,
    auth: { ...spec.auth, passwordHashes: [] },
    connectivity: { offlineAfter: spec.connectivity.offlineAfter, mqtt: {} },
    node: spec.node,
    pod: { ...spec.pod, allocatable: Math.min(Number(parseQuantity(pods) / ONE), MAX_PODS), hostPod: false },
  };
}

/** Makes and removes the EdgeDevices that stand for accepted offers. All else about their Nodes is as for any device. */
export class BorrowedDevices {
  readonly #fleet: Fleet;
  readonly #drainer: Drainer;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#drainer = new Drainer(fleet, WITHDRAWN_TAINT);
  }

  async keep(peer: EdgeDevice, platform: Platform, current: EdgeDevice | undefined): Promise<void> {
    const { client, devices } = this.#fleet;
    const spec = { ...current?.spec, ...specFor(peer, platform) };
    if (current) {
      if (!isSame(spec, current.spec)) await this.#replace({ ...current, spec: spec as EdgeDevice['spec'] });
      return;
    }
    const { namespace, name, uid } = peer.metadata;
    const metadata = {
      name: this.#nameFor(peer, platform),
      ownerReferences: [{ apiVersion: API_VERSION, kind: 'EdgeDevice', name, uid }],
    };
    const body = { apiVersion: API_VERSION, kind: 'EdgeDevice', metadata, spec };
    devices.remember(await client.create(pathOf('edgedevices', { namespace }), body));
  }

  /** Takes the next step towards its removal, and resolves to the time until the one after. */
  async retire(device: EdgeDevice): Promise<number> {
    const { metadata, spec } = device;
    const since = spec.borrowed?.drainingSince;
    const entry = this.#fleet.store.get(keyOf(device));
    if (entry && spec.borrowed) {
      if (!since) {
        await this.#replace({
          ...device,
          spec: { ...spec, borrowed: { ...spec.borrowed, drainingSince: timestamp() } },
        });
        return 0;
      }
      const leftMs = latestTimeOf(since) + DRAIN_MS - Date.now();
      const { isDone, againInMs } = await this.#drainer.step(entry, since);
      if (!isDone && leftMs > 0) return Math.min(againInMs, leftMs);
    }
    await this.remove(device);
    this.#drainer.forget(keyOf({ metadata }));
    return Infinity;
  }

  async remove({ metadata }: EdgeDevice): Promise<void> {
    const options = { preconditions: { uid: metadata.uid } };
    await ignoring(
      [NOT_FOUND, CONFLICT],
      this.#fleet.client.delete(pathOf('edgedevices', metadata), options),
    );
  }

  async #replace(device: EdgeDevice): Promise<void> {
    this.#fleet.devices.remember(
      await this.#fleet.client.replace(pathOf('edgedevices', device.metadata), device),
    );
  }

  #nameFor({ metadata: { namespace, name, uid } }: EdgeDevice, { architecture }: Platform): string {
    const plain = `${name.slice(0, 38).replace(/[-.]+$/, '')}-${architecture}`;
    const key = `${namespace}/${plain}`;
    const node = this.#fleet.nodes.get(unshadowingName(plain));
    const isTaken = this.#fleet.devices.get(key) ?? (node && ownerOf(node) !== key);
    return isTaken ? `${plain}-${createHash('sha256').update(uid).digest('hex').slice(0, 6)}` : plain;
  }
}
