import type { ContainerSpec, PodSpec } from '../../../src/lifecycle/model.ts';
import { wire } from '../../../src/protocol/envelope.ts';

/** In the order of their numbers. */
const POD_POLICIES = ['Always', 'OnFailure', 'Never'];
const { Role } = wire.ContainerSpec;

function containerOf({
  name = '',
  role,
  restartPolicy,
  restartPolicyRules,
}: wire.ContainerSpec.$Properties): ContainerSpec {
  return {
    name,
    role: role === Role.INIT ? 'init' : role === Role.SIDECAR ? 'sidecar' : 'main',
    restartPolicy,
    restartPolicyRules,
  };
}

/** What the life cycle needs of the spec that the gateway sent. */
export function lifecycleSpecOf({
  restartPolicy,
  containers,
  graceSeconds,
  deadlineSeconds,
}: wire.PodSpec): PodSpec {
  return {
    restartPolicy: POD_POLICIES[restartPolicy],
    containers: containers.map(containerOf),
    startOrder: 'after-post-start',
    graceSeconds,
    deadlineSeconds,
  };
}
