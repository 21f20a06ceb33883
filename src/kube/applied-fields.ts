import type { Metadata } from './objects.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Ours, which is also what the API server takes from our user agent. */
export const FIELD_MANAGER = 'motelet';

export interface Appliable {
  metadata: Pick<Metadata, 'annotations' | 'managedFields'>;
}

export function valueAt(object: unknown, path: readonly string[]): unknown {
  return path.reduce<unknown>(
    (parent, key) =>
      typeof parent === 'object' && parent && Object.hasOwn(parent, key)
        ? (parent as Record<string, unknown>)[key]
        : undefined,
    object,
  );
}

/** An object that has nothing but the value, at that path. */
export function nested(path: readonly string[], value: unknown): object {
  return path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value) as object;
}

/** Undefined if the annotation is missing, or is no JSON. */
export function jsonAnnotation({ metadata }: Appliable, key: string): unknown {
  const text = metadata.annotations?.[key];
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Of an object's managedFields, those of others' server-side applies. */
export function appliersOf({ metadata }: Appliable): Metadata['managedFields'] {
  const appliers = metadata.managedFields?.filter(
    ({ operation, manager, subresource }) =>
      operation === 'Apply' && manager !== FIELD_MANAGER && !subresource,
  );
  return appliers?.length ? appliers : undefined;
}

/** Whether a manifest sets this field, by client-side or server-side apply. The next apply would undo a write to it. */
export function isApplied(object: Appliable, path: readonly string[]): boolean {
  const managed = path.map((key) => `f:${key}`);
  return (
    (appliersOf(object)?.some(({ fieldsV1 }) => valueAt(fieldsV1, managed) !== undefined) ?? false) ||
    valueAt(jsonAnnotation(object, LAST_APPLIED), path) !== undefined
  );
}
