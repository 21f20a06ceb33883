import { conditionOf, type Condition } from '../../../kube/conditions.ts';
import {
  FIELDS_IGNORED,
  ignoredMessage,
  LIMITS_NOT_ENFORCED,
  limitsMessage,
  storedIgnoredFields,
} from '../../../kube/field-conditions.ts';
import type { Pod } from '../../../kube/objects.ts';
import type { PodProgress } from '../run/pod-run.ts';
import { findingsOf, labelOf, type Finding } from './findings.ts';
import type { Target } from './rule.ts';

/** Names are kept, and some are a device's word. */
const MAX_NAMES = 128;

/** Names each limit with its cause, and then the fixes. Empty if all are enforced. */
export function describeLimits(findings: Finding[]): string {
  const limits = findings.filter(({ effect }) => effect === 'unenforced');
  const problems = [...new Set(limits.map(({ cause }) => cause))].map((cause) => {
    const names = new Set(limits.filter((each) => each.cause === cause).map(({ name }) => name));
    return `${[...names].sort().join(' and ')} ${names.size > 1 ? 'are' : 'is'} not enforced: ${cause}`;
  });
  const fixes = new Set(limits.map(({ fix }) => fix));
  return limits.length > 0
    ? limitsMessage({ problem: problems.join('; '), action: [...fixes].join('; ') })
    : '';
}

/** A pod has such a condition only once there has been something to say. */
function remark(pod: Pod, type: string, reason: string, message: string): Condition[] {
  if (message) return [{ type, status: 'True', reason, message }];
  return conditionOf(pod.status.conditions, type) ? [{ type, status: 'False' }] : [];
}

/** The conditions that name what has no effect in a pod that has begun. Such a pod is never stopped for a field. */
export function fieldRemarks(
  pod: Pod,
  target: Target,
  { ignored = [], unenforced = '' }: Pick<PodProgress, 'ignored' | 'unenforced'>,
): Condition[] {
  const findings = findingsOf(pod, target);
  // What began unconfined stays so under a better agent. A device gains a controller by a reboot, which ends it.
  const earlier = storedIgnoredFields(pod).filter((name) => !name.startsWith('resources.limits.'));
  const labels = findings.map((each) => (each.effect === 'ignored' ? labelOf(each) : each.name));
  const names = [...new Set([...labels, ...earlier, ...ignored])].slice(0, MAX_NAMES).sort();
  const unsaid = findings.filter(({ cause = '' }) => !unenforced.includes(cause));
  const limits = [describeLimits(unsaid), unenforced].filter(Boolean).join('. ');
  return [
    ...remark(pod, FIELDS_IGNORED, 'NotSupported', ignoredMessage(names)),
    ...remark(pod, LIMITS_NOT_ENFORCED, 'LimitNotEnforced', limits),
  ];
}
