import { OPERATORS } from '../python/arithmetic.ts';
import { COMPARISONS, contains, equals } from '../python/compare.ts';
import { DateTime } from '../python/date-time.ts';
import { isInteger, isMapping, isNumeric, itemsOf, type Value } from '../python/values.ts';
import { binary, type Builtins, unary } from './builtin.ts';
import { isNumber } from './numbers.ts';

const hasItems = unary(
  (value) =>
    value === undefined || typeof value === 'string' || isMapping(value) || itemsOf(value) !== undefined,
);

/** What may follow `is`. */
export const TESTS: Builtins = {
  defined: unary((value) => value !== undefined),
  undefined: unary((value) => value === undefined),
  none: unary((value) => value === null),
  true: unary((value) => value === true),
  false: unary((value) => value === false),
  boolean: unary((value) => typeof value === 'boolean'),
  string: unary((value) => typeof value === 'string'),
  number: unary(isNumeric),
  integer: unary((value) => isInteger(value) && typeof value !== 'boolean'),
  float: unary((value) => isNumeric(value) && !isInteger(value)),
  mapping: unary(isMapping),
  list: unary(Array.isArray),
  datetime: unary((value) => value instanceof DateTime),
  iterable: hasItems,
  sequence: hasItems,
  is_number: isNumber,
  odd: unary((value) => leaves(value, 2, 1)),
  even: unary((value) => leaves(value, 2, 0)),
  divisibleby: binary((value, divisor) => leaves(value, divisor, 0)),
  contains: binary(contains),
  ...Object.fromEntries(Object.entries(COMPARISONS).map(([name, compare]) => [name, binary(compare)])),
  eq: binary(equals),
  equalto: binary(equals),
  ne: binary(COMPARISONS['!=']),
  lt: binary(COMPARISONS['<']),
  lessthan: binary(COMPARISONS['<']),
  le: binary(COMPARISONS['<=']),
  gt: binary(COMPARISONS['>']),
  greaterthan: binary(COMPARISONS['>']),
  ge: binary(COMPARISONS['>=']),
};

function leaves(value: Value, divisor: Value, remainder: number): boolean {
  return equals(OPERATORS['%'](value, divisor), remainder);
}
