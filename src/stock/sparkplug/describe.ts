// What a birth says of itself and of its metrics, in the host's terms.
import type { PropertyDescription, ThingDescription } from '../thing.ts';
import type { Datatype } from './datatypes.ts';
import { SPARKPLUG_LIMITS } from './limits.ts';
import { numberOf } from './scalars.ts';
import type { WireMetric, WireValue } from './schema.ts';

/** What follows `Properties/`, best first. The specification's examples are among them, and it fixes none. */
const PRODUCT = {
  manufacturer: ['hardware make', 'manufacturer', 'vendor'],
  model: ['hardware model', 'model'],
  version: ['fw', 'fw version', 'firmware version', 'firmware', 'software version', 'version', 'os version'],
};

function labelOf(wire: WireValue | undefined): string | undefined {
  const text = wire?.isNull ? undefined : wire?.string;
  return text && text.length <= SPARKPLUG_LIMITS.labelLength ? text : undefined;
}

function typeOf(type: Datatype): Pick<PropertyDescription, 'type' | 'storedAs'> {
  if (type.kind === 'float') return { type: 'number', storedAs: `float${type.bits}` };
  if (type.kind === 'time') return { type: 'text', storedAs: 'time' };
  if (type.kind === 'integer') return { type: 'number' };
  return { type: type.kind === 'boolean' ? 'boolean' : 'text' };
}

/** The keys are Ignition's, which most nodes follow. Any metric may be written unless it says otherwise. */
export function describeMetric(id: string, type: Datatype, { properties }: WireMetric): PropertyDescription {
  const min = numberOf(properties?.get('englow'));
  const max = numberOf(properties?.get('enghigh'));
  // Two zeros are a range that nobody has filled in.
  const hasRange = (min ?? -Infinity) < (max ?? Infinity);
  return {
    id,
    ...typeOf(type),
    unit: labelOf(properties?.get('engunit')),
    isWritable: type.kind !== 'array' && properties?.get('readonly')?.boolean !== true,
    ...(hasRange && { min, max }),
  };
}

export function describeProduct(metrics: WireMetric[]): Pick<ThingDescription, keyof typeof PRODUCT> {
  const labels = new Map<string, string | undefined>();
  for (const metric of metrics)
    if (metric.name?.startsWith('Properties/') && !metric.isHistorical)
      labels.set(metric.name.slice('Properties/'.length).toLowerCase(), labelOf(metric));
  const first = (names: string[]): string | undefined => names.map((name) => labels.get(name)).find(Boolean);
  return {
    manufacturer: first(PRODUCT.manufacturer),
    model: first(PRODUCT.model),
    version: first(PRODUCT.version),
  };
}
