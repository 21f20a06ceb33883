import { conditionOf } from '../../kube/conditions.ts';
import { NOT_READY, OUTAGE_TAINTS, UNREACHABLE } from '../../kube/node-marks.ts';
import type { Node, Taint } from '../../kube/objects.ts';

const EFFECT = 'NoSchedule';
const KEY_BY_READINESS: Record<string, string | undefined> = { False: NOT_READY, Unknown: UNREACHABLE };

/**
 * `taints`, with the NoSchedule taint that goes with the Node's readiness. The control plane would see to that too,
 * but only for a few Nodes a second, and real nodes wait in the same queue.
 */
export function withOutageTaint(taints: Taint[], { status }: Node): Taint[] {
  const ready = conditionOf(status?.conditions, 'Ready');
  if (!ready) return taints;
  const due = KEY_BY_READINESS[ready.status];
  const isOutage = ({ key, effect }: Taint): boolean => effect === EFFECT && OUTAGE_TAINTS.includes(key);
  const kept = taints.filter((taint) => !isOutage(taint) || taint.key === due);
  return due && !kept.some(isOutage) ? [...kept, { key: due, effect: EFFECT }] : kept;
}
