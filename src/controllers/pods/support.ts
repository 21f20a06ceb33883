import { isStockDevice } from '../../resources/stock-dialects.ts';
import type { Container, Pod } from '../../kube/objects.ts';
import { allContainers } from '../../kube/pod-facts.ts';
import { unmetNeed } from '../../protocol/pod-needs.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../../resources/names.ts';
import { staticSpecOf } from './full/static-spec.ts';
import { isHostImage } from './spec/images.ts';
import type { RunKind } from './run/pod-run.ts';
import { hasOwnRestartTerms } from './spec/restart-terms.ts';
import type { Cause } from '../../formats/cause.ts';

/** What a device announced, now or when it was last connected. */
export interface Abilities {
  capabilities?: string[];
  allow?: string[];
}

export function runKindOf(pod: Pod, agent: Abilities | undefined): RunKind {
  return agent?.capabilities?.includes('pods') && pod.spec.containers[0]?.image !== HOSTEXEC_IMAGE
    ? 'full'
    : 'basic';
}

function restartObstacle(pod: Pod, container: Container, agent: Abilities | undefined): Cause | undefined {
  const { name, image, restartPolicy = 'Never', restartPolicyRules = [] } = container;
  const unsupported = (who: string, what: string, fix = ''): Cause => ({
    reason: 'UnsupportedField',
    message: `${who} cannot honour ${what} of container "${name}"${fix}`,
  });
  const action = restartPolicyRules.find((rule) => rule.action !== 'Restart')?.action;
  if (action) return unsupported('a device', `the action ${action} in restartPolicyRules`);
  const fields = restartPolicyRules.length > 0 ? 'restartPolicyRules' : 'restartPolicy';
  if (image === HOSTEXEC_IMAGE && (restartPolicy !== 'Never' || restartPolicyRules.length > 0))
    return unsupported(HOSTEXEC_IMAGE, fields);
  const isTooOld = runKindOf(pod, agent) === 'full' && !agent?.capabilities?.includes('restart-rules');
  return isTooOld && hasOwnRestartTerms(pod, container)
    ? unsupported("this device's agent", fields, '; upgrade the agent')
    : undefined;
}

function imageObstacle(pod: Pod, container: Container, agent: Abilities | undefined): Cause | undefined {
  const { name, image, command = [], args = [] } = container;
  const reason = 'UnsupportedImage';
  if (!isHostImage(image) && !agent?.capabilities?.includes('containers')) {
    const jobs = isStockDevice(agent) ? ' with restart, update, get or set' : '';
    const message = `this device runs no container images, only ${HOST_IMAGE}${jobs}; container "${name}" has ${image}`;
    return { reason, message };
  }
  if (isHostImage(image) && allContainers(pod).some((other) => other.image !== image))
    return { reason, message: `${image} cannot share a pod with another image` };
  return image === HOST_IMAGE && command.length + args.length === 0 && !container.stdin
    ? {
        reason: 'NoCommand',
        message: `container "${name}" needs a command: ${HOST_IMAGE} has none of its own`,
      }
    : undefined;
}

function permissionObstacle(pod: Pod, kind: RunKind, { allow = [] }: Abilities): Cause | undefined {
  // The gateway's own commands never run as root by the pod's wish.
  const message = unmetNeed(kind === 'full' ? staticSpecOf(pod) : {}, allow);
  return message ? { reason: 'NotAllowed', message } : undefined;
}

/** Its jobs do one thing and end, so a service would do that over and over. */
function stockObstacle(
  { spec }: Pod,
  { name, restartPolicy = spec.restartPolicy }: Container,
): Cause | undefined {
  const message = `a stock device runs only jobs, and container "${name}" has the restartPolicy Always`;
  return restartPolicy === 'Always' ? { reason: 'UnsupportedField', message } : undefined;
}

/** Why the device cannot or will not run the pod, if so. `ofFields` is from fieldObstacle. */
export function obstacleTo(pod: Pod, agent: Abilities | undefined, ofFields?: Cause): Cause | undefined {
  const kind = runKindOf(pod, agent);
  const ofContainers = (find: (container: Container) => Cause | undefined): Cause | undefined =>
    allContainers(pod).map(find).find(Boolean);
  return (
    ofContainers((container) => imageObstacle(pod, container, agent)) ??
    ofFields ??
    ofContainers((container) => restartObstacle(pod, container, agent)) ??
    (isStockDevice(agent)
      ? ofContainers((container) => stockObstacle(pod, container))
      : agent && permissionObstacle(pod, kind, agent))
  );
}
