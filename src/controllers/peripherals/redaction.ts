import { printable } from '../../protocol/text.ts';
import type { PeripheralReport } from '../../session/peripherals.ts';

const MARK = '[secret]';
/** A long value may have been cut on its way, so any piece of this length counts as it. */
const PIECE_LENGTH = 12;
/** A shorter value turns up in readings by chance. Hiding those would spoil them, and give it away. */
const MIN_LENGTH_IN_READINGS = 4;

function piecesOf(secret: string): string[] {
  const forms = new Set([printable(secret, Infinity), JSON.stringify(secret).slice(1, -1)]);
  return [...forms].flatMap((form) =>
    form.length <= PIECE_LENGTH
      ? form || []
      : Array.from({ length: form.length - PIECE_LENGTH + 1 }, (_, at) => form.slice(at, at + PIECE_LENGTH)),
  );
}

function redact(text: string, pieces: string[]): string {
  const hidden = new Set<number>();
  for (const piece of pieces)
    for (let at = text.indexOf(piece); at >= 0; at = text.indexOf(piece, at + 1))
      for (let offset = 0; offset < piece.length; offset++) hidden.add(at + offset);
  if (hidden.size === 0) return text;
  const markAt = (at: number): string => (hidden.has(at - 1) ? '' : MARK);
  return text
    .split('')
    .map((unit, at) => (hidden.has(at) ? markAt(at) : unit))
    .join('');
}

const inReadings = (pieces: string[]): string[] =>
  pieces.filter(({ length }) => length >= MIN_LENGTH_IN_READINGS);
const isPlain = (value: string): boolean => /^(-?[\d.]+|true|false)?$/.test(value);

/** A driver may quote a param in an error, and a peripheral may echo one. */
export function redacted(report: PeripheralReport, secrets: string[]): PeripheralReport {
  const pieces = secrets.flatMap(piecesOf);
  return {
    ...report,
    message: redact(report.message, pieces),
    values: report.values.map((each) => ({ ...each, value: redact(each.value, inReadings(pieces)) })),
  };
}

/** For a report about params whose values are not known here, and so cannot be looked for. */
export function withoutText(report: PeripheralReport): PeripheralReport {
  return {
    ...report,
    message: '',
    values: report.values.filter(({ value }) => isPlain(value)),
  };
}

/** An operation's error. `secrets` is undefined if they are not known here. */
export function redactedMessage(message: string, secrets: string[] | undefined): string {
  return secrets ? redact(message, secrets.flatMap(piecesOf)) : MARK;
}

/** An operation's result, likewise. It need not be text, so it is searched byte by byte. */
export function redactedResult(result: Uint8Array, secrets: string[] | undefined): Uint8Array {
  const bytesOf = (data: string | Uint8Array): string => Buffer.from(data).toString('latin1');
  const text = bytesOf(result);
  if (!secrets) return isPlain(text.trimEnd()) ? result : Buffer.from(MARK);
  return Buffer.from(redact(text, inReadings(secrets.flatMap(piecesOf)).map(bytesOf)), 'latin1');
}
