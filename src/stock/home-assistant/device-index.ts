import { STOCK_LIMITS } from '../limits.ts';
import { addressOf } from './address.ts';
import type { DeviceInfo } from './device-info.ts';
import type { Device } from './device.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';

/** The thing of the entities that have neither a device nor a node id. */
const CATCH_ALL = 'entities';

/** Finds devices by their ids, and by the other identifiers and connections that their configs have given. */
export class DeviceIndex {
  readonly #byName = new Map<string, Device>();
  readonly #aliases = new Map<Device, string[]>();

  values(): Iterable<Device> {
    return this.#aliases.keys();
  }

  get(id: string): Device | undefined {
    return this.#byName.get(id);
  }

  /** Of the thing that a config belongs to. Connections count only without identifiers: a gateway lends its own. */
  idFor(key: string, { identifiers, connections }: DeviceInfo): string {
    const names = identifiers.length > 0 ? identifiers : connections;
    const name = names.find((each) => this.#byName.has(each)) ?? names[0] ?? addressOf(key).node ?? CATCH_ALL;
    return this.#byName.get(name)?.id ?? name;
  }

  add(device: Device, { identifiers, connections }: DeviceInfo): void {
    let aliases = this.#aliases.get(device) ?? [];
    this.#byName.set(device.id, device);
    for (const name of [...identifiers, ...connections]) {
      const fits =
        aliases.length < DISCOVERY_LIMITS.identifiersOfDevice && name.length <= STOCK_LIMITS.idLength;
      if (!fits || this.#byName.has(name)) continue;
      aliases = aliases.concat(name);
      this.#byName.set(name, device);
    }
    this.#aliases.set(device, aliases);
  }

  delete(device: Device): void {
    for (const name of [device.id, ...(this.#aliases.get(device) ?? [])])
      if (this.#byName.get(name) === device) this.#byName.delete(name);
    this.#aliases.delete(device);
  }
}
