import { isObject } from '../json-object.ts';

/** A JSON object from a device. */
export type Json = Record<string, unknown>;

/** Tasmota's largest, `Status0`, has about 4 KB. */
const MAX_BYTES = 32 * 1024;
const OPENING_BRACE = 0x7b;

export const objectOf = (value: unknown): Json => (isObject(value) ? value : {});

/** No setting of Tasmota's is longer. */
export const textOf = (value: unknown): string | undefined =>
  typeof value === 'string' ? value.slice(0, 150) : undefined;

/** Undefined for a payload that is not meant as an object. Throws for one that is broken. */
export function jsonIn(payload: Buffer): Json | undefined {
  if (payload[0] !== OPENING_BRACE) return undefined;
  if (payload.length > MAX_BYTES) throw new Error(`the message is over the limit of ${MAX_BYTES} bytes`);
  const text = payload.toString();
  try {
    return JSON.parse(text) as Json;
  } catch {
    return mended(text);
  }
}

/** Older releases print a failed reading as C does. */
function mended(text: string): Json {
  try {
    return JSON.parse(text.replace(/(?<=[:,[]) ?-?(nan|inf)(?=[,\]}])/gi, 'null')) as Json;
  } catch {
    throw new Error('the message is not valid JSON');
  }
}
