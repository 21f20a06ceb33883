import type { Container, Pod } from '../../../kube/objects.ts';
import { allContainers, isSidecar } from '../../../kube/pod-facts.ts';
import { restartPolicyOf } from '../../../lifecycle/restart-policy.ts';

/** Whether the container restarts otherwise than its pod's policy and its place in the pod would have it. */
export function hasOwnRestartTerms({ spec }: Pod, container: Container): boolean {
  const isMain = spec.containers.includes(container);
  if (!isMain && isSidecar(container)) return false;
  if (container.restartPolicyRules?.length) return true;
  const policy = restartPolicyOf(container, spec.restartPolicy);
  // An init container never restarts after a success, so for it Always is OnFailure.
  return isMain ? policy !== spec.restartPolicy : (policy === 'Never') !== (spec.restartPolicy === 'Never');
}

/** No part of it is a job, so it may be started anew when nobody knows how far it had come. */
export function isService(pod: Pod): boolean {
  return (
    pod.spec.restartPolicy === 'Always' &&
    allContainers(pod).every((each) => !hasOwnRestartTerms(pod, each) || each.restartPolicy === 'Always')
  );
}
