import type { Container, Pod } from '../kube/objects.ts';
import { notAllowed, type AllowWord } from '../protocol/vocabulary.ts';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../resources/names.ts';
import type { Explanation } from './pod-run.ts';
import { allContainers, isSidecar } from './pod-status.ts';

export const DEFAULT_MESSAGE_PATH = '/dev/termination-log';
const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;
const HONOURED_SECURITY = ['runAsUser', 'runAsGroup', 'runAsNonRoot', 'privileged'];

/** Who runs the pod: the gateway, one EXEC for each container; or the device, alone. */
export type RunKind = 'basic' | 'full';

/** What a device announced, now or when it was last connected. */
export interface Abilities {
  capabilities?: string[];
  allow?: string[];
}

type Projections = NonNullable<
  NonNullable<NonNullable<Pod['spec']['volumes']>[number]['projected']>['sources']
>;

export function runKindOf(pod: Pod, agent: Abilities | undefined): RunKind {
  return agent?.capabilities?.includes('pods') && pod.spec.containers[0]?.image !== HOSTEXEC_IMAGE
    ? 'full'
    : 'basic';
}

export function securityOf(pod: Pod, container: Container): NonNullable<Container['securityContext']> {
  return { ...pod.spec.securityContext, ...container.securityContext };
}

export function breaksNonRoot(pod: Pod, container: Container): boolean {
  const { runAsUser, runAsNonRoot } = securityOf(pod, container);
  return runAsNonRoot === true && runAsUser === 0;
}

/** Admission adds this volume to nearly every pod, asked for or not. */
function isDefaultTokenVolume(name: string): boolean {
  return name.startsWith('kube-api-access-');
}

/** What the volume holds, if it is a service-account token that the pod itself asked for. */
export function requestedTokenVolume({ spec }: Pod, name: string): Projections | undefined {
  const sources = spec.volumes?.find((volume) => volume.name === name)?.projected?.sources;
  const isAskedFor = isDefaultTokenVolume(name)
    ? spec.automountServiceAccountToken
    : sources?.every((each) => each.serviceAccountToken);
  return isAskedFor ? sources : undefined;
}

/** A process sees the host's files where they are, so a hostPath needs no mount, and little else can have one. */
function mountsOf(
  pod: Pod,
  { volumeMounts = [] }: Container,
  kind: RunKind,
): ('fine' | 'ignored' | 'impossible')[] {
  return volumeMounts.map(({ name, mountPath, subPath, subPathExpr }) => {
    const path = pod.spec.volumes?.find((volume) => volume.name === name)?.hostPath?.path;
    if (subPath ?? subPathExpr) return 'impossible';
    if (
      isDefaultTokenVolume(name) ||
      path === mountPath ||
      (kind === 'full' && requestedTokenVolume(pod, name))
    )
      return 'fine';
    // As kubectl debug mounts it.
    return path === '/' ? 'ignored' : 'impossible';
  });
}

const namesOfSet = (fields: Record<string, unknown>): string[] =>
  Object.keys(fields).filter((name) => fields[name]);

/** Fields without which the command would do something other than what was asked. */
function blockingFields(pod: Pod, container: Container, kind: RunKind): string[] {
  const { runAsUser, runAsGroup } = securityOf(pod, container);
  return namesOfSet({
    volumeMounts: mountsOf(pod, container, kind).includes('impossible'),
    volumeDevices: container.volumeDevices?.length,
    ...(kind === 'basic' && {
      workingDir: container.workingDir,
      runAsUser: runAsUser !== undefined,
      runAsGroup: runAsGroup !== undefined,
      'restartPolicy (a sidecar)': isSidecar(container),
    }),
  });
}

function containerObstacle(pod: Pod, container: Container, kind: RunKind): Explanation | undefined {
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
  const blocking = blockingFields(pod, container, kind).join(', ');
  const who = kind === 'basic' ? 'a basic device' : 'a process';
  return blocking
    ? { reason: 'UnsupportedField', message: `${who} cannot honour ${blocking} of container "${name}"` }
    : undefined;
}

function wantsRoot(pod: Pod, container: Container): boolean {
  const { runAsUser, runAsGroup, privileged } = securityOf(pod, container);
  return !breaksNonRoot(pod, container) && (runAsUser === 0 || runAsGroup === 0 || privileged === true);
}

/** Why the device cannot or will not run the pod, if so. */
export function obstacleTo(pod: Pod, agent: Abilities | undefined): Explanation | undefined {
  const kind = runKindOf(pod, agent);
  const lacks = (word: AllowWord, what: string): Explanation | undefined =>
    agent && !agent.allow?.includes(word)
      ? { reason: 'NotAllowed', message: notAllowed(what, word) }
      : undefined;
  const needsRoot = kind === 'full' && allContainers(pod).some((container) => wantsRoot(pod, container));
  return (
    allContainers(pod)
      .map((container) => containerObstacle(pod, container, kind))
      .find(Boolean) ??
    lacks('host', 'process pods') ??
    (needsRoot ? lacks('privileged', 'processes as root') : undefined)
  );
}

function ignoredOfContainer(pod: Pod, container: Container, kind: RunKind): Record<string, unknown> {
  const { terminationMessagePath = DEFAULT_MESSAGE_PATH, tty, stdin, lifecycle, ports = [] } = container;
  const isBasic = kind === 'basic';
  return {
    ...Object.fromEntries(
      PROBES.map((probe) =>
        isBasic ? [probe, container[probe]] : [`${probe}.grpc`, container[probe]?.grpc],
      ),
    ),
    lifecycle: isBasic && lifecycle,
    'lifecycle.stopSignal': !isBasic && lifecycle?.stopSignal,
    tty: isBasic && tty && !stdin,
    terminationMessagePath: isBasic && terminationMessagePath !== DEFAULT_MESSAGE_PATH,
    "volumeMounts (the host's files are at /)": mountsOf(pod, container, kind).includes('ignored'),
    'ports.hostPort': ports.some(({ hostPort, containerPort }) => hostPort && hostPort !== containerPort),
  };
}

/** The fields of the pod's spec that will have no effect. */
export function ignoredFields(pod: Pod, kind: RunKind): string[] {
  const { spec } = pod;
  const keysOf = (prefix: string, fields: object = {}): string[] =>
    Object.keys(fields)
      .filter((key) => kind === 'basic' || !HONOURED_SECURITY.includes(key))
      .map((key) => `${prefix}.${key}`);
  const ofPod = namesOfSet({
    hostAliases: spec.hostAliases,
    dnsConfig: spec.dnsConfig,
    subdomain: spec.subdomain,
    setHostnameAsFQDN: spec.setHostnameAsFQDN,
    hostUsers: spec.hostUsers === false,
    resources: spec.resources?.limits,
    ephemeralContainers: spec.ephemeralContainers,
    automountServiceAccountToken: kind === 'basic' && spec.automountServiceAccountToken,
  });
  const ofContainers = allContainers(pod).flatMap((container) => [
    ...namesOfSet(ignoredOfContainer(pod, container, kind)),
    ...keysOf('resources.limits', container.resources?.limits),
    ...keysOf('securityContext', container.securityContext),
  ]);
  return [...new Set([...ofPod, ...keysOf('securityContext', spec.securityContext), ...ofContainers])];
}
