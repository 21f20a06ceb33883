import * as z from 'zod';
import { TRAITS } from './traits.ts';
import { parseObject } from './json.ts';

const COMPONENT = z.object({
  key: z.string(),
  fields: z.array(z.tuple([z.string(), z.enum(['number', 'boolean', 'text'])])),
  traits: TRAITS.optional(),
});
export type StoredComponent = z.infer<typeof COMPONENT>;

/** A device's memo, under its id. It is a stored format. */
const RECORD = z.object({
  version: z.literal(1),
  prefix: z.string(),
  name: z.string().optional(),
  model: z.string().optional(),
  firmware: z.string().optional(),
  /** The revision of the config that the dynamic components were read at. */
  cfgRev: z.number().optional(),
  wakeSeconds: z.number().optional(),
  /** The update that a sleeping device was offered. When that changes, it may have taken it. */
  offered: z.string().optional(),
  components: z.array(COMPONENT),
});
export type DeviceRecord = z.infer<typeof RECORD>;

/** What a record says of the device as a whole. */
export type Facts = Omit<DeviceRecord, 'version' | 'prefix' | 'components'>;

/** Undefined for what this release cannot read. The device is then asked again. */
export function parseRecord(text: string): DeviceRecord | undefined {
  return RECORD.safeParse(parseObject(text)).data;
}
