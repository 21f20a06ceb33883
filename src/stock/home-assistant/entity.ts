import { printable } from '../../protocol/text.ts';
import type { Value } from '../thing.ts';
import type { AvailabilityMode, AvailabilitySpec } from './availability.ts';
import type { Device } from './device.ts';
import type { EntitySpec } from './discovery.ts';
import type { Action, Siblings } from './config/facet.ts';
import { absenceOf, type Presence } from './presence.ts';
import { Property } from './property.ts';

const NONE: readonly never[] = [];

export class Entity implements Siblings {
  readonly device: Device;
  /** Of its config. */
  readonly key: string;
  readonly id: string;
  readonly platform: string;
  readonly properties: readonly Property[];
  readonly actions: readonly Action[];
  readonly restart: Action | undefined;
  readonly install: Action | undefined;
  presences: readonly Presence[] = NONE;
  /** It is unavailable while its device is not, so its values are shown as unknown. */
  isHidden = false;
  readonly #mode: AvailabilityMode;
  /** Until it starts. */
  #availability: AvailabilitySpec | undefined;

  constructor(device: Device, key: string, { id, platform, features, availability }: EntitySpec) {
    this.device = device;
    this.key = key;
    this.id = id;
    this.platform = platform;
    this.properties = features.facets?.map((facet) => new Property(this, facet)) ?? NONE;
    this.actions = features.actions ?? NONE;
    this.restart = features.restart;
    this.install = features.install;
    this.#mode = availability?.mode ?? 'latest';
    this.#availability = availability;
  }

  /** What its problems are shown under. */
  get subject(): string {
    return `${this.platform} ${this.id}`;
  }

  /** Why it is unavailable, if it is. */
  get absence(): string | undefined {
    const presence = absenceOf(this.presences, this.#mode);
    return presence && `${printable(presence.topic, 150)} says that it is offline`;
  }

  get readers(): Property[] {
    return this.properties.filter(({ facet }) => facet.state);
  }

  /** With no name, its main one. */
  property(name?: string): Property | undefined {
    return this.properties.find(({ facet }) => facet.name === name);
  }

  valueNamed(name: string): Value | undefined {
    return this.property(name)?.value;
  }

  start(): void {
    const { space } = this.device;
    this.presences = this.#availability?.presences.map((spec) => space.acquire(spec, this.device)) ?? NONE;
    this.#availability = undefined;
    for (const reader of this.readers) space.add(reader);
  }

  stop(): void {
    const { space } = this.device;
    for (const presence of this.presences) space.release(presence, this.device);
    for (const reader of this.readers) {
      space.delete(reader);
      reader.stop();
    }
  }
}
