import type { PropertyDescription, Value } from '../../thing.ts';
import { valueAt, type Json } from './json.ts';
import type { Field, Kind, Request } from './field.ts';
import { KINDS } from './kinds.ts';
import type { Traits } from './traits.ts';
import { plainPathsIn, unknownField } from './unknown.ts';

/** The three phases of a meter have 22. */
const MAX_FIELDS = 32;

export interface Property {
  /** Such as `switch:0.aenergy.total`. */
  readonly id: string;
  readonly steps: readonly string[];
  readonly field: Field;
  /** Undefined until it is reported in this session. */
  value?: Value;
  /** The last whole status lacked it. */
  isAbsent?: boolean;
}

function typeOf(value: unknown): Field['type'] | undefined {
  const type = typeof value;
  return type === 'string' ? 'text' : type === 'number' || type === 'boolean' ? type : undefined;
}

function read(field: Field | undefined, raw: unknown): unknown {
  return field?.read && raw !== null && raw !== undefined ? field.read(raw) : raw;
}

/** One part of a device, such as `switch:0`, with the fields that it has shown a value for. */
export class Component {
  readonly key: string;
  readonly id: number;
  readonly kind: Kind | undefined;
  /** By their paths. */
  readonly properties = new Map<string, Property>();
  /** Only a dynamic one has them. Such a component is listed by GetComponents, and not by GetStatus. */
  traits: Traits | undefined;
  /** The last list of components lacked it. */
  isAbsent = false;
  /** How many times its status has come. */
  updates = 0;

  constructor(key: string) {
    const [type = '', id] = key.split(':');
    this.key = key;
    this.id = Number(id);
    this.kind = KINDS.get(type);
  }

  get descriptions(): PropertyDescription[] {
    const { isReadOnly, ...traits } = this.traits ?? {};
    return [...this.properties].map(([path, { id, field }]) => {
      const { unit = field.unit, min = field.min, max = field.max, options } = path === 'value' ? traits : {};
      return { id, type: field.type, unit, min, max, options, isWritable: !!field.write && !isReadOnly };
    });
  }

  get operations(): [id: string, Request][] {
    return [...(this.kind?.operations ?? [])].map(([name, request]) => [
      `${this.key}.${name}`,
      request(this.id),
    ]);
  }

  /** Returns whether it was added. */
  add(path: string, type: Field['type']): boolean {
    const field = this.kind ? this.kind.fields.get(path) : unknownField(path, type);
    if (!field || (field.type !== type && !field.isAnyType) || this.properties.size >= MAX_FIELDS)
      return false;
    this.properties.set(path, {
      id: `${this.key}.${path}`,
      steps: path.split('.'),
      field: { ...field, type },
    });
    return true;
  }

  /** Adds the fields that have a value for the first time. Returns whether there were any. */
  learn(status: Json): boolean {
    const { size } = this.properties;
    for (const path of this.kind?.fields.keys() ?? plainPathsIn(status)) {
      if (this.properties.has(path)) continue;
      const raw = path.includes('.') ? valueAt(status, ...path.split('.')) : status[path];
      const type = typeOf(read(this.kind?.fields.get(path), raw));
      if (type) this.add(path, type);
    }
    return this.properties.size > size;
  }

  /** A notification has only what has changed. What a whole status lacks is unknown. */
  merge(status: Json, isWhole: boolean, report: (id: string, value: Value) => void): void {
    this.updates++;
    for (const property of this.properties.values()) {
      const value = read(property.field, valueAt(status, ...property.steps));
      if (value === undefined && !isWhole) continue;
      property.isAbsent = value === undefined;
      property.value = typeOf(value) === property.field.type ? (value as Value) : null;
      report(property.id, property.value);
    }
  }
}
