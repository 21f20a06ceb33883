import { abridged } from '../../protocol/text.ts';
import { STOCK_LIMITS } from '../limits.ts';
import type { PropertyDescription } from '../thing.ts';
import { DATATYPES, TEMPLATE_TYPE, whyLeftOut } from './datatypes.ts';
import { describeMetric } from './describe.ts';
import { SPARKPLUG_LIMITS } from './limits.ts';
import { type Metric, Metrics, pathOf } from './metrics.ts';
import type { WireMetric } from './schema.ts';

export const BD_SEQ = 'bdSeq';
const CONTROL = /^(?:Node|Device) Control\//;
const NAMES_SHOWN = 3;

/** Sorts the metrics of an NBIRTH or a DBIRTH into properties, operations and what is left out. */
export class Birth {
  readonly metrics = new Metrics();
  readonly properties: PropertyDescription[] = [];
  readonly operations: string[] = [];
  /** Their names, by the reason. */
  readonly #leftOut = new Map<string, Set<string>>();
  #ignored = 0;

  constructor(metrics: WireMetric[]) {
    for (const wire of metrics) this.#define(wire, undefined);
  }

  /** One for each reason, by the metrics that it concerns. */
  get problems(): Map<string, string> {
    return new Map(
      [...this.#leftOut].map(([why, paths]) => {
        const names = [...paths].slice(0, NAMES_SHOWN).map((path) => abridged(path, 32));
        const more = paths.size > NAMES_SHOWN ? ` and ${paths.size - NAMES_SHOWN} more` : '';
        return [names.join(', ') + more, `left out, ${why}`];
      }),
    );
  }

  #define(wire: WireMetric, parent: Metric | undefined): void {
    const { name = '', alias, datatype = 0, template } = wire;
    // [payloads-template-definition-is-definition]
    if (template?.isDefinition) return;
    const path = pathOf(name, parent);
    const known = { name, path, datatype, alias, parent };
    if (name === '' || path.length > SPARKPLUG_LIMITS.nameLength) {
      this.metrics.isPartial = true;
      const why = name ? `for a name of over ${SPARKPLUG_LIMITS.nameLength} characters` : 'without a name';
      return this.#leaveOut(name ? path.slice(0, 64) : `alias ${alias ?? 'none'}`, why);
    }
    if (template) return this.#defineInstance({ ...known, role: 'instance' }, wire);
    // A birth may repeat a metric, with its history.
    if (this.metrics.get(path)) return;
    const type = DATATYPES.get(datatype);
    if (path === BD_SEQ) return this.#ignore(known);
    if (!type) return this.#ignore(known, whyLeftOut(datatype));
    this.#keep(known, describeMetric(path, type, wire));
  }

  /** An instance has all its members in a birth, so no definition is needed: [payloads-template-instance-members-birth] */
  #defineInstance(instance: Metric, { template }: WireMetric): void {
    const { metrics = [], ref = '' } = template ?? {};
    if (metrics.length === 0) return this.#ignore(instance, whyLeftOut(TEMPLATE_TYPE));
    if (ref && ref.length <= SPARKPLUG_LIMITS.nameLength) instance.templateRef = ref;
    for (const member of metrics) this.#define(member, instance);
  }

  #keep(metric: Omit<Metric, 'role'>, description: PropertyDescription): void {
    const { propertiesOfThing, operationsOfThing } = STOCK_LIMITS;
    const role = CONTROL.test(metric.path) ? 'operation' : 'property';
    if (role === 'operation' && this.operations.length >= operationsOfThing)
      return this.#ignore(metric, `over the limit of ${operationsOfThing} operations of one device`);
    if (role === 'property' && this.properties.length >= propertiesOfThing)
      return this.#ignore(metric, `over the limit of ${propertiesOfThing} properties of one device`);
    if (role === 'operation') this.operations.push(metric.path);
    else this.properties.push(description);
    this.metrics.add({ ...metric, role, description });
  }

  #ignore(metric: Omit<Metric, 'role'>, why?: string): void {
    if (why) this.#leaveOut(metric.path, why);
    if (this.#ignored++ < SPARKPLUG_LIMITS.ignoredMetrics) this.metrics.add({ ...metric, role: 'ignored' });
    else this.metrics.isPartial = true;
  }

  #leaveOut(path: string, why: string): void {
    this.#leftOut.set(why, (this.#leftOut.get(why) ?? new Set<string>()).add(path));
  }
}
