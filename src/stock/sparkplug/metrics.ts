import type { PropertyDescription } from '../thing.ts';
import type { WireMetric } from './schema.ts';

/** As its birth has defined it. */
export interface Metric {
  /** Within its template instance, if it is in one. */
  readonly name: string;
  /** With the names of the instances around it. */
  readonly path: string;
  readonly datatype: number;
  readonly role: 'property' | 'operation' | 'instance' | 'ignored';
  readonly parent: Metric | undefined;
  alias: bigint | undefined;
  /** Of a property or an operation. */
  description?: PropertyDescription;
  /** Of an instance. */
  templateRef?: string;
  /** Where the node puts this UInt32, and so where it will look for one. */
  field?: 'int' | 'long';
}

export const pathOf = (name: string, parent: Metric | undefined): string =>
  parent ? `${parent.path}/${name}` : name;

const aliasKey = (alias: bigint, parent: Metric | undefined): bigint | string =>
  parent ? `${parent.path}/${alias}` : alias;

/**
 * The metrics of one birth. Aliases should be unique across an edge node [payloads-alias-uniqueness], but are looked up
 * within one device or template instance, so that a node that counts anew in each is understood too.
 */
export class Metrics {
  /** The birth had more than are kept, so one that is not found may be no fault of the node's. */
  isPartial = false;
  readonly #byPath = new Map<string, Metric>();
  readonly #byAlias = new Map<bigint | string, Metric | 'ambiguous'>();

  get(path: string): Metric | undefined {
    return this.#byPath.get(path);
  }

  values(): Iterable<Metric> {
    return this.#byPath.values();
  }

  /** [payloads-name-requirement] */
  find({ name, alias }: WireMetric, parent: Metric | undefined): Metric | undefined {
    if (name) return this.#byPath.get(pathOf(name, parent));
    const metric = alias === undefined ? undefined : this.#byAlias.get(aliasKey(alias, parent));
    return metric === 'ambiguous' ? undefined : metric;
  }

  /** With the instances around it. Safe to repeat. */
  add(metric: Metric): void {
    if (this.#byPath.has(metric.path)) return;
    if (metric.parent) this.add(metric.parent);
    this.#byPath.set(metric.path, metric);
    if (metric.alias === undefined) return;
    const key = aliasKey(metric.alias, metric.parent);
    const other = this.#byAlias.get(key);
    this.#byAlias.set(key, other ? 'ambiguous' : metric);
    // A command with such an alias might set the other metric.
    if (other) metric.alias = undefined;
    if (typeof other === 'object') other.alias = undefined;
  }
}
