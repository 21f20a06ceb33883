type Fields = Record<string, unknown>;

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

/** Equal as the API server stores them: a missing field is the same as null or undefined. */
export function isSame(a: unknown, b: unknown): boolean {
  if (!isFields(a) || !isFields(b)) return (a ?? undefined) === (b ?? undefined);
  return (
    Object.keys(a).every((key) => isSame(a[key], Object.hasOwn(b, key) ? b[key] : undefined)) &&
    Object.keys(b).every((key) => Object.hasOwn(a, key) || b[key] == null)
  );
}

/** The merge patch that turns one map into another; undefined if they are the same. */
export function mapPatch(
  current: Record<string, string> = {},
  wanted: Record<string, string>,
): Record<string, string | null> | undefined {
  const removed = Object.keys(current).filter((key) => !Object.hasOwn(wanted, key));
  const changed = Object.entries(wanted).filter(([key, value]) => current[key] !== value);
  const entries = [...removed.map((key) => [key, null] as const), ...changed];
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

interface Specified {
  metadata: { generation?: number };
  spec: unknown;
}

/** After a restore of etcd, two different specs of one object can have the same generation. */
export function hasOtherSpec(current: Specified | undefined, previous: Specified | undefined): boolean {
  if (current === previous) return false;
  return (
    current?.metadata.generation !== previous?.metadata.generation || !isSame(current?.spec, previous?.spec)
  );
}
