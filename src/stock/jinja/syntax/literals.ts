import { fail, quoted } from '../python/errors.ts';
import { parseInteger } from '../python/numbers.ts';
import { float, type Value } from '../python/values.ts';
import type { Tokens } from './tokens.ts';

export const KEYWORDS = new Map<string, Value>(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);
const ESCAPES = new Map(
  Object.entries({
    '\n': '',
    '\\': '\\',
    "'": "'",
    '"': '"',
    a: '\x07',
    b: '\b',
    f: '\f',
    n: '\n',
    r: '\r',
    t: '\t',
    v: '\v',
  }),
);
const ESCAPE = /\\(?:([0-7]{1,3})|(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4})|(.))/gs;

/** A number, a string, a boolean or None. Undefined if something else comes next. */
export function readLiteral(tokens: Tokens): Value {
  const { kind, text } = tokens.peek();
  if (kind === 'string') {
    let joined = '';
    while (tokens.peek().kind === 'string') joined += unescape(tokens.next().text.slice(1, -1));
    return joined;
  }
  if (kind === 'integer') return parseInteger(tokens.next().text, 0);
  if (kind === 'float') return float(Number(tokens.next().text.replaceAll('_', '')));
  return kind === 'name' && KEYWORDS.has(text) ? KEYWORDS.get(tokens.next().text) : undefined;
}

function unescape(text: string): string {
  return text.replace(ESCAPE, (escape, octal: string | undefined, hex: string | undefined, other: string) => {
    if (octal) return String.fromCodePoint(parseInt(octal, 8));
    if (hex) return String.fromCodePoint(parseInt(hex.slice(1), 16));
    if ('xuUN'.includes(other)) fail(`the escape ${quoted(escape)} is not supported`);
    return ESCAPES.get(other) ?? escape;
  });
}
