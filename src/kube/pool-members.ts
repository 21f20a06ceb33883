import { isOwnDevice } from '../resources/advertisement.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { Indexer } from './indexer.ts';
import { byAge, keyOf } from './objects.ts';
import { matchesSelector } from './selectors.ts';
import type { Informer } from './informer.ts';

/** Which pool each device is in: the one that has placed it while that still matches, or else the oldest that does. */
export class PoolMembers {
  readonly #devices: Informer<EdgeDevice>;
  readonly #pools: Informer<DevicePool>;
  readonly #byNamespace = new Indexer<DevicePool>();
  /** For each device that matches any: the keys of those pools, its own first. */
  readonly #matches = new Map<string, string[]>();
  readonly #matching = new Indexer<string>();
  readonly #listeners = new Set<(device: string) => void>();

  /** Make it before anything else listens to the watches, so that it is current when they hear of a change. */
  constructor({ devices, pools }: { devices: Informer<EdgeDevice>; pools: Informer<DevicePool> }) {
    this.#devices = devices;
    this.#pools = pools;
    pools.onChange((pool, previous) => this.#onPool(pool, previous));
    devices.onChange((device, previous) => this.#assign(keyOf((device ?? previous) as EdgeDevice)));
  }

  poolOf(device: string): DevicePool | undefined {
    return this.#pools.get(this.#matches.get(device)?.[0] ?? '');
  }

  /** The pool's own devices, and those that it selects and another has. */
  of(pool: DevicePool): { members: EdgeDevice[]; taken: EdgeDevice[] } {
    const found = { members: [] as EdgeDevice[], taken: [] as EdgeDevice[] };
    for (const key of this.#matching.get(keyOf(pool))) {
      const isOwn = this.#matches.get(key)?.[0] === keyOf(pool);
      found[isOwn ? 'members' : 'taken'].push(this.#devices.get(key) as EdgeDevice);
    }
    return found;
  }

  /** Calls the listener for each device that a new, changed or deleted pool selects or selected. */
  onPoolChange(listener: (device: string) => void, signal?: AbortSignal): void {
    if (signal?.aborted) return;
    this.#listeners.add(listener);
    signal?.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  #onPool(pool: DevicePool | undefined, previous: DevicePool | undefined): void {
    const { namespace } = ((pool ?? previous) as DevicePool).metadata;
    if (previous) this.#byNamespace.delete(namespace, previous);
    if (pool) this.#byNamespace.add(namespace, pool);
    const criteriaOf = (each?: DevicePool): string => JSON.stringify([each?.spec.selector, each?.spec.gpu]);
    if (criteriaOf(pool) === criteriaOf(previous)) return;
    for (const device of this.#devices.values()) {
      if (device.metadata.namespace !== namespace) continue;
      const key = keyOf(device);
      const matched = this.#matches.has(key);
      this.#assign(key);
      if (matched || this.#matches.has(key)) for (const listener of this.#listeners) listener(key);
    }
  }

  #assign(key: string): void {
    const device = this.#devices.get(key);
    for (const pool of this.#matches.get(key) ?? []) this.#matching.delete(pool, key);
    this.#matches.delete(key);
    if (!device || !isOwnDevice(device)) return;
    const hasPlaced = ({ metadata }: DevicePool): number =>
      Number(metadata.name === device.status?.pool?.name);
    const matches = [...this.#byNamespace.get(device.metadata.namespace)]
      .filter(({ spec }) => matchesSelector(spec.selector, device.spec.node.labels))
      .sort((a, b) => hasPlaced(b) - hasPlaced(a) || byAge(a, b))
      .map(keyOf);
    for (const pool of matches) this.#matching.add(pool, key);
    if (matches.length > 0) this.#matches.set(key, matches);
  }
}
