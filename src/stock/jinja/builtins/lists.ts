import { fail } from '../python/errors.ts';
import { OPERATORS } from '../python/arithmetic.ts';
import { order } from '../python/compare.ts';
import { member } from '../python/members.ts';
import { paid, str } from '../python/print.ts';
import { isTruthy, iterate, type Value } from '../python/values.ts';
import { type Builtin, builtin, type Builtins, unary } from './builtin.ts';
import { join, split } from './strings.ts';

const length = unary((value) => iterate(value).length);
const min = extreme(-1);
const max = extreme(1);

export const LIST_FILTERS: Builtins = {
  length,
  count: length,
  min,
  max,
  list: unary(iterate),
  first: unary((value) => iterate(value)[0]),
  last: unary((value) => iterate(value).at(-1)),
  reverse: unary((value) => {
    const items = iterate(value).toReversed();
    return typeof value === 'string' ? items.map(str).join('') : items;
  }),
  join: builtin({ d: '', attribute: null }, (value, { d, attribute }) =>
    join(
      iterate(value).map((item) => str(attributeOf(item, attribute))),
      str(d),
    ),
  ),
  sum: builtin({ attribute: null, start: 0 }, (value, { attribute, start }) => {
    if (typeof start === 'string') fail('cannot sum strings');
    return iterate(value).reduce((sum, item) => OPERATORS['+'](sum, attributeOf(item, attribute)), start);
  }),
  sort: builtin({ reverse: false, case_sensitive: false, attribute: null }, (value, options) => {
    const direction = isTruthy(options.reverse) ? -1 : 1;
    return iterate(value).toSorted((a, b) => direction * order([sortKey(a, options)], [sortKey(b, options)]));
  }),
};

/** As functions, they also take the items one by one. */
export const LIST_FUNCTIONS: Builtins = {
  min: (values, named) => min(values.length > 1 ? [values] : values, named),
  max: (values, named) => max(values.length > 1 ? [values] : values, named),
};

/** An attribute is a key, or a path such as `a.0.b`. None is the item itself. */
export function attributeOf(item: Value, attribute: Value): Value {
  if (typeof attribute !== 'string') return attribute === null ? item : member(item, attribute);
  const keys = split(attribute, '.', -1).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  return keys.reduce<Value>(member, item);
}

function sortKey(item: Value, options: Record<'case_sensitive' | 'attribute', Value>): Value {
  const key = attributeOf(item, options.attribute);
  return typeof key === 'string' && !isTruthy(options.case_sensitive) ? paid(key).toLowerCase() : key;
}

function extreme(direction: 1 | -1): Builtin {
  return builtin({ case_sensitive: false, attribute: null }, (value, options) => {
    const items = iterate(value);
    if (items.length === 0) return undefined;
    return items.reduce((best, item) =>
      direction * order(sortKey(item, options), sortKey(best, options)) > 0 ? item : best,
    );
  });
}
