import { isObject } from '../../json-object.ts';

export type Json = Record<string, unknown>;

/** Undefined for anything but a JSON object. */
export function parseObject(text: string | Buffer): Json | undefined {
  try {
    const value: unknown = JSON.parse(text.toString());
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Null if a step on the way is null, which is how a notification takes a key away. */
export function valueAt(root: unknown, ...path: readonly string[]): unknown {
  let value = root;
  for (const step of path) {
    if (value === null) return null;
    value = isObject(value) && Object.hasOwn(value, step) ? value[step] : undefined;
  }
  return value;
}

export function numberAt(root: unknown, ...path: string[]): number | undefined {
  const value = valueAt(root, ...path);
  return typeof value === 'number' && Number.isFinite(value) ? value : undefined;
}

/** Cut to a length that can be kept. */
export function textAt(root: unknown, ...path: string[]): string | undefined {
  const value = valueAt(root, ...path);
  return typeof value === 'string' && value !== '' ? value.slice(0, 128) : undefined;
}
