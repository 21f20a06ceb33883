import { isUsableTaint } from '../kube/node-marks.ts';
import { MAX_PODS, type EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import { DNS_LABEL_PATTERN, isLabelValue } from '../resources/names.ts';
import { isTenantsKey } from '../resources/node-keys.ts';
import { taint } from '../resources/schema.ts';
import { booleanOf } from '../input/typed-fields.ts';
import { invalid, count } from '../command-line/flag-values.ts';
import { namespaceName, deviceName, label } from '../command-line/resource-values.ts';

/** What one cell, or a whole row, says about its device. */
export interface RowFacts {
  name?: string;
  namespace?: string;
  password?: string;
  spec?: EdgeDeviceSpecInput;
}

export interface Column {
  id: string;
  /** Gets a cell that is not empty. Throws what it expected. */
  read(cell: string): RowFacts;
}

const itemsOf = (cell: string): string[] => [
  ...new Set(
    cell
      .replace(/\s*([=:])\s*/g, '$1')
      .split(/[\s,;|]+/)
      .filter(Boolean),
  ),
];

function role(text: string): string {
  return DNS_LABEL_PATTERN.test(text) ? text : invalid('roles of a-z, 0-9 and "-", such as "camera"');
}

function taintOf(text: string): ReturnType<typeof taint.parse> {
  const [, key = '', value, effect] = /^([^=:]+)(?:=([^:]*))?:(.*)$/.exec(text) ?? [];
  const { data } = taint.safeParse({ key, value, effect });
  return data && isUsableTaint(key) ? data : invalid('taints such as outdoor=true:NoSchedule');
}

function labelsOf(cell: string): Record<string, string> {
  // Spaces part the pairs too, but not those around an "=".
  const tightened = cell.replace(/ +=/g, '=').replace(/= +(?![^\s=,;|]*=)/g, '=');
  const entries = [...new Set(tightened.split(/[\s,;|]+/))].filter(Boolean).map(label);
  return new Map(entries).size === entries.length
    ? Object.fromEntries(entries)
    : invalid('each key only once');
}

/** Each column's headings, of which the first is the documented one. */
const COLUMNS: [headings: [string, ...string[]], read: Column['read']][] = [
  [['name', 'device', 'device name'], (cell) => ({ name: deviceName(cell) })],
  [['namespace'], (cell) => ({ namespace: namespaceName(cell) })],
  [['password'], (password) => ({ password })],
  [['node name', 'node'], (cell) => ({ spec: { nodeName: deviceName(cell) } })],
  [['roles', 'role'], (cell) => ({ spec: { roles: itemsOf(cell).map(role) } })],
  [['labels', 'label'], (cell) => ({ spec: { node: { labels: labelsOf(cell) } } })],
  [['taints', 'taint'], (cell) => ({ spec: { node: { taints: itemsOf(cell).map(taintOf) } } })],
  [['topic namespace'], (topicNamespace) => ({ spec: { connectivity: { mqtt: { topicNamespace } } } })],
  [
    ['allowed namespaces'],
    (cell) => ({ spec: { pod: { allowedNamespaces: itemsOf(cell).map(namespaceName) } } }),
  ],
  [
    ['max pods'],
    (cell) => ({ spec: { pod: { allocatable: count(0, MAX_PODS)(cell.replace(/[.,]00?$/, '')) } } }),
  ],
  [['disabled'], (cell) => ({ spec: { disabled: booleanOf(cell) ?? invalid('yes or no') } })],
];

const lettersOf = (heading: string): string =>
  heading
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');

function keyedColumn(kind: string, key: string): Column {
  const read = (cell: string): RowFacts => {
    if (kind === 'annotation') return { spec: { node: { annotations: { [key]: cell.normalize() } } } };
    if (!isLabelValue(cell))
      invalid(
        'a label value: up to 63 of A-Z, a-z, 0-9 and inner "-", "_" and "."; an annotation takes any text',
      );
    return { spec: { node: { labels: { [key]: cell } } } };
  };
  return { id: `${kind}:${key}`, read };
}

const KEYED_HEADING = /^(label|annotation)\s*:\s*(.+)$/is;

export function columnOf(heading: string): Column | undefined {
  const [, kind, key] = KEYED_HEADING.exec(heading) ?? [];
  if (kind && key) return keyedColumn(kind.toLowerCase(), key);
  const found = COLUMNS.find(([headings]) => headings.map(lettersOf).includes(lettersOf(heading)));
  return found && { id: found[0][0], read: found[1] };
}

/** The column that the heading misses by a slip of one letter. */
function nearestHeading(heading: string): string | undefined {
  const slips = (word: string): string[] => [
    word,
    ...word.split('').map((_, at) => word.slice(0, at) + word.slice(at + 1)),
  ];
  const typed = slips(lettersOf(heading).slice(0, 64));
  // Short words have too many honest neighbours: note, mode, rules.
  return COLUMNS.map(([[first]]) => first).find(
    (known) => known.length > 5 && slips(lettersOf(known)).some((slip) => typed.includes(slip)),
  );
}

export function headingProblem(heading: string): string | undefined {
  const [, kind, key] = KEYED_HEADING.exec(heading) ?? [];
  if (!kind || !key) {
    const nearest = columnOf(heading) ? undefined : nearestHeading(heading);
    return nearest && `there is no column "${heading}"; is it "${nearest}"?`;
  }
  // In "LABEL:SITE" the capitals may be the sheet's style, or the key's own.
  if (/[A-Z]/.test(kind) && /[A-Z]/.test(key))
    return `case matters in the key of "${heading}"; write "${heading.toLowerCase()}", or "${kind.toLowerCase()}:${key}" to keep its capitals`;
  return isTenantsKey(key)
    ? undefined
    : `the key of "${heading}" is invalid, or reserved for the cluster's own nodes`;
}
