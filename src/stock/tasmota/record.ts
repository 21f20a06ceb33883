import * as z from 'zod';
import { FACTS } from './facts.ts';

/** A device's memo, under its thing's id. It is a stored format. */
const RECORD = z.object({
  version: z.literal(1),
  topics: z.object({ cmnd: z.string(), stat: z.string(), tele: z.string() }),
  facts: FACTS,
  properties: z.array(
    z.object({
      id: z.string(),
      type: z.enum(['number', 'boolean', 'text']),
      unit: z.string().optional(),
      isWritable: z.boolean().optional(),
      min: z.number().optional(),
      max: z.number().optional(),
    }),
  ),
});

export type PlugRecord = z.infer<typeof RECORD>;

/** Its keys are in the schema's order, so that the same record is the same text. */
export const recordText = (record: PlugRecord): string => JSON.stringify(RECORD.parse(record));

/** Undefined for one that cannot be read. The device is then asked again. */
export function recordIn(text: string): PlugRecord | undefined {
  try {
    return RECORD.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
