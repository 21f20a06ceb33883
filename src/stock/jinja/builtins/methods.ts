import { fail } from '../python/errors.ts';
import { equals } from '../python/compare.ts';
import { hasKey, lookUp } from '../python/members.ts';
import {
  entriesOf,
  expectText,
  isMapping,
  itemsOf,
  iterate,
  type Mapping,
  Tuple,
  typeName,
  type Value,
} from '../python/values.ts';
import { binary, builtin, type Builtins, REQUIRED, unary } from './builtin.ts';
import { findText, split, STRING_METHODS } from './strings.ts';
import { TIME_METHODS } from './times.ts';

/** A method is found by its name alone when the template is compiled, and checks what it is called on. */
export const METHODS: Builtins = {
  ...STRING_METHODS,
  ...TIME_METHODS,
  get: builtin({ key: REQUIRED, default: null }, (value, { key, default: fallback }) => {
    const mapping = expectMapping(value);
    return hasKey(mapping, key) ? lookUp(mapping, key) : fallback;
  }),
  keys: unary((value) => iterate(expectMapping(value))),
  values: unary((value) => entriesOf(expectMapping(value)).map(([, item]) => item)),
  items: unary((value) => entriesOf(expectMapping(value)).map((entry) => new Tuple(entry))),
  count: binary((whole, part) => {
    if (typeof whole === 'string') return split(whole, expectText(part), -1).length - 1;
    return expectItems(whole).filter((item) => equals(item, part)).length;
  }),
  index: binary((whole, part) => {
    const at =
      typeof whole === 'string'
        ? findText(whole, expectText(part))
        : expectItems(whole).findIndex((item) => equals(item, part));
    return at < 0 ? fail('index has found nothing') : at;
  }),
};

function expectMapping(value: Value): Mapping {
  return isMapping(value) ? value : fail(`expected a dictionary, not ${typeName(value)}`);
}

function expectItems(value: Value): Value[] {
  return itemsOf(value) ?? fail(`expected a list, not ${typeName(value)}`);
}
