import { decodeText } from '../../formats/decode-text.ts';
import { isDecimal } from '../../formats/decimal.ts';
import { printableAbridged } from '../../protocol/text.ts';

const MAX_LENGTH = 240;
const HIDDEN = '...';
const SECRET_NAME = /pass|pwd|secret|token|key|auth|cred|pin\b|code/i;
/** Such as ON or ready. */
const STATE_WORD = /^[a-z_]{0,12}$/i;

function shown(name: string, value: unknown): unknown {
  if (SECRET_NAME.test(name)) return HIDDEN;
  return typeof value !== 'string' || STATE_WORD.test(value) || isDecimal(value) ? value : HIDDEN;
}

/**
 * Enough of a payload to write a path from: its JSON's keys, its numbers and its short words. Other text is left out,
 * as whoever may read an EdgeDevice sees this.
 */
export function sampleOf(topic: string, payload: Uint8Array): string {
  const text = decodeText(payload).trim();
  let sample: string;
  try {
    const isJson = /^[{[]/.test(text) && !SECRET_NAME.test(topic);
    sample = isJson ? JSON.stringify(JSON.parse(text), shown) : String(shown(topic, text));
  } catch {
    sample = HIDDEN;
  }
  return printableAbridged(sample, MAX_LENGTH);
}
