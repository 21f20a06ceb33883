// The values in a birth or in data.
import type { Value } from '../thing.ts';
import { arrayText } from './arrays.ts';
import { DATATYPES, type Datatype, UINT32 } from './datatypes.ts';
import type { Metric, Metrics } from './metrics.ts';
import { numberOf, scalarOf } from './scalars.ts';
import type { WireMetric } from './schema.ts';

export interface Readings {
  /** The last of each property, which is the latest: [operational-behavior-data-publish-nbirth-order] */
  values: Map<Metric, Value | Error>;
  /** It has a metric that the birth had not. */
  hasUnknown: boolean;
}

/**
 * 192 is good, 0 bad and 500 stale: [payloads-propertyset-quality-value-value]. The codes are OPC's, whose other good
 * ones go up to 255.
 */
function isUnusable({ isNull, properties }: WireMetric): boolean {
  const quality = numberOf(properties?.get('quality')) ?? 192;
  return isNull === true || quality < 192 || quality > 255;
}

const hasValue = ({ int, long, float, double, boolean, string, bytes }: WireMetric): boolean =>
  (int ?? long ?? float ?? double ?? boolean ?? string ?? bytes) !== undefined;

const isNumber = (type: Datatype | undefined): boolean => type?.kind === 'integer' || type?.kind === 'float';

function valueOf(wire: WireMetric, metric: Metric): Value | Error {
  // Data should have no datatype [payloads-metric-datatype-not-req]. A number that has one is believed.
  const born = DATATYPES.get(metric.datatype) as Datatype;
  const given = DATATYPES.get(wire.datatype);
  const type = given && isNumber(given) && isNumber(born) ? given : born;
  try {
    const value =
      type.kind === 'array' ? wire.bytes && arrayText(wire.bytes, type.element) : scalarOf(wire, type);
    return value === undefined ? new Error(`its value is no ${type.name}`) : value;
  } catch (error) {
    return error as Error;
  }
}

function isWithin({ parent }: Metric, instances: Set<string>): boolean {
  return parent !== undefined && (instances.has(parent.path) || isWithin(parent, instances));
}

export function readingsOf(wires: WireMetric[], metrics: Metrics): Readings {
  const readings: Readings = { values: new Map(), hasUnknown: false };
  const unusable = new Set<string>();
  const readProperty = (wire: WireMetric, metric: Metric): void => {
    if (metric.datatype === UINT32 && hasValue(wire)) metric.field = wire.long === undefined ? 'int' : 'long';
    if (isUnusable(wire)) readings.values.set(metric, null);
    // Without a value it only changes the metric's properties.
    else if (hasValue(wire)) readings.values.set(metric, valueOf(wire, metric));
  };
  const read = (wire: WireMetric, parent?: Metric): void => {
    // History is not the present, and may be of metrics that are gone.
    if (wire.isHistorical || wire.template?.isDefinition) return;
    const metric = metrics.find(wire, parent);
    if (!metric) readings.hasUnknown ||= !metrics.isPartial;
    else if (metric.role === 'property') readProperty(wire, metric);
    else if (metric.role !== 'instance') return;
    else if (isUnusable(wire)) unusable.add(metric.path);
    else {
      unusable.delete(metric.path);
      // Perhaps only some: [payloads-template-instance-members-data]
      for (const member of wire.template?.metrics ?? []) read(member, metric);
    }
  };
  for (const wire of wires) read(wire);
  if (unusable.size > 0)
    for (const metric of metrics.values())
      if (metric.role === 'property' && isWithin(metric, unusable)) readings.values.set(metric, null);
  return readings;
}
