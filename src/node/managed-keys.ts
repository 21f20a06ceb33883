import { MANAGED_ANNOTATION } from '../kube/device-nodes.ts';
import type { Node } from '../kube/objects.ts';
import { NO_EXT_INFO, type ExtInfo, type MetadataField } from './ext-info.ts';

/** What the gateway put on a Node, so that it can take that away and nothing else. Stored as JSON. */
export interface Managed {
  version: 1;
  labels: string[];
  annotations: string[];
  /** Each as `<key>:<effect>`. */
  taints: string[];
  /** With their values: a key that now has another was taken over by the operator. */
  extInfo: ExtInfo;
}

const NOTHING_MANAGED: Managed = {
  version: 1,
  labels: [],
  annotations: [],
  taints: [],
  extInfo: NO_EXT_INFO,
};

/** Each reconcile asks many times, and for one Node at a time. */
let last: { text: string; managed: Managed } | undefined;

export function managedOn(node: Node | undefined): Managed {
  const text = node?.metadata.annotations?.[MANAGED_ANNOTATION];
  if (!text) return NOTHING_MANAGED;
  if (last?.text !== text) last = { text, managed: parseManaged(text) };
  return last.managed;
}

function parseManaged(text: string): Managed {
  try {
    const { labels, annotations, taints, extInfo } = JSON.parse(text) as Managed;
    return {
      version: 1,
      labels: [...labels],
      annotations: [...annotations],
      taints: [...taints],
      extInfo: { labels: { ...extInfo.labels }, annotations: { ...extInfo.annotations } },
    };
  } catch {
    return NOTHING_MANAGED;
  }
}

/** The Node's labels or annotations that someone else set. */
export function setByOthers(node: Node | undefined, field: MetadataField): Record<string, string> {
  const managed = managedOn(node);
  const entries = Object.entries(node?.metadata[field] ?? {});
  return Object.fromEntries(
    entries.filter(([key, value]) => !managed[field].includes(key) && managed.extInfo[field][key] !== value),
  );
}
