import { LEGACY_REGION_LABEL, LEGACY_ZONE_LABEL, REGION_LABEL, ZONE_LABEL } from '../../kube/node-marks.ts';
import { zoneKeyOf, type RealNodes } from '../../kube/real-nodes.ts';

const OWN_ZONE = 'motelet';
/** A cloud controller copies each legacy label to its successor. */
const SUCCESSORS = new Map([
  [LEGACY_REGION_LABEL, REGION_LABEL],
  [LEGACY_ZONE_LABEL, ZONE_LABEL],
]);

type Labels = Record<string, string>;

/** Without what a cloud controller has copied from `ours`, the keys of the labels that we set. */
export function withoutCopies(labels: Labels, ours: string[]): Labels {
  const copies = ours.map((key) => SUCCESSORS.get(key));
  return Object.fromEntries(
    Object.entries(labels).filter(([key, value]) => value !== OWN_ZONE || !copies.includes(key)),
  );
}

/** Those of `labels` that a cloud controller has copied from `ours`. */
export function copiesOf(ours: Labels, labels: Labels = {}): Labels {
  const copies = Object.keys(ours).flatMap((key) => SUCCESSORS.get(key) ?? []);
  return Object.fromEntries(copies.filter((key) => labels[key] === OWN_ZONE).map((key) => [key, OWN_ZONE]));
}

/**
 * The control plane starts evicting from one Node of a zone every 10 s, so a real node that fails would wait
 * behind every offline device in its zone. This is the label, if one is needed, that keeps a Node with
 * `labels` out of the real nodes' zones. It is a legacy one, since pods are spread over the current ones.
 */
export function evictionZoneLabel(labels: Labels, realNodes: RealNodes): Labels {
  const key = zoneKeyOf(labels);
  // The first real node may come when the queue is full already.
  const isShared = realNodes.hasZoneKey(key) || (key === '' && realNodes.isEmpty);
  if (!isShared) return {};
  // Its copy must not replace a label that someone has set.
  const free = [...SUCCESSORS].find((pair) => pair.every((each) => labels[each] === undefined));
  return free ? { [free[0]]: OWN_ZONE } : {};
}
