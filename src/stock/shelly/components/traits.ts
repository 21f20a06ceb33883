import * as z from 'zod';
import { numberAt, textAt, valueAt } from './json.ts';

/** By the object ids of the BTHome format. */
const BTHOME_UNITS = new Map(
  Object.entries({
    '%': [0x01, 0x03, 0x14, 0x2e, 0x2f],
    '°C': [0x02, 0x08, 0x45],
    hPa: [0x04],
    lx: [0x05],
    kg: [0x06],
    kWh: [0x0a],
    W: [0x0b],
    V: [0x0c, 0x4a],
    'µg/m³': [0x0d, 0x0e, 0x13],
    ppm: [0x12],
    '°': [0x3f, 0x5e],
    mm: [0x40, 0x5f],
    m: [0x41],
    A: [0x43],
    'm/s': [0x44],
  }).flatMap(([unit, ids]) => ids.map((id) => [id, unit])),
);

const OPTIONS = z.array(z.string().max(128)).max(64);

/** All that is kept of a dynamic component's config, which may also hold a sensor's encryption key. */
export const TRAITS = z.object({
  unit: z.string().optional(),
  min: z.number().optional(),
  max: z.number().optional(),
  options: OPTIONS.optional(),
  isReadOnly: z.literal(true).optional(),
});
export type Traits = z.infer<typeof TRAITS>;

export function traitsOf(config: unknown): Traits {
  return {
    unit: textAt(config, 'meta', 'ui', 'unit') ?? BTHOME_UNITS.get(numberAt(config, 'obj_id') ?? -1),
    min: numberAt(config, 'min'),
    max: numberAt(config, 'max'),
    options: OPTIONS.safeParse(valueAt(config, 'options')).data,
    isReadOnly: /[w*]/.test(textAt(config, 'access') ?? '*') ? undefined : true,
  };
}
