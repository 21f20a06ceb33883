import * as z from 'zod';
import { DNS_LABEL_PATTERN, GROUP } from '../resources/names.ts';
import { isApplied, jsonAnnotation, valueAt, type Appliable } from './applied-fields.ts';
import { isSame } from './difference.ts';

/** What a command or the gateway has decided for fields that a manifest sets, and that it therefore leaves alone. */
const OVERRIDES_ANNOTATION = `${GROUP}/overrides`;

const count = z.int32().min(0);

/** By path within the spec. The API server does not check an annotation, so these do. */
const FIELDS = new Map<string, z.ZodType>(
  Object.entries({
    awaitingApproval: z.boolean(),
    'install.attempt': count,
    'pod.allowedNamespaces': z.array(z.string().max(63).regex(DNS_LABEL_PATTERN)).max(256),
    suspend: z.boolean(),
    retry: count,
    replicas: count,
    release: z.array(z.string()).nullable(),
    decision: z.enum(['Accept', 'Refuse']),
  }),
);
/** Each rise is a request of its own, so ours and the manifest's add up. */
const COUNTERS = ['install.attempt', 'retry'];

const annotation = z.object({
  version: z.literal(1),
  fields: z.record(z.string(), z.object({ applied: z.unknown(), value: z.unknown() })),
});

/** `value` holds for as long as the stored spec has `applied`. */
type Overrides = z.output<typeof annotation>['fields'];

export interface Overridable extends Appliable {
  metadata: Appliable['metadata'] & { resourceVersion: string };
  spec?: object;
}

export interface SpecPatch {
  metadata: { resourceVersion: string; annotations: Record<string, string | null> };
  spec: object;
}

const storedSpecs = new WeakMap<object, object | undefined>();

/** The spec as the API server has it. */
export function storedSpecOf({ metadata, spec }: Overridable): object | undefined {
  return storedSpecs.get(metadata) ?? spec;
}

function overridesOf(object: Overridable): Overrides {
  return annotation.safeParse(jsonAnnotation(object, OVERRIDES_ANNOTATION)).data?.fields ?? {};
}

function validOverridesOf(object: Overridable): Overrides {
  const valid = Object.entries(overridesOf(object)).filter(([field, { applied, value }]) => {
    const stored = valueAt(storedSpecOf(object), field.split('.'));
    const holds = COUNTERS.includes(field) ? count.safeParse(applied).success : isSame(stored, applied);
    return stored !== undefined && holds && FIELDS.get(field)?.safeParse(value).success;
  });
  return Object.fromEntries(valid);
}

/** Lays the overrides over its spec, in place. Safe to repeat. */
export function withOverrides<T extends Overridable>(object: T): T {
  if (!object.metadata.annotations?.[OVERRIDES_ANNOTATION] || storedSpecs.has(object.metadata)) return object;
  const spec = structuredClone(object.spec);
  for (const [field, { applied, value }] of Object.entries(validOverridesOf(object))) {
    const path = field.split('.');
    const rise = COUNTERS.includes(field) ? Number(valueAt(spec, path)) - Number(applied) : undefined;
    Object.assign(valueAt(spec, path.slice(0, -1)) as object, {
      [path.at(-1) as string]: rise === undefined ? (value ?? undefined) : Number(value) + rise,
    });
  }
  storedSpecs.set(object.metadata, object.spec);
  return Object.assign(object, { spec });
}

/** Whether a manifest has overruled one. Left there, it would hold again if the manifest changed back. */
export function hasStaleOverrides(object: Overridable): boolean {
  if (!object.metadata.annotations?.[OVERRIDES_ANNOTATION]) return false;
  return !isSame(overridesOf(object), validOverridesOf(object));
}

/**
 * A merge patch of exactly this version that brings the changes about, and writes no field that a manifest sets.
 * Such a field gets an override if it can have one, and otherwise keeps the manifest's value.
 */
export function specPatch(object: Overridable, changes: object): SpecPatch {
  const fields = validOverridesOf(object);
  const visit = (value: unknown, path: string[]): unknown => {
    if (typeof value === 'object' && value && !Array.isArray(value)) {
      const entries = Object.entries(value).map(([key, inner]) => [key, visit(inner, [...path, key])]);
      const left = entries.filter(([, inner]) => inner !== undefined);
      return left.length > 0 ? Object.fromEntries(left) : undefined;
    }
    if (value === undefined) return undefined;
    const field = path.join('.');
    // If we owned the attempt, a server-side apply could never remove the install job around it.
    const owned = field === 'install.attempt' ? ['install'] : path;
    const applied = valueAt(storedSpecOf(object), path);
    Reflect.deleteProperty(fields, field);
    if (applied === undefined || !isApplied(object, ['spec', ...owned])) return value;
    if (FIELDS.has(field) && !isSame(value, applied)) fields[field] = { applied, value };
    return undefined;
  };
  const spec = visit(changes, []) ?? {};
  const text = Object.keys(fields).length > 0 ? JSON.stringify({ version: 1, fields }) : null;
  const { resourceVersion } = object.metadata;
  return { metadata: { resourceVersion, annotations: { [OVERRIDES_ANNOTATION]: text } }, spec };
}
