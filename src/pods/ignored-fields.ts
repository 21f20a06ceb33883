import type { Container, Pod } from '../kube/objects.ts';
import { allContainers } from '../kube/pod-facts.ts';
import { DEFAULT_MESSAGE_PATH } from '../protocol/vocabulary.ts';
import { PERIPHERAL_PREFIX } from '../resources/names.ts';
import { hasImages } from './images.ts';
import { mountedVolumes, mountsOf, typeOf, volumeOf } from './mounts.ts';
import { namesOfSet, type RunKind } from './support.ts';

type Runner = 'basic' | 'process' | 'engine';

const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;
const WRITABLE_VOLUMES = ['emptyDir', 'hostPath', 'persistentVolumeClaim'];
const USER_FIELDS = ['runAsUser', 'runAsGroup', 'runAsNonRoot', 'privileged'];
/** The keys of securityContext and of resources.limits that take effect. */
const HONOURED: Record<Runner, string[]> = {
  basic: [],
  process: USER_FIELDS,
  engine: [
    ...USER_FIELDS,
    'allowPrivilegeEscalation',
    'appArmorProfile',
    'capabilities',
    'fsGroup',
    'fsGroupChangePolicy',
    'readOnlyRootFilesystem',
    'seccompProfile',
    'supplementalGroups',
    'sysctls',
    'cpu',
    'memory',
  ],
};

function ofProcess(pod: Pod, container: Container): Record<string, unknown> {
  const mounts = mountsOf(pod, container).map((mount) => ({
    ...mount,
    volume: volumeOf(pod, mount) ?? mount,
  }));
  return {
    "volumeMounts (the host's files are at /)": mountsOf(pod, container).some(
      (mount) => volumeOf(pod, mount)?.hostPath?.path === '/' && mount.mountPath !== '/',
    ),
    'volumeMounts.readOnly': mounts.some(
      ({ readOnly, volume }) => readOnly && WRITABLE_VOLUMES.includes(typeOf(volume)),
    ),
    'ports.hostPort': container.ports?.some(
      ({ hostPort, containerPort }) => hostPort && hostPort !== containerPort,
    ),
    'lifecycle.stopSignal': container.lifecycle?.stopSignal,
  };
}

function ofContainer(pod: Pod, container: Container, runner: Runner): Record<string, unknown> {
  const { terminationMessagePath = DEFAULT_MESSAGE_PATH, tty, stdin, lifecycle } = container;
  const isBasic = runner === 'basic';
  const probes = PROBES.map((probe) =>
    isBasic ? [probe, container[probe]] : [`${probe}.grpc`, container[probe]?.grpc],
  );
  return {
    ...(Object.fromEntries(probes) as object),
    ...(isBasic && {
      lifecycle,
      tty: tty && !stdin,
      terminationMessagePath: terminationMessagePath !== DEFAULT_MESSAGE_PATH,
    }),
    ...(runner !== 'engine' && ofProcess(pod, container)),
    'volumeMounts.recursiveReadOnly': container.volumeMounts?.some(
      (each) => each.recursiveReadOnly === 'Enabled',
    ),
  };
}

function ofPod(pod: Pod, runner: Runner): Record<string, unknown> {
  const { hostAliases, dnsConfig, subdomain, setHostnameAsFQDN, automountServiceAccountToken, ...spec } =
    pod.spec;
  return {
    ...(runner === 'basic' && { hostAliases, automountServiceAccountToken }),
    ...(runner !== 'engine' && { dnsConfig, subdomain, setHostnameAsFQDN }),
    hostUsers: spec.hostUsers === false,
    resources: spec.resources?.limits,
    ephemeralContainers: spec.ephemeralContainers,
    'emptyDir.sizeLimit': mountedVolumes(pod).some(
      ({ emptyDir }) => emptyDir?.sizeLimit && emptyDir.medium !== 'Memory',
    ),
  };
}

/** The fields of the pod's spec that will have no effect. */
export function ignoredFields(pod: Pod, kind: RunKind): string[] {
  const runner = kind === 'basic' ? kind : hasImages(pod) ? 'engine' : 'process';
  const keysOf = (prefix: string, fields: object = {}): string[] =>
    Object.keys(fields)
      .filter((key) => !HONOURED[runner].includes(key) && !key.startsWith(PERIPHERAL_PREFIX))
      .map((key) => `${prefix}.${key}`);
  const ofContainers = allContainers(pod).flatMap((container) => [
    ...namesOfSet(ofContainer(pod, container, runner)),
    ...keysOf('resources.limits', container.resources?.limits),
    ...keysOf('securityContext', container.securityContext),
  ]);
  const ofSpec = [...namesOfSet(ofPod(pod, runner)), ...keysOf('securityContext', pod.spec.securityContext)];
  return [...new Set([...ofSpec, ...ofContainers])];
}
