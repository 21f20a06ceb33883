import { fail } from '../python/errors.ts';
import { contains } from '../python/compare.ts';
import { expectText, isTruthy, iterate, type Value } from '../python/values.ts';
import {
  ABSENT,
  binary,
  type Builtin,
  builtin,
  type Builtins,
  call,
  find,
  type Named,
  unary,
} from './builtin.ts';
import { JSON_FILTERS } from './json.ts';
import { attributeOf, LIST_FILTERS, LIST_FUNCTIONS } from './lists.ts';
import { NUMBER_FILTERS, NUMBER_FUNCTIONS } from './numbers.ts';
import { TESTS } from './tests.ts';
import { TEXT_FILTERS } from './text.ts';
import { now, TIME_FILTERS, TIME_FUNCTIONS } from './times.ts';
import { nested } from '../python/limits.ts';

const orDefault = builtin({ default_value: '', boolean: false }, (value, { default_value, boolean }) =>
  value === undefined || (isTruthy(boolean) && !isTruthy(value)) ? default_value : value,
);

const iif = builtin(
  { if_true: true, if_false: false, if_none: ABSENT },
  (value, { if_true, if_false, if_none }) => {
    if (value === null && if_none !== ABSENT) return if_none;
    return isTruthy(value) ? if_true : if_false;
  },
);

export const FUNCTIONS: Builtins = {
  ...NUMBER_FUNCTIONS,
  ...TIME_FUNCTIONS,
  ...LIST_FUNCTIONS,
  iif,
  now,
  utcnow: now,
};

export const FILTERS: Builtins = {
  ...NUMBER_FUNCTIONS,
  ...NUMBER_FILTERS,
  ...TEXT_FILTERS,
  ...LIST_FILTERS,
  ...JSON_FILTERS,
  ...TIME_FUNCTIONS,
  ...TIME_FILTERS,
  default: orDefault,
  d: orDefault,
  iif,
  is_defined: unary((value) => (value === undefined ? fail('a value is undefined') : value)),
  contains: binary(contains),
  map,
  select: selecting({ keeps: true, hasAttribute: false }),
  reject: selecting({ keeps: false, hasAttribute: false }),
  selectattr: selecting({ keeps: true, hasAttribute: true }),
  rejectattr: selecting({ keeps: false, hasAttribute: true }),
};

function itemsIfAny(list: Value): Value[] {
  return isTruthy(list) ? iterate(list) : [];
}

function map([list, name, ...values]: Value[], named: Named): Value {
  if (name === undefined && named.has('attribute')) {
    return itemsIfAny(list).map((item) => {
      const found = attributeOf(item, named.get('attribute'));
      return found === undefined ? (named.get('default') ?? undefined) : found;
    });
  }
  const filter = find(FILTERS, 'filter', expectText(name));
  return nested(() => itemsIfAny(list).map((item) => call(filter, [item, ...values], named)));
}

function selecting({ keeps, hasAttribute }: { keeps: boolean; hasAttribute: boolean }): Builtin {
  return ([list, ...rest], named) => {
    const [attribute, name, ...values] = hasAttribute ? rest : [null, ...rest];
    const test = name === undefined ? unary(isTruthy) : find(TESTS, 'test', expectText(name));
    return itemsIfAny(list).filter(
      (item) => call(test, [attributeOf(item, attribute), ...values], named) === keeps,
    );
  };
}
