import { isApplied, nested, valueAt } from '../kube/applied-fields.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { JOIN_TOKEN_LABEL } from '../resources/join-token.ts';

const LABELS = ['spec', 'node', 'labels'];
const PATHS = [
  ['metadata', 'labels', JOIN_TOKEN_LABEL],
  ['spec', 'roles'],
  ['spec', 'install'],
  ['spec', 'health'],
  ['spec', 'connectivity', 'mqtt', 'topicNamespace'],
];

/** The fields of `source` that a token or "device add" can give, and whose path is wanted. */
function pick(source: object, isWanted: (path: string[]) => boolean): object | undefined {
  const labels = Object.keys(valueAt(source, LABELS) ?? {}).map((key) => [...LABELS, key]);
  const paths = [...PATHS, ...labels].filter((path) => valueAt(source, path) !== undefined && isWanted(path));
  const picked = {};
  for (const path of paths) {
    const depth = path.findIndex((_, at) => valueAt(picked, path.slice(0, at + 1)) === undefined);
    const parent = valueAt(picked, path.slice(0, depth)) as object;
    Object.assign(parent, nested(path.slice(depth), valueAt(source, path)));
  }
  return paths.length > 0 ? picked : undefined;
}

/** What its manifest would not bring back. Of a device that has neither joined nor been applied, that is unknown. */
export function enrolledFields(device: EdgeDevice): object | undefined {
  const isKnown = device.metadata.labels?.[JOIN_TOKEN_LABEL] !== undefined || isApplied(device, []);
  return isKnown ? pick(device, (path) => !isApplied(device, path)) : undefined;
}

/** Those that the device lacks, as a merge patch. */
export function missingFields(device: EdgeDevice, fields: object): { metadata?: object } | undefined {
  return pick(fields, (path) => valueAt(device, path) === undefined);
}
