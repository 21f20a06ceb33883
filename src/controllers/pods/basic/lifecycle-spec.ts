import type { Pod } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import type { PodSpec } from '../../../lifecycle/model.ts';
import { HOSTEXEC_IMAGE } from '../../../resources/names.ts';

/** A basic device is sent no pod with a sidecar, or with aranya's image beside another. That image is never restarted. */
export function lifecycleSpecOf({ spec }: Pod): PodSpec {
  const isHostexec = spec.containers[0]?.image === HOSTEXEC_IMAGE;
  return {
    restartPolicy: isHostexec ? 'Never' : spec.restartPolicy,
    containers: allContainers({ spec }).map((container) => ({
      name: container.name,
      role: spec.containers.includes(container) ? 'main' : 'init',
      restartPolicy: container.restartPolicy,
      restartPolicyRules: container.restartPolicyRules,
    })),
    startOrder: isHostexec ? 'after-success' : 'together',
    graceSeconds: spec.terminationGracePeriodSeconds ?? 30,
    deadlineSeconds: spec.activeDeadlineSeconds,
  };
}
