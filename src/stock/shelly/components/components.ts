import { isObject } from '../../json-object.ts';
import { STOCK_LIMITS } from '../../limits.ts';
import type { ThingDescription, Value } from '../../thing.ts';
import { textAt, valueAt, type Json } from './json.ts';
import type { StoredComponent } from './record.ts';
import { Component } from './component.ts';
import { traitsOf } from './traits.ts';
import { isPlumbing } from './unknown.ts';

export const MAX_COMPONENTS = 256;
const KEY = /^([a-z]\w{0,31})(:\d{1,5})?$/;

export interface ComponentsListener {
  report(property: string, value: Value): void;
  setProblem(subject: string, problem?: string): void;
}

/** All the components of one device, with their latest values. */
export class Components {
  /** A field or a component has appeared since they were last stored. */
  hasGrown = false;
  readonly #byKey = new Map<string, Component>();
  readonly #listener: ComponentsListener;
  readonly #errors = new Map<string, string>();

  constructor(listener: ComponentsListener, stored: readonly StoredComponent[] = []) {
    this.#listener = listener;
    for (const { key, fields, traits } of stored) {
      const component = new Component(key);
      component.traits = traits;
      for (const [path, type] of fields) component.add(path, type);
      this.#byKey.set(key, component);
    }
  }

  get hasDynamic(): boolean {
    return [...this.#byKey.values()].some(({ traits }) => traits);
  }

  get stored(): StoredComponent[] {
    return [...this.#byKey.values()].map(({ key, properties, traits }) => ({
      key,
      fields: [...properties].map(([path, { field }]) => [path, field.type]),
      traits,
    }));
  }

  /** The component of a property or an operation. */
  of(id: string): Component | undefined {
    return this.#byKey.get(id.split('.', 1)[0] as string);
  }

  /** Takes the statuses of some components, by their keys. */
  mergeAll(statuses: Json, isWhole: boolean): void {
    for (const key in statuses) this.merge(key, statuses[key], isWhole);
    if (isWhole) this.markAbsent(({ key, traits }) => !traits && !Object.hasOwn(statuses, key));
  }

  /** Takes one entry of GetComponents. Returns its key. */
  mergeDynamic(entry: unknown): string {
    const key = textAt(entry, 'key') ?? '';
    const config = valueAt(entry, 'config');
    const component = this.merge(key, valueAt(entry, 'status') ?? {}, true);
    if (component && config) component.traits = traitsOf(config);
    return key;
  }

  merge(key: string, status: unknown, isWhole: boolean): Component | undefined {
    if (!isObject(status)) return undefined;
    const component = this.#byKey.get(key) ?? this.#add(key);
    if (!component) return undefined;
    component.isAbsent = false;
    if (component.learn(status)) this.hasGrown = true;
    component.merge(status, isWhole, this.#report);
    if (isWhole || status.errors !== undefined) this.#setErrors(key, status.errors);
    return component;
  }

  markAbsent(isAbsent: (component: Component) => boolean): void {
    for (const component of [...this.#byKey.values()].filter(isAbsent)) {
      component.isAbsent = true;
      component.merge({}, true, this.#report);
      this.#setErrors(component.key, undefined);
    }
  }

  /** Only for a new config or firmware: otherwise a field that comes and goes would keep changing the description. */
  dropAbsent(): void {
    for (const { key, isAbsent, properties } of this.#byKey.values()) {
      if (isAbsent) this.#byKey.delete(key);
      for (const [path, property] of properties) if (property.isAbsent) properties.delete(path);
    }
  }

  describe(): Pick<ThingDescription, 'properties' | 'operations'> {
    const all = [...this.#byKey.values()];
    // The device's own state comes after what it is there for.
    const ordered = [...all.filter(({ id }) => id >= 0), ...all.filter(({ id }) => Number.isNaN(id))];
    return {
      properties: ordered
        .flatMap(({ descriptions }) => descriptions)
        .slice(0, STOCK_LIMITS.propertiesOfThing),
      operations: ordered
        .flatMap(({ operations }) => operations.map(([id]) => id))
        .slice(0, STOCK_LIMITS.operationsOfThing),
    };
  }

  /** Says again all that it knows, as what came before the description was lost. */
  repeat(): void {
    let properties = 0;
    let operations = 0;
    for (const component of this.#byKey.values()) {
      for (const { id, value } of component.properties.values())
        if (value !== undefined) this.#report(id, value);
      properties += component.properties.size;
      operations += component.operations.length;
    }
    for (const [key, errors] of this.#errors) this.#listener.setProblem(key, errors);
    const { propertiesOfThing, operationsOfThing } = STOCK_LIMITS;
    const isCut =
      this.#byKey.size >= MAX_COMPONENTS || properties > propertiesOfThing || operations > operationsOfThing;
    const limits = `only ${MAX_COMPONENTS} show, with ${propertiesOfThing} properties and ${operationsOfThing} operations`;
    this.#listener.setProblem('its components', isCut ? limits : undefined);
  }

  readonly #report = (id: string, value: Value): void => this.#listener.report(id, value);

  #add(key: string): Component | undefined {
    const type = KEY.exec(key)?.[1];
    if (!type || isPlumbing(type) || this.#byKey.size >= MAX_COMPONENTS) return undefined;
    const component = new Component(key);
    this.#byKey.set(key, component);
    this.hasGrown = true;
    return component;
  }

  /** Such as `overpower`, which is why a relay will not stay on. */
  #setErrors(key: string, errors: unknown): void {
    const words = Array.isArray(errors) ? errors.filter((each) => typeof each === 'string') : [];
    const text = words.join(', ').slice(0, 200) || undefined;
    if (text === this.#errors.get(key)) return;
    this.#listener.setProblem(key);
    this.#errors.delete(key);
    if (!text) return;
    this.#errors.set(key, text);
    this.#listener.setProblem(key, text);
  }
}
