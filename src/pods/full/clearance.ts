import type { Pod } from '../../kube/objects.ts';
import { clearedInstanceOf } from '../../kube/pod-facts.ts';
import type { HeldPods } from './held-pods.ts';

/**
 * A fleet pod is created with the record of its start: it names one instance of the agent, which may start
 * it with no further write. That saves a third of a fleet job's writes, but is not done through an external
 * broker. Until the pod has a status, only the device can then say whether it has started, and only if it
 * has kept all that this instance stored.
 */
export function clearanceOf(pod: Pod, held: HeldPods): 'none' | 'unused' | 'perhaps used' | 'unknown' {
  const instance = clearedInstanceOf(pod);
  if (!instance) return 'none';
  if (!held.link) return 'unknown';
  const isComplete = held.link.instances.includes(instance);
  return isComplete && !held.reports.get(pod.metadata.uid)?.permitted ? 'unused' : 'perhaps used';
}
