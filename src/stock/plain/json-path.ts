// Only paths that name one value. The libraries' filters would run an operator's regular expression in the gateway.

import { isObject } from '../json-object.ts';

const STEP = /\.([^.[\]*]+)|\[(-?\d+)\]|\['([^']*)'\]|\["([^"]*)"\]/gy;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LARGE_INTEGER = /^-?\d{16,}$/;

export type JsonPath = (string | number)[];

/** Such as `$.a.b[0]['c d']`. The `$` may be left out, and kubectl's braces may be put round it. */
export function parsePath(text: string): JsonPath {
  const bare = text.trim().replace(/^\{(.*)\}$/, '$1');
  const steps = /^[$.[]/.test(bare) ? bare.replace(/^\$/, '') : `.${bare}`;
  const found = [...steps.matchAll(STEP)];
  if (found.map(([step]) => step).join('') !== steps)
    throw new Error(`the path ${text} is not one to a single value, such as $.sensors[0].celsius`);
  return found.map(([, name, index, single, double]) =>
    index ? Number(index) : (name ?? single ?? double ?? ''),
  );
}

/** An integer that a double would round is given as its text. */
export function parseExactJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) => (LARGE_INTEGER.test(token) ? `"${token}"` : token)),
  );
}

/** Undefined if there is nothing at the path. */
export function valueAt(json: unknown, path: JsonPath): unknown {
  return path.reduce<unknown>((parent, step) => {
    if (typeof step === 'number') return Array.isArray(parent) ? parent.at(step) : undefined;
    return isObject(parent) && Object.hasOwn(parent, step) ? parent[step] : undefined;
  }, json);
}
