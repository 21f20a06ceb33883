import { isObject } from '../json-object.ts';

// The memo's format. Its key is that of the config, and its text a line of JSON and then the config as it came.

export interface StoredConfig {
  /** Which thing it belongs to, as that depends on the configs before it. */
  thing: string;
  /** Of two configs that disagree about their device, the later counts. */
  order: number;
  text: string;
}

export function storedText({ thing, order, text }: StoredConfig): string {
  return [JSON.stringify({ version: 1, thing, order }), text].join('\n');
}

export function configTextIn(stored: string): string {
  return stored.slice(stored.indexOf('\n') + 1);
}

/** Undefined for what another release has stored. */
export function parseStored(stored: string): StoredConfig | undefined {
  try {
    const header: unknown = JSON.parse(stored.slice(0, stored.indexOf('\n')));
    if (!isObject(header) || header.version !== 1) return undefined;
    const { thing, order } = header;
    return typeof thing === 'string' && typeof order === 'number'
      ? { thing, order, text: configTextIn(stored) }
      : undefined;
  } catch {
    return undefined;
  }
}
