// Turns the bytes of registers into a value, and back.
import { BadRequest, type Params } from '../driver-kit/driver.ts';
import { booleanOf, choice, integer, quoted } from '../driver-kit/params.ts';
import { type Scaling, SCALING_PARAMS, scalingFrom } from '../driver-kit/scaling.ts';
import type { Codec } from './codec.ts';
import { textCodec } from './text.ts';

export const REGISTER_PARAMS = [
  'type',
  'bit',
  'count',
  'padding',
  'byteOrder',
  'wordOrder',
  ...SCALING_PARAMS,
];
const TYPES = [
  'uint16',
  'int16',
  'uint32',
  'int32',
  'uint64',
  'int64',
  'float32',
  'float64',
  'bool',
  'string',
] as const;
/** The params that only one type takes. */
const TYPE_OF_PARAM = { bit: 'bool', count: 'string', padding: 'string' };

const BOOL: Codec = {
  count: 1,
  decode: (bytes) => String(bytes.some(Boolean)),
  encode: (value) => Buffer.of(0, Number(booleanOf(value))),
};

export function codecFrom(params: Params): Codec {
  const type = choice(params, 'type', TYPES);
  for (const [name, needed] of Object.entries(TYPE_OF_PARAM))
    if (name in params && type !== needed) throw new BadRequest(`param ${name} needs type ${needed}`);
  const codec = bigEndianCodec(type, params);
  const swapBytes = choice(params, 'byteOrder', ['big', 'little']) === 'little';
  const swapWords = choice(params, 'wordOrder', ['big', 'little']) === 'little';
  if (swapWords && type === 'string') throw new BadRequest('a string has a byteOrder, and no wordOrder');

  /** Its own inverse. */
  function reorder(bytes: Buffer): Buffer {
    const copy = Buffer.from(bytes);
    if (swapWords) copy.reverse().swap16();
    return swapBytes ? copy.swap16() : copy;
  }
  return {
    count: codec.count,
    mask: 'bit' in params ? reorder(codec.encode('true')).readUInt16BE() : undefined,
    decode: (bytes) => codec.decode(reorder(bytes)),
    encode: (value) => reorder(codec.encode(value)),
  };
}

function bigEndianCodec(type: (typeof TYPES)[number], params: Params): Codec {
  const scaling = scalingFrom(params);
  if (type !== 'bool' && type !== 'string')
    return (type.startsWith('float') ? floatCodec : integerCodec)(type, scaling);
  if (!scaling.isPlain) throw new BadRequest(`a ${type} has neither scale nor offset`);
  if (type === 'string') return textCodec(params);
  return 'bit' in params ? bitCodec(1 << integer(params, 'bit', [0, 15])) : BOOL;
}

function bitCodec(mask: number): Codec {
  return {
    count: 1,
    decode: (bytes) => String((bytes.readUInt16BE() & mask) !== 0),
    encode: (value) => (booleanOf(value) ? Buffer.of(mask >> 8, mask & 0xff) : Buffer.alloc(2)),
  };
}

function integerCodec(type: string, scaling: Scaling): Codec {
  const bits = Number(type.slice(-2));
  const isSigned = type.startsWith('int');
  const min = isSigned ? -(2n ** BigInt(bits - 1)) : 0n;
  const max = min + 2n ** BigInt(bits) - 1n;
  return {
    count: bits / 16,
    decode(bytes) {
      const raw = BigInt(`0x${bytes.toString('hex')}`);
      return scaling.valueOf(String(isSigned ? BigInt.asIntN(bits, raw) : raw));
    },
    encode(value) {
      const raw = scaling.wholeRawOf(value);
      if (raw < min || raw > max) {
        const ends = [min, max].map((end) => scaling.valueOf(String(end)));
        throw new BadRequest(`${quoted(value)} is out of range: this ${type} holds ${ends.join(' to ')}`);
      }
      return Buffer.from(
        BigInt.asUintN(bits, raw)
          .toString(16)
          .padStart(bits / 4, '0'),
        'hex',
      );
    },
  };
}

function floatCodec(type: string, scaling: Scaling): Codec {
  const isSingle = type === 'float32';
  return {
    count: isSingle ? 2 : 4,
    decode(bytes) {
      const raw = isSingle ? bytes.readFloatBE() : bytes.readDoubleBE();
      if (!Number.isFinite(raw)) throw new BadRequest(`the registers hold ${raw}, which is not a reading`);
      return scaling.valueOf(isSingle ? shortest(raw) : String(raw));
    },
    encode(value) {
      const raw = scaling.rawOf(value);
      if (!Number.isFinite(isSingle ? Math.fround(raw) : raw))
        throw new BadRequest(`${quoted(value)} is out of range for a ${type}`);
      const bytes = Buffer.alloc(isSingle ? 4 : 8);
      if (isSingle) bytes.writeFloatBE(raw);
      else bytes.writeDoubleBE(raw);
      return bytes;
    },
  };
}

/** The fewest digits that mean this float32: 21.3, and not 21.299999237060547. */
function shortest(single: number): string {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(single.toPrecision(digits))) !== single) digits += 1;
  return single.toPrecision(digits);
}
