// Python's methods of strings. The filters for text are made of these.
import { fail } from '../python/errors.ts';
import { ITEM_STEPS, spend, spendOnSearch } from '../python/limits.ts';
import { braceFormat } from '../python/brace-format.ts';
import { paid } from '../python/print.ts';
import { charactersOf, expectInteger, expectText, iterate, Tuple, type Value } from '../python/values.ts';
import { binary, type Builtin, builtin, type Builtins, REQUIRED, unary } from './builtin.ts';

export const STRING_METHODS: Builtins = {
  lower: ofText((text) => text.toLowerCase()),
  upper: ofText((text) => text.toUpperCase()),
  capitalize: ofText(capitalize),
  title: ofText((text) => text.replace(/\p{Cased}+/gu, capitalize)),
  isdigit: ofText((text) => /^\p{Nd}+$/u.test(text)),
  strip: stripping('both'),
  lstrip: stripping('start'),
  rstrip: stripping('end'),
  startswith: withAffixes((text, affix) => text.startsWith(affix)),
  endswith: withAffixes((text, affix) => text.endsWith(affix)),
  removeprefix: withPart((text, part) => (text.startsWith(part) ? text.slice(part.length) : text)),
  removesuffix: withPart((text, part) =>
    text.endsWith(part) ? text.slice(0, text.length - part.length) : text,
  ),
  find: withPart(findText),
  split: builtin({ sep: null, maxsplit: -1 }, (text, { sep, maxsplit }) => {
    const count = expectInteger(maxsplit);
    if (sep === '') fail('the separator is empty');
    return sep === null
      ? splitWords(expectText(text), count)
      : split(expectText(text), expectText(sep), count);
  }),
  replace: builtin({ old: REQUIRED, new: REQUIRED, count: -1 }, (text, { old, new: replacement, count }) =>
    join(split(expectText(text), expectText(old), expectInteger(count)), expectText(replacement)),
  ),
  join: binary((separator, parts) => join(iterate(parts).map(expectText), expectText(separator))),
  zfill: binary((value, width) => {
    const text = expectText(value);
    const room = Math.max(expectInteger(width) - charactersOf(text).length, 0);
    spend(room);
    return text.replace(/^[+-]?/, (sign) => sign + '0'.repeat(room));
  }),
  format: ([format, ...values], named) => braceFormat(expectText(format), values, named),
};

export function capitalize(text: string): string {
  const [first = '', ...rest] = charactersOf(text);
  return first.toUpperCase() + rest.join('').toLowerCase();
}

export function findText(text: string, part: string): number {
  spendOnSearch(text, part);
  const at = text.indexOf(part);
  return at < 0 ? at : charactersOf(text.slice(0, at)).length;
}

export function join(parts: string[], separator: string): string {
  spend(parts.length * separator.length);
  return parts.map(paid).join(separator);
}

/** At most `count` times, unless that is negative. An empty separator is found around every character. */
export function split(text: string, separator: string, count: number): string[] {
  spendOnSearch(text, separator);
  const parts = separator === '' ? ['', ...charactersOf(text), ''] : text.split(separator);
  spend(parts.length * ITEM_STEPS);
  if (count < 0 || count >= parts.length) return parts;
  return [...parts.slice(0, count), parts.slice(count).join(separator)];
}

export function strip(text: string, unwanted: Value, side: 'start' | 'end' | 'both'): string {
  const set = unwanted === null ? undefined : new Set(charactersOf(expectText(unwanted)));
  const isKept = (character: string): boolean => (set ? !set.has(character) : character.trim() !== '');
  const characters = charactersOf(text);
  const first = characters.findIndex(isKept);
  if (first < 0) return '';
  const end = side === 'start' ? undefined : characters.findLastIndex(isKept) + 1;
  return characters.slice(side === 'end' ? 0 : first, end).join('');
}

function splitWords(text: string, count: number): string[] {
  const words: string[] = [];
  for (const { 0: word, index } of text.matchAll(/\S+/g)) {
    spend(ITEM_STEPS);
    if (words.length === count) return [...words, text.slice(index)];
    words.push(word);
  }
  return words;
}

function ofText(run: (text: string) => Value): Builtin {
  return unary((text) => run(expectText(text)));
}

function stripping(side: 'start' | 'end' | 'both'): Builtin {
  return builtin({ chars: null }, (text, { chars }) => strip(expectText(text), chars, side));
}

function withPart(run: (text: string, part: string) => Value): Builtin {
  return binary((text, part) => run(expectText(text), expectText(part)));
}

function withAffixes(matches: (text: string, affix: string) => boolean): Builtin {
  return binary((value, affixes) => {
    const text = expectText(value);
    return (affixes instanceof Tuple ? iterate(affixes) : [affixes]).some((affix) =>
      matches(text, paid(expectText(affix))),
    );
  });
}
