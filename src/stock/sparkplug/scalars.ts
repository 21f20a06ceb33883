import type { Value } from '../thing.ts';
import { DATATYPES, type IntegerType, type ScalarType } from './datatypes.ts';
import type { WireValue } from './schema.ts';

const MIN_NORMAL_FLOAT = 2 ** -126;

/** The shortest decimal that is the same 32-bit float, so that 21.1 is not 21.100000381469727. */
export function shortestFloat(float: number): number {
  // Six digits always survive, so a shorter decimal shows as those with zeros at the end.
  for (let digits = Math.abs(float) < MIN_NORMAL_FLOAT ? 1 : 6; digits <= 9; digits++) {
    const decimal = Number(float.toPrecision(digits));
    if (Math.fround(decimal) === float) return decimal;
  }
  return float;
}

export function timeText(ms: bigint): string | null {
  const date = new Date(Number(BigInt.asIntN(64, ms)));
  return Number.isNaN(date.getTime()) ? null : date.toISOString();
}

/** Nodes disagree on the field, and on whether a negative Int8 fills 8 bits or 32. */
function integerOf({ int, long }: WireValue, { bits, isSigned }: IntegerType): bigint | undefined {
  const raw = long ?? (int === undefined ? undefined : BigInt(int));
  if (raw === undefined) return undefined;
  const width = long === undefined ? Math.min(bits, 32) : bits;
  return isSigned ? BigInt.asIntN(width, raw) : BigInt.asUintN(width, raw);
}

/** Undefined if it has no value of that type. */
export function scalarOf(wire: WireValue, type: ScalarType): Value | undefined {
  switch (type.kind) {
    case 'integer':
      return integerOf(wire, type);
    case 'float':
      return wire.float === undefined ? wire.double : shortestFloat(wire.float);
    case 'boolean':
      return wire.boolean;
    case 'string':
      return wire.string;
    case 'time':
      return wire.long === undefined ? undefined : timeText(wire.long);
  }
}

/** A metric's property, which outside a birth may lack its type: [payloads-metric-propertyvalue-type-req] */
export function numberOf(wire: WireValue | undefined): number | undefined {
  if (!wire || wire.isNull) return undefined;
  const type = DATATYPES.get(wire.datatype);
  const value = type?.kind === 'integer' || type?.kind === 'float' ? scalarOf(wire, type) : wire.int;
  return Number.isFinite(Number(value)) ? Number(value) : undefined;
}
