import { numberIn, type Reading } from '../../../../src/protocol/readings.ts';
import type { KnownThing } from '../../../../src/stock/known-thing.ts';
import { quoted } from '../driver-kit/params.ts';
import { METRIC_TYPES, metricText } from '../metric-text.ts';
import type { SiteContext, Spec } from './site-worker.ts';

type Metric = Spec['metrics'][number];

/** A metric's name cannot have the dashes that a property's has. */
const propertyOf = ({ name, peripheralParams }: Metric): string => peripheralParams.property ?? name;

/** A thing's metrics, each of which is one of its properties. */
export class ThingMetrics {
  readonly #publish: SiteContext['publish'];
  readonly #onProblem: () => void;
  readonly #published = new WeakMap<Metric, number>();
  readonly #failures = new WeakMap<Metric, string>();

  constructor(publish: SiteContext['publish'], onProblem: () => void) {
    this.#publish = publish;
    this.#onProblem = onProblem;
  }

  readingsOf({ name: peripheral, metrics }: Spec, thing: KnownThing): Reading[] {
    return metrics.map((metric) => ({
      peripheral,
      name: metric.name,
      type: METRIC_TYPES[metric.valueType] ?? METRIC_TYPES[0],
      value: thing.properties.get(propertyOf(metric))?.reading?.text ?? '',
    }));
  }

  problemsOf({ metrics }: Spec, thing: KnownThing): string[] {
    return metrics.flatMap((metric) => {
      const property = propertyOf(metric);
      const problem = thing.properties.has(property)
        ? this.#failures.get(metric)
        : `there is no property ${quoted(property)}; name one in the param "property"`;
      return problem ? `${metric.name}: ${problem}` : [];
    });
  }

  /** Passes each new number on to its reporter. A stored copy is of no known time. */
  publish({ name: peripheral, metrics }: Spec, thing: KnownThing): void {
    for (const metric of metrics) {
      const { name, reporterName, reporterParams } = metric;
      const reading = reporterName ? thing.properties.get(propertyOf(metric))?.reading : undefined;
      const value = numberIn(reading?.text);
      if (!reading?.at || value === undefined || this.#published.get(metric) === reading.at) continue;
      this.#published.set(metric, reading.at);
      this.#publish(reporterName, reporterParams, metricText(peripheral, name, value)).then(
        () => this.#failures.delete(metric) && this.#onProblem(),
        ({ message }: Error) => {
          this.#failures.set(metric, message);
          this.#onProblem();
        },
      );
    }
  }
}
