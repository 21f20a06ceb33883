import { posix } from 'node:path';
import type { Container, Pod } from '../kube/objects.ts';
import { allContainers, isSidecar } from '../kube/pod-facts.ts';
import { unmetNeed } from '../protocol/pod-needs.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../resources/names.ts';
import { podOutline } from './full/pod-outline.ts';
import { hasImages, isHostImage } from './images.ts';
import { isDefaultTokenVolume, mountedVolumes, mountsOf, typeOf, volumeOf } from './mounts.ts';
import type { Explanation } from './pod-run.ts';
import { hasOwnRestartTerms } from './restart-terms.ts';
import { securityOf } from './security.ts';

const VOLUME_TYPES = [
  'emptyDir',
  'configMap',
  'secret',
  'downwardAPI',
  'projected',
  'hostPath',
  'persistentVolumeClaim',
];
const PROJECTIONS = ['configMap', 'secret', 'downwardAPI', 'serviceAccountToken'];

/** Who runs the pod: the gateway, one EXEC for each container; or the device, alone. */
export type RunKind = 'basic' | 'full';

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

export const namesOfSet = (fields: Record<string, unknown>): string[] =>
  Object.keys(fields).filter((name) => fields[name]);

/** A process sees the host's files where they are. `kubectl debug` mounts all of them, and can do without. */
function basicCanMount(pod: Pod, container: Container): boolean {
  return mountsOf(pod, container).every((mount) => {
    const path = volumeOf(pod, mount)?.hostPath?.path;
    const isInPlace = !(mount.subPath ?? mount.subPathExpr) && (path === mount.mountPath || path === '/');
    return isInPlace || isDefaultTokenVolume(mount.name);
  });
}

function hasNestedMounts(pod: Pod, container: Container): boolean {
  const paths = mountsOf(pod, container).map(({ mountPath }) => posix.join('/', mountPath, '/'));
  return paths.some((path, index) => paths.some((outer, at) => at !== index && path.startsWith(outer)));
}

/** Who runs the container, and the fields without which it would do something other than what was asked. */
function blockingFields(pod: Pod, container: Container, kind: RunKind): [string, Record<string, unknown>] {
  const { runAsUser, runAsGroup, seccompProfile, appArmorProfile } = securityOf(pod, container);
  if (hasImages(pod)) {
    const profiles = {
      'a Localhost seccompProfile': seccompProfile?.type === 'Localhost',
      'a Localhost appArmorProfile': appArmorProfile?.type === 'Localhost',
    };
    return ['a device', profiles];
  }
  if (kind === 'full')
    return ['a process', { 'volumeMounts inside one another': hasNestedMounts(pod, container) }];
  const fields = {
    volumeMounts: !basicCanMount(pod, container),
    workingDir: container.workingDir,
    runAsUser: runAsUser !== undefined,
    runAsGroup: runAsGroup !== undefined,
    'restartPolicy (a sidecar)': isSidecar(container) && !pod.spec.containers.includes(container),
  };
  return ['a basic device', fields];
}

function fieldObstacle(pod: Pod, container: Container, kind: RunKind): Explanation | undefined {
  const [who, fields] = blockingFields(pod, container, kind);
  const blocking = namesOfSet({ ...fields, volumeDevices: container.volumeDevices?.length }).join(', ');
  return blocking
    ? {
        reason: 'UnsupportedField',
        message: `${who} cannot honour ${blocking} of container "${container.name}"`,
      }
    : undefined;
}

function restartObstacle(
  pod: Pod,
  container: Container,
  agent: Abilities | undefined,
): Explanation | undefined {
  const { name, image, restartPolicy = 'Never', restartPolicyRules = [] } = container;
  const refusal = (who: string, what: string, fix = ''): Explanation => ({
    reason: 'UnsupportedField',
    message: `${who} cannot honour ${what} of container "${name}"${fix}`,
  });
  const action = restartPolicyRules.find((rule) => rule.action !== 'Restart')?.action;
  if (action) return refusal('a device', `the action ${action} in restartPolicyRules`);
  const fields = restartPolicyRules.length > 0 ? 'restartPolicyRules' : 'restartPolicy';
  if (image === HOSTEXEC_IMAGE && (restartPolicy !== 'Never' || restartPolicyRules.length > 0))
    return refusal(HOSTEXEC_IMAGE, fields);
  const isTooOld = runKindOf(pod, agent) === 'full' && !agent?.capabilities?.includes('restart-rules');
  return isTooOld && hasOwnRestartTerms(pod, container)
    ? refusal("this device's agent", fields, '; upgrade the agent')
    : undefined;
}

function imageObstacle(
  pod: Pod,
  container: Container,
  agent: Abilities | undefined,
): Explanation | undefined {
  const { name, image, command = [], args = [] } = container;
  const reason = 'UnsupportedImage';
  if (!isHostImage(image) && !agent?.capabilities?.includes('containers')) {
    const message = `this device runs no container images, only ${HOST_IMAGE}; container "${name}" has ${image}`;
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

function volumeObstacle(pod: Pod): Explanation | undefined {
  for (const volume of mountedVolumes(pod)) {
    const projections = (volume.projected?.sources ?? []).flatMap((source) => Object.keys(source));
    const type = VOLUME_TYPES.includes(typeOf(volume))
      ? projections.find((each) => !PROJECTIONS.includes(each))
      : typeOf(volume);
    if (type)
      return {
        reason: 'UnsupportedVolume',
        message: `a device cannot mount volume "${volume.name}", of type ${type}`,
      };
  }
  return undefined;
}

function permissionObstacle(pod: Pod, kind: RunKind, { allow = [] }: Abilities): Explanation | undefined {
  // The gateway's own commands never run as root by the pod's wish.
  const message = unmetNeed(kind === 'full' ? podOutline(pod) : {}, allow);
  return message ? { reason: 'NotAllowed', message } : undefined;
}

/** Why the device cannot or will not run the pod, if so. */
export function obstacleTo(pod: Pod, agent: Abilities | undefined): Explanation | undefined {
  const kind = runKindOf(pod, agent);
  const ofContainers = (find: (container: Container) => Explanation | undefined): Explanation | undefined =>
    allContainers(pod).map(find).find(Boolean);
  return (
    ofContainers((container) => imageObstacle(pod, container, agent)) ??
    volumeObstacle(pod) ??
    ofContainers((container) => fieldObstacle(pod, container, kind)) ??
    ofContainers((container) => restartObstacle(pod, container, agent)) ??
    (agent && permissionObstacle(pod, kind, agent))
  );
}
