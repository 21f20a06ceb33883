import { valueProblem } from '../protocol/readings.ts';
import { printable } from '../protocol/text.ts';
import type { StockDialectName } from '../resources/stock-dialects.ts';
import { byName } from './names.ts';
import { Problems } from './problems.ts';
import type { PropertyDescription, ThingDescription, Value } from './thing.ts';
import { isStoredForm, textOf } from './values.ts';

export interface Reading {
  /** Undefined while the device says that it has none. */
  text: string | undefined;
  /** The host's count of messages when it came; 0 if it is from a stored copy. */
  at: number;
}

export interface KnownProperty {
  readonly name: string;
  readonly description: PropertyDescription;
  /** Undefined until the device has reported it. */
  reading?: Reading;
}

/** A desired value that the device has rounded is shown as it was written, or it would never count as applied. */
export function shownValue(
  { reading, description }: KnownProperty,
  desired: string | undefined,
): string | undefined {
  const text = reading?.text;
  return desired !== undefined && isStoredForm(desired, text, description)
    ? textOf(desired, description)
    : text;
}

/** In place: a new object for each value would live just long enough to be costly to collect. */
function takeReading(
  property: KnownProperty,
  text: string | undefined,
  at: number,
): 'value' | 'state' | undefined {
  const { reading } = property;
  if (!reading) {
    property.reading = { text, at };
    return 'state';
  }
  reading.at = at;
  if (reading.text === text) return undefined;
  reading.text = text;
  return 'value';
}

/** A thing as its host knows it now. */
export class KnownThing {
  readonly dialect: StockDialectName;
  /** The device's own id for it, unchecked. */
  readonly id: string;
  readonly problems = new Problems();
  description: ThingDescription = { properties: [] };
  /** By name, in the order of the description. */
  properties = new Map<string, KnownProperty>();
  /** Their ids, by name. */
  operations = new Map<string, string>();
  /** Why it is not available. */
  absence: string | undefined;
  isRemoved = false;
  /** How often it has announced a new connection on a site's broker. */
  reconnects = 0;
  /** When it last reported a value itself, by `performance.now()`. */
  heardAt = -Infinity;
  #byId = new Map<string, KnownProperty>();

  constructor(dialect: StockDialectName, id: string) {
    this.dialect = dialect;
    this.id = id;
  }

  /** Such as "Hall lamp (IKEA LED1545G12)". */
  get title(): string {
    const { name } = this.description;
    const { product } = this;
    return printable(name && product && name !== product ? `${name} (${product})` : name || product, 200);
  }

  get product(): string {
    const { manufacturer = '', model = '' } = this.description;
    return printable(model.startsWith(manufacturer) ? model : `${manufacturer} ${model}`, 128);
  }

  /** As its Peripheral lists them. */
  get listedProperties(): { name: string; unit: string | undefined }[] {
    return [...this.properties.values()].map(({ name, description }) => ({
      name,
      unit: printable(description.unit ?? '', 32) || undefined,
    }));
  }

  describe(description: ThingDescription): void {
    const distinct = new Map(description.properties.map((each) => [each.id, each]));
    const properties = [...this.#named(distinct.values(), ({ id }) => id)].map(([name, each]) => ({
      name,
      description: each,
      reading: this.#byId.get(each.id)?.reading,
    }));
    this.description = description;
    this.properties = new Map(properties.map((each) => [each.name, each]));
    this.#byId = new Map(properties.map((each) => [each.description.id, each]));
    this.operations = this.#named(new Set(description.operations), (id) => id);
  }

  /** What it has said so far is no better than a stored copy. */
  reconnected(): void {
    this.reconnects++;
    for (const { reading } of this.properties.values()) if (reading) reading.at = 0;
  }

  /** Returns what has changed, if anything has. */
  report(id: string, value: Value, at: number): 'value' | 'state' | undefined {
    const property = this.#byId.get(id);
    if (!property) return undefined;
    if (at > 0) this.heardAt = performance.now();
    const raw = textOf(value, property.description);
    const problem = raw === undefined ? undefined : valueProblem(raw);
    const hasOtherProblems = this.problems.set(property.name, problem);
    const text = typeof value === 'string' && raw && !problem ? printable(raw, raw.length) : raw;
    const change = problem ? undefined : takeReading(property, text, at);
    return hasOtherProblems ? 'state' : change;
  }

  /** An operator's ids are names already. */
  #named<T>(items: Iterable<T>, idOf: (item: T) => string): Map<string, T> {
    return this.dialect === 'plain'
      ? new Map([...items].map((item) => [idOf(item), item]))
      : byName(items, idOf);
  }
}
