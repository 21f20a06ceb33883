import { Dict, float, integer, type Value } from './values.ts';

// JSON.parse loses the point of 21.0, the digits of a long integer, and the order of keys that are numbers.
const LOSES_SOMETHING = /(?:\.0+|\d[eE][+-]?\d+|\d[\d.]{15})\s*(?:[,\]}]|$)|"\d+"\s*:/;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}]+/g;
const INTEGER = /^-?\d{1,300}$/;

/** For `value_json`, and only a template should look into it. Throws a SyntaxError. */
export function parseJson(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  return LOSES_SOMETHING.test(text) ? parseExactly(text) : plain;
}

/** The text is known to be JSON. There is no recursion, since it may be nested to any depth. */
function parseExactly(text: string): Value {
  const enclosing: Value[][] = [];
  let items: Value[] = [];
  for (const token of text.match(TOKEN) ?? []) {
    if (token === '[' || token === '{') {
      enclosing.push(items);
      items = [];
    } else if (token === ']' || token === '}') {
      const closed = token === ']' ? items : pairUp(items);
      items = enclosing.pop() ?? [];
      items.push(closed);
    } else {
      items.push(scalar(token));
    }
  }
  return items[0];
}

function pairUp(items: Value[]): Dict {
  const dict = new Dict();
  for (let at = 0; at < items.length; at += 2) dict.set(items[at], items[at + 1]);
  return dict;
}

function scalar(token: string): Value {
  if (INTEGER.test(token)) return token.length < 16 ? Number(token) : integer(BigInt(token));
  const value = JSON.parse(token) as Value;
  return typeof value === 'number' ? float(value) : value;
}
