// The payloads of NCMD and DCMD. Each metric has its name and its datatype, against [payloads-alias-data-cmd-requirement]
// and [payloads-metric-datatype-not-req]: Eclipse's own client reads one without a datatype as null, and programs
// built on it go by the name.
import * as z from 'zod';
import { Unsupported } from '../errors.ts';
import { slugOf } from '../names.ts';
import type { Value } from '../thing.ts';
import { BOOLEAN, DATATYPES, type IntegerType, TEMPLATE_TYPE, UINT32 } from './datatypes.ts';
import { encodeCommand } from './encode.ts';
import type { Metric } from './metrics.ts';
import type { Scalars, WireMetric } from './schema.ts';

export const REBIRTH = 'Node Control/Rebirth';

type Written = NonNullable<Value>;

function unfit({ path }: Metric, takes: string, value: Written): Unsupported {
  return new Unsupported(`${slugOf(path)} takes ${takes}, not ${value}`);
}

function integerFor(metric: Metric, { name, bits, isSigned }: IntegerType, value: Written): Scalars {
  const min = isSigned ? -(2n ** BigInt(bits - 1)) : 0n;
  const max = min + 2n ** BigInt(bits) - 1n;
  const integer = typeof value === 'bigint' || Number.isSafeInteger(value) ? BigInt(value) : undefined;
  if (integer === undefined || integer < min || integer > max)
    throw unfit(metric, `a whole number from ${min} to ${max} (${name})`, value);
  const int = Number(BigInt.asUintN(32, integer));
  const long = BigInt.asUintN(64, integer);
  if (metric.datatype !== UINT32) return bits === 64 ? { long } : { int };
  // A node that looked in the other field would take it for 0. Until it has shown which it uses, it gets both.
  return { ...(metric.field !== 'long' && { int }), ...(metric.field !== 'int' && { long }) };
}

function timeFor(metric: Metric, value: Written): Scalars {
  const ms = z.iso.datetime({ offset: true }).safeParse(value).success ? Date.parse(String(value)) : -1;
  if (!(ms >= 0)) throw unfit(metric, 'a time from 1970 on, such as 2030-01-31T12:00:00Z', value);
  return { long: BigInt(ms) };
}

/** [operational-behavior-data-commands-dcmd-metric-value] */
function scalarsFor(metric: Metric, value: Written): Scalars {
  const type = DATATYPES.get(metric.datatype);
  switch (type?.kind) {
    case 'integer':
      return integerFor(metric, type, value);
    case 'float': {
      const number = type.bits === 32 ? Math.fround(Number(value)) : Number(value);
      if (!Number.isFinite(number)) throw unfit(metric, `what fits a ${type.name}`, value);
      return type.bits === 32 ? { float: number } : { double: number };
    }
    case 'time':
      return timeFor(metric, value);
    case 'boolean':
      return { boolean: value === true };
    case 'string':
      return { string: String(value) };
    default:
      throw new Unsupported(`${slugOf(metric.path)} cannot be written`);
  }
}

/** A member is written as an instance that has only that member. */
function within(parent: Metric | undefined, member: WireMetric): WireMetric {
  if (!parent) return member;
  const { name, alias, templateRef: ref } = parent;
  return within(parent.parent, {
    name,
    alias,
    datatype: TEMPLATE_TYPE,
    template: { ref, metrics: [member] },
  });
}

/** Throws `Unsupported` for a value that does not fit the metric's datatype. */
export function writeCommand(metric: Metric, value: Written): Uint8Array {
  const { name, alias, datatype, parent } = metric;
  return encodeCommand(within(parent, { name, alias, datatype, ...scalarsFor(metric, value) }));
}

/**
 * [operational-behavior-data-commands-ncmd-rebirth-name] [operational-behavior-data-commands-ncmd-rebirth-value]
 * It should have no alias [operational-behavior-data-commands-rebirth-name-aliases], but a node that gave it one
 * takes a request without for alias 0, which is another command.
 */
export function rebirthCommand(alias: bigint | undefined): Uint8Array {
  return encodeCommand({ name: REBIRTH, alias, datatype: BOOLEAN, boolean: true });
}
