import { MAX_VALUE_LENGTH } from '../../protocol/readings.ts';
import type { IntegerType, ScalarType } from './datatypes.ts';
import { shortestFloat, timeText } from './scalars.ts';

/** Each takes a character and a comma. */
const MAX_ELEMENTS = MAX_VALUE_LENGTH / 2;
const TOO_LONG = `the array is over the limit of ${MAX_VALUE_LENGTH} characters`;
const MALFORMED = 'the array is cut short';

function times(count: number, element: (at: number) => string): string[] {
  if (count > MAX_ELEMENTS) throw new Error(TOO_LONG);
  if (!Number.isInteger(count)) throw new Error(MALFORMED);
  return Array.from({ length: count }, (_, at) => element(at));
}

function integerAt(bytes: Buffer, at: number, { bits, isSigned }: IntegerType): number | bigint {
  const size = bits / 8;
  if (size === 8) return isSigned ? bytes.readBigInt64LE(at * 8) : bytes.readBigUInt64LE(at * 8);
  return isSigned ? bytes.readIntLE(at * size, size) : bytes.readUIntLE(at * size, size);
}

/** A count, and then the bits from the highest down. */
function booleans(bytes: Buffer): string[] {
  if (bytes.length < 4 || bytes.readUInt32LE() > (bytes.length - 4) * 8) throw new Error(MALFORMED);
  const isSet = (at: number): boolean => (bytes.readUInt8(4 + (at >> 3)) & (0x80 >> (at & 7))) !== 0;
  return times(bytes.readUInt32LE(), (at) => String(isSet(at)));
}

function strings(bytes: Buffer): string[] {
  if (bytes.length > MAX_VALUE_LENGTH * 3) throw new Error(TOO_LONG);
  const texts = String(bytes).split('\0');
  if (texts.at(-1) === '') texts.pop();
  return texts.map((text) => JSON.stringify(text));
}

function elementsOf(bytes: Buffer, type: ScalarType): string[] {
  switch (type.kind) {
    case 'integer':
      return times((bytes.length * 8) / type.bits, (at) => String(integerAt(bytes, at, type)));
    case 'float':
      // Little endian, as the specification's text says, though its two examples are not.
      return times((bytes.length * 8) / type.bits, (at) =>
        JSON.stringify(
          type.bits === 32 ? shortestFloat(bytes.readFloatLE(at * 4)) : bytes.readDoubleLE(at * 8),
        ),
      );
    case 'time':
      return times(bytes.length / 8, (at) => JSON.stringify(timeText(bytes.readBigInt64LE(at * 8))));
    case 'boolean':
      return booleans(bytes);
    case 'string':
      return strings(bytes);
  }
}

/** As JSON. Throws if it is malformed, or too long for a value. */
export function arrayText({ buffer, byteOffset, length }: Uint8Array, element: ScalarType): string {
  const text = `[${elementsOf(Buffer.from(buffer, byteOffset, length), element).join(',')}]`;
  if (text.length > MAX_VALUE_LENGTH) throw new Error(TOO_LONG);
  return text;
}
