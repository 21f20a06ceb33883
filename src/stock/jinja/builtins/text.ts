import { fail } from '../python/errors.ts';
import { percentFormat } from '../python/percent-format.ts';
import { paid, str } from '../python/print.ts';
import {
  charactersOf,
  expectInteger,
  expectText,
  isTruthy,
  iterate,
  Tuple,
  type Value,
} from '../python/values.ts';
import { type Builtin, builtin, type Builtins, REQUIRED, unary } from './builtin.ts';
import { capitalize, join, split, strip } from './strings.ts';

export const TEXT_FILTERS: Builtins = {
  string: unary(str),
  lower: ofPrinted((text) => text.toLowerCase()),
  upper: ofPrinted((text) => text.toUpperCase()),
  capitalize: ofPrinted(capitalize),
  title: ofPrinted((text) => text.replace(/[^-\s({[<]+/g, capitalize)),
  trim: builtin({ chars: null }, (value, { chars }) => strip(str(value), chars, 'both')),
  replace: builtin({ old: REQUIRED, new: REQUIRED, count: null }, (value, { old, new: replacement, count }) =>
    join(split(str(value), str(old), count === null ? -1 : expectInteger(count)), str(replacement)),
  ),
  truncate: builtin({ length: 255, killwords: false, end: '...', leeway: null }, truncate),
  format: ([format, ...values], named) => {
    if (named.size > 0 && values.length > 0) fail('a format has values with and without names');
    return percentFormat(str(format), named.size > 0 ? Object.fromEntries(named) : new Tuple(values));
  },
  ord: unary((value) => {
    const [character, ...rest] = charactersOf(expectText(value));
    return character && rest.length === 0 ? character.codePointAt(0) : fail('ord takes one character');
  }),
};

function ofPrinted(run: (text: string) => string): Builtin {
  return unary((value) => paid(run(str(value))));
}

function truncate(value: Value, options: Record<'length' | 'killwords' | 'end' | 'leeway', Value>): Value {
  const length = expectInteger(options.length);
  const leeway = options.leeway === null ? 5 : expectInteger(options.leeway);
  const end = expectText(options.end);
  const room = length - charactersOf(end).length;
  if (room < 0 || leeway < 0) fail('truncate has no room');
  if (iterate(value).length <= length + leeway) return value;
  const kept = charactersOf(expectText(value)).slice(0, room).join('');
  const lastSpace = isTruthy(options.killwords) ? -1 : kept.lastIndexOf(' ');
  return (lastSpace < 0 ? kept : kept.slice(0, lastSpace)) + end;
}
