import { isFields, type Fields } from '../input/typed-fields.ts';

const byName = (item: unknown): unknown => (item as Fields).name;

/** Lists whose items have an identity, so that those which the file does not mention can stay. */
const IDENTITIES = new Map<string, (item: unknown) => unknown>([
  ['roles', (role) => role],
  ['allowedNamespaces', (namespace) => namespace],
  ['taints', (taint) => JSON.stringify(taint, ['key', 'effect'])],
  ['operations', byName],
  ['metrics', byName],
]);

function mergedList(
  current: unknown[],
  wanted: unknown[],
  identityOf: (item: unknown) => unknown,
): unknown[] {
  const counterpart = (list: unknown[], item: unknown): unknown =>
    list.find((other) => identityOf(other) === identityOf(item));
  return [
    ...current.map((item) => merged(item, counterpart(wanted, item))),
    ...wanted.filter((item) => counterpart(current, item) === undefined),
  ];
}

/** Lays what is wanted over what is there. It adds and changes, and never removes. */
export function merged(current: unknown, wanted: unknown, field = ''): unknown {
  if (wanted === undefined) return current;
  const identityOf = IDENTITIES.get(field);
  if (identityOf && Array.isArray(current) && Array.isArray(wanted))
    return mergedList(current, wanted, identityOf);
  if (!isFields(current) || !isFields(wanted)) return wanted;
  const changed = Object.entries(wanted).map(([key, value]) => [key, merged(current[key], value, key)]);
  return { ...current, ...Object.fromEntries(changed) };
}

/** The fields in which `next` differs, as in `spec.node.labels.site`. Absent and empty are the same. */
export function changedFields(current: unknown, next: unknown, path: string[] = []): string[] {
  if (isFields(next)) {
    const before = isFields(current) ? current : {};
    return Object.entries(next).flatMap(([key, value]) => changedFields(before[key], value, [...path, key]));
  }
  return JSON.stringify(current ?? []) === JSON.stringify(next ?? []) ? [] : [path.join('.')];
}
