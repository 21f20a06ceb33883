import { allEnded } from '../../kube/all-ended.ts';
import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { hasOtherSpec } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { specPatch } from '../../kube/overrides.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { DevicePool } from '../../resources/device-pool.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { drains } from './drains.ts';
import { isStored, place } from './placement.ts';
import { planFor } from './plan.ts';
import { poolStatus } from './pool-status.ts';
import { viewOf, type Member } from './pool-view.ts';

/** A plan looks at every member, so changes that come together share one. */
const GATHER_MS = 100;
const WRITES_PER_PLAN = 200;

/** Keeps each pool at its size. It never changes a size: that is for kubectl and the autoscaler. */
export class Pools {
  readonly #fleet: Fleet;
  readonly #startedAt = Date.now();
  readonly #queues: Record<'pools' | 'leavers' | 'drains', WorkQueue>;

  constructor(fleet: Fleet) {
    const { log, term } = fleet;
    this.#fleet = fleet;
    this.#queues = {
      pools: new WorkQueue({ name: 'pools', concurrency: 4, log, reconcile: (key) => this.#reconcile(key) }),
      leavers: new WorkQueue({
        name: 'pool-leavers',
        concurrency: 8,
        log,
        reconcile: (key) => this.#letGo(key),
      }),
      drains: drains(fleet),
    };
    fleet.pools.onChange((pool) => pool && this.#queues.pools.add(keyOf(pool)), term);
    fleet.devices.onChange((device) => device && this.#touch(keyOf(device)), term);
    fleet.poolMembers.onPoolChange((device) => this.#touch(device), term);
    fleet.store.onChange((entry, previous) => {
      if (hasOtherSpec(entry?.device, previous?.device))
        this.#touchNamespace((entry?.device ?? previous?.device)?.metadata.namespace);
      else if (entry && entry.node !== previous?.node) this.#touch(entry.key);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.#queues).map((queue) => queue.run(signal)));
  }

  #touch(device: string): void {
    const pool = this.#fleet.poolMembers.poolOf(device);
    const { metadata, status } = this.#fleet.devices.get(device) ?? {};
    if (pool?.metadata.name !== status?.pool?.name) this.#touchNamespace(metadata?.namespace);
    if (pool) this.#queues.pools.addAfter(keyOf(pool), GATHER_MS);
    else if (status?.pool) this.#queues.leavers.add(device);
  }

  #touchNamespace(namespace: string | undefined): void {
    for (const pool of this.#fleet.pools.values())
      if (pool.metadata.namespace === namespace) this.#queues.pools.addAfter(keyOf(pool), GATHER_MS);
  }

  async #letGo(key: string): Promise<void> {
    const device = this.#fleet.devices.get(key);
    if (device?.status?.pool && !this.#fleet.poolMembers.poolOf(key))
      await storeDeviceStatus(this.#fleet, device, { ...device.status, pool: undefined });
  }

  async #reconcile(key: string): Promise<void> {
    const { pools, store, client } = this.#fleet;
    const pool = pools.get(key);
    if (!pool) return;
    const { metadata } = pool;
    const podsOn = ({ device }: Member): number => store.get(keyOf(device))?.pods.length ?? 0;
    const { view, nextAt } = planFor(viewOf(pool, this.#fleet), { podsOn, leadingSince: this.#startedAt });
    if (nextAt < Infinity) this.#queues.pools.addAfter(key, nextAt - Date.now());
    const changed = view.members.filter((member) => !isStored(member, metadata.name));
    const writes = changed
      .slice(0, WRITES_PER_PLAN)
      .map((member) => place(this.#fleet, member, metadata.name));
    await allEnded(writes);
    if (changed.length > WRITES_PER_PLAN) return this.#queues.pools.add(key);
    if (pool.spec.release) {
      const patch = specPatch(pool, { release: null });
      return this.#remember(client.patch(pathOf('devicepools', metadata), 'merge', patch));
    }
    const status = poolStatus(view);
    if (!isSame(status, pool.status))
      await this.#remember(client.replace(pathOf('devicepools', metadata, 'status'), { ...pool, status }));
  }

  async #remember(write: Promise<DevicePool>): Promise<void> {
    const written = await ignoring([NOT_FOUND], write);
    if (written) this.#fleet.pools.remember(written);
  }
}
