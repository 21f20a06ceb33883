// The memo of an edge node or a device, under its thing's id. It is a stored format.
import * as z from 'zod';

const label = z.string().optional();

const schema = z.object({
  version: z.literal(1),
  address: z.object({ group: z.string(), node: z.string(), device: label }),
  /** Other aliases hold only as long as their birth. This one is needed to ask for the next. */
  rebirthAlias: z.string().regex(/^\d+$/).optional(),
  description: z.object({
    name: label,
    manufacturer: label,
    model: label,
    version: label,
    isBridged: z.boolean().optional(),
    properties: z.array(
      z.object({
        id: z.string(),
        type: z.enum(['number', 'boolean', 'text']),
        storedAs: z.enum(['float32', 'float64', 'time']).optional(),
        unit: label,
        isWritable: z.boolean().optional(),
        min: z.number().optional(),
        max: z.number().optional(),
      }),
    ),
    operations: z.array(z.string()),
  }),
});

export type Stored = z.infer<typeof schema>;

/** Undefined for what another release has written. The next birth replaces it. */
export function parseStored(text: string): Stored | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
