import type { Container, Pod } from '../../kube/objects.ts';
import type { AgentInfo } from '../../link/status-report.ts';
import { notAllowed } from '../../protocol/vocabulary.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../../resources/names.ts';
import type { Explanation } from '../pod-run.ts';
import { allContainers, isSidecar } from '../pod-status.ts';

const IGNORED_CONTAINER_FIELDS = ['livenessProbe', 'readinessProbe', 'startupProbe', 'lifecycle'] as const;

/** Admission adds a token volume to nearly every pod. A device gets no token that the pod did not ask for. */
function isTokenVolume(name: string): boolean {
  return name.startsWith('kube-api-access-');
}

/** A process sees the host's files where they are, so a hostPath needs no mount, and nothing else can have one. */
function mountsOf(
  { spec }: Pod,
  { volumeMounts = [] }: Container,
): ('needless' | 'ignored' | 'impossible')[] {
  return volumeMounts.map(({ name, mountPath, subPath }) => {
    const path = spec.volumes?.find((volume) => volume.name === name)?.hostPath?.path;
    if (isTokenVolume(name) || (path === mountPath && !subPath)) return 'needless';
    // As kubectl debug mounts it.
    return path === '/' && !subPath ? 'ignored' : 'impossible';
  });
}

/** Fields without which the command would do something other than what was asked. */
function blockingFields(pod: Pod, container: Container): string[] {
  const { runAsUser, runAsGroup } = { ...pod.spec.securityContext, ...container.securityContext };
  const fields = {
    volumeMounts: mountsOf(pod, container).includes('impossible'),
    volumeDevices: container.volumeDevices?.length,
    workingDir: container.workingDir,
    runAsUser: runAsUser !== undefined,
    runAsGroup: runAsGroup !== undefined,
    'restartPolicy (a sidecar)': isSidecar(container),
  };
  return Object.entries(fields).flatMap(([name, isSet]) => (isSet ? [name] : []));
}

function containerObstacle(pod: Pod, container: Container): Explanation | undefined {
  const { name, image, command = [], args = [] } = container;
  if (image !== HOST_IMAGE && image !== HOSTEXEC_IMAGE) {
    const message = `this device runs no container images, only ${HOST_IMAGE}; container "${name}" has ${image}`;
    return { reason: 'UnsupportedImage', message };
  }
  if (image !== pod.spec.containers[0]?.image) {
    return { reason: 'UnsupportedImage', message: `${HOSTEXEC_IMAGE} cannot share a pod with another image` };
  }
  if (image === HOST_IMAGE && command.length + args.length === 0 && !container.stdin) {
    return {
      reason: 'NoCommand',
      message: `container "${name}" needs a command: ${HOST_IMAGE} has none of its own`,
    };
  }
  const blocking = blockingFields(pod, container).join(', ');
  return blocking
    ? {
        reason: 'UnsupportedField',
        message: `a basic device cannot honour ${blocking} of container "${name}"`,
      }
    : undefined;
}

/** Why the pod cannot run as one EXEC for each container, if so. */
export function basicObstacle(
  pod: Pod,
  agent: Pick<AgentInfo, 'allow'> | undefined,
): Explanation | undefined {
  for (const container of allContainers(pod)) {
    const obstacle = containerObstacle(pod, container);
    if (obstacle) return obstacle;
  }
  return agent && !agent.allow.includes('host')
    ? { reason: 'NotAllowed', message: notAllowed('process pods', 'host') }
    : undefined;
}

export function ignoredFields(pod: Pod): string[] {
  const keysOf = (prefix: string, fields: object = {}): string[] =>
    Object.keys(fields).map((key) => `${prefix}.${key}`);
  const ofContainers = allContainers(pod).flatMap((container) => [
    ...IGNORED_CONTAINER_FIELDS.filter((field) => container[field]),
    ...(mountsOf(pod, container).includes('ignored') ? ["volumeMounts (the host's files are at /)"] : []),
    ...(container.tty && !container.stdin ? ['tty'] : []),
    ...keysOf('resources.limits', container.resources?.limits),
    ...keysOf('securityContext', container.securityContext),
  ]);
  const ofPod = (['hostAliases', 'dnsConfig', 'automountServiceAccountToken'] as const).filter(
    (field) => pod.spec[field],
  );
  return [...new Set([...ofPod, ...keysOf('securityContext', pod.spec.securityContext), ...ofContainers])];
}
