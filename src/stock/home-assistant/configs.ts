import { requireWithin } from '../limits.ts';
import { messageOf } from '../errors.ts';
import { addressOf } from './address.ts';
import type { Cost } from './config/config.ts';
import { DeviceIndex } from './device-index.ts';
import { Device } from './device.ts';
import { type Discovery, discoveryOf, parseConfig } from './discovery.ts';
import { Entity } from './entity.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';
import { LEFT_OUT } from './platforms/table.ts';
import type { Space } from './space.ts';
import { configTextIn, parseStored, type StoredConfig, storedText } from './stored-config.ts';

type Usage = Cost & { entities: number };

/** A config that is in use. */
interface Entry extends Usage {
  readonly device: Device;
  /** Of its entities that are left out. */
  readonly subjects: readonly string[] | undefined;
}

const USAGE_NAMES: Record<keyof Usage, string> = {
  entities: 'entities',
  templateCharacters: 'characters in templates',
  wildcardTopics: 'topics with wildcards',
};
const USAGES = Object.keys(USAGE_NAMES) as (keyof Usage)[];

function entryOf(device: Device, { entities, problems, cost }: Discovery): Entry {
  const subjects = problems.length > 0 ? problems.map(([subject]) => subject) : undefined;
  return { device, subjects, entities: entities.length + problems.length, ...cost };
}

/** All the configs of a space: it makes devices of them, and keeps them in the memo. */
export class Configs {
  readonly devices = new DeviceIndex();
  readonly #space: Space;
  readonly #entries = new Map<string, Entry>();
  readonly #usage: Usage = { entities: 0, templateCharacters: 0, wildcardTopics: 0 };
  /** The keys of those that the next config of their device replaces. */
  #migrating: Set<string> | undefined;
  #order = 0;

  constructor(space: Space) {
    this.#space = space;
  }

  /** Describes what the memo has, each thing once. */
  load(): void {
    const byThing = new Map<string, [string, StoredConfig][]>();
    const stored = [...this.#space.context.memo.entries()]
      .map(([key, text]) => [key, parseStored(text)])
      .filter((each): each is [string, StoredConfig] => each[1] !== undefined)
      .sort(([, one], [, other]) => one.order - other.order);
    for (const each of stored) {
      const { thing, order } = each[1];
      if (!byThing.get(thing)?.push(each)) byThing.set(thing, [each]);
      this.#order = order;
    }
    for (const [thing, configs] of byThing) this.#attempt(thing, () => this.#loadDevice(thing, configs));
  }

  /** What is wrong with a config is shown as a problem, and leaves an earlier one of that key in use. */
  receive(key: string, payload: Buffer): void {
    if (LEFT_OUT.has(addressOf(key).component)) return;
    const { context } = this.#space;
    const text = payload.toString();
    const subject = `config ${key}`;
    const known = this.#entries.get(key);
    try {
      this.#migrating?.delete(key);
      if (text === '') this.#remove(key);
      else if (!known || configTextIn(context.memo.get(key) ?? '') !== text) this.#change(key, text);
      context.setProblem(known?.device.id, subject);
    } catch (error) {
      context.setProblem(known?.device.id, subject, messageOf(error));
    }
  }

  forget(thing: string): void {
    for (const [key, { device }] of this.#entries) if (device.id === thing) this.#remove(key);
  }

  #attempt<T>(subject: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      this.#space.context.setProblem(undefined, `config ${subject}`, messageOf(error));
      return undefined;
    }
  }

  #loadDevice(thing: string, configs: [string, StoredConfig][]): void {
    const device = new Device(this.#space, thing);
    const found = configs.flatMap(([key, { text }]) => {
      const discovery = this.#attempt(key, () => discoveryOf(key, parseConfig(text)));
      return discovery ? [{ key, discovery }] : [];
    });
    if (found.length === 0) return;
    device.replace(
      found.flatMap(({ key, discovery }) => discovery.entities.map((spec) => new Entity(device, key, spec))),
      Object.assign({}, ...found.map(({ discovery }) => discovery.device.facts)),
    );
    for (const { key, discovery } of found) this.#enter(key, device, discovery);
  }

  #change(key: string, text: string): void {
    requireWithin(key.length, DISCOVERY_LIMITS.topicLength, 'characters in a topic');
    const config = parseConfig(text);
    if (config.flag('migrate_discovery')) {
      // Its entities stay meanwhile, so that their Peripheral keeps its desired values.
      if (this.#entries.has(key)) (this.#migrating ??= new Set()).add(key);
      return;
    }
    const discovery = config.size > 0 ? discoveryOf(key, config) : undefined;
    if (discovery && discovery.entities.length + discovery.problems.length > 0)
      this.#put(key, text, discovery);
    else this.#remove(key);
  }

  #put(key: string, text: string, discovery: Discovery): void {
    const { memo } = this.#space.context;
    const id = this.devices.idFor(key, discovery.device);
    const known = this.devices.get(id);
    const device = known ?? new Device(this.#space, id);
    const migrated = [...(this.#migrating ?? [])].filter(
      (each) => this.#entries.get(each)?.device === device,
    );
    const replaced = new Set([key, ...migrated]);
    this.#requireRoom(entryOf(device, discovery), replaced);
    const entities = [
      ...device.entities.filter((each) => !replaced.has(each.key)),
      ...discovery.entities.map((spec) => new Entity(device, key, spec)),
    ];
    const store = (): void => memo.set(key, storedText({ thing: id, order: ++this.#order, text }));
    try {
      device.replace(entities, { ...device.facts, ...discovery.device.facts }, store);
    } catch (error) {
      if (!known) device.remove();
      throw error;
    }
    const former = this.#entries.get(key)?.device;
    for (const each of replaced) this.#leave(each);
    for (const each of migrated) memo.delete(each);
    this.#enter(key, device, discovery);
    if (former && former !== device) this.#withdraw(key, former);
  }

  #remove(key: string): void {
    const device = this.#entries.get(key)?.device;
    this.#space.context.memo.delete(key);
    this.#leave(key);
    if (device) this.#withdraw(key, device);
  }

  #withdraw(key: string, device: Device): void {
    const entities = device.entities.filter((each) => each.key !== key);
    if (entities.length > 0 || [...this.#entries.values()].some((each) => each.device === device))
      return device.replace(entities, device.facts);
    this.devices.delete(device);
    device.remove();
  }

  #requireRoom(entry: Entry, replaced: Set<string>): void {
    for (const usage of USAGES) {
      const freed = [...replaced].reduce((sum, key) => sum + (this.#entries.get(key)?.[usage] ?? 0), 0);
      requireWithin(this.#usage[usage] - freed + entry[usage], DISCOVERY_LIMITS[usage], USAGE_NAMES[usage]);
    }
  }

  #enter(key: string, device: Device, discovery: Discovery): void {
    const entry = entryOf(device, discovery);
    this.#entries.set(key, entry);
    this.devices.add(device, discovery.device);
    for (const usage of USAGES) this.#usage[usage] += entry[usage];
    for (const [subject, problem] of discovery.problems)
      this.#space.context.setProblem(device.id, subject, problem);
  }

  #leave(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#entries.delete(key);
    this.#migrating?.delete(key);
    for (const usage of USAGES) this.#usage[usage] -= entry[usage];
    for (const subject of entry.subjects ?? []) this.#space.context.setProblem(entry.device.id, subject);
  }
}
