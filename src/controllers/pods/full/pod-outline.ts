import type { Container, Pod } from '../../../kube/objects.ts';
import { allContainers, isSidecar } from '../../../kube/pod-facts.ts';
import { wire } from '../../../protocol/envelope.ts';
import { DEFAULT_MESSAGE_PATH } from '../../../protocol/vocabulary.ts';
import { expand } from '../spec/expand.ts';
import { isFleetPod, isNamedForOneRun } from '../run/fleet-pods.ts';
import { hasImages } from '../spec/images.ts';
import { mountedVolumes, mountsOf, volumeOf, type VolumeMount } from '../spec/mounts.ts';
import { hasOwnRestartTerms } from '../spec/restart-terms.ts';
import { securityOf } from '../spec/security.ts';
import { accountsOf, confinementOf } from './process-outline.ts';
import { imageRunOf, sandboxOf } from './sandbox-outline.ts';
import { volumeOutline } from './volumes.ts';

const { Role } = wire.ContainerSpec;
const POLICIES: Record<string, wire.PodSpec.RestartPolicy> = {
  OnFailure: wire.PodSpec.RestartPolicy.ON_FAILURE,
  Never: wire.PodSpec.RestartPolicy.NEVER,
};

const PROPAGATIONS: Record<string, wire.Mount.Propagation> = {
  HostToContainer: wire.Mount.Propagation.HOST_TO_CONTAINER,
  Bidirectional: wire.Mount.Propagation.BIDIRECTIONAL,
};

type Handler = NonNullable<NonNullable<Container['lifecycle']>['preStop']>;

const seconds = (count: number | undefined): number => Math.min(Math.max(count ?? 0, 0), 2 ** 32 - 1);

/** 0 for a name that the container does not have, which makes the action an error on the device. */
function portOf(port: string | number, { ports = [] }: Container): number {
  return typeof port === 'number' ? port : (ports.find(({ name }) => name === port)?.containerPort ?? 0);
}

function actionOf(handler: Handler | undefined, container: Container): wire.Action.$Properties | undefined {
  const { exec, httpGet, tcpSocket, sleep } = handler ?? {};
  if (tcpSocket) return { tcp: { host: tcpSocket.host, port: portOf(tcpSocket.port, container) } };
  if (!httpGet)
    return exec || sleep ? { exec: exec?.command, sleepSeconds: seconds(sleep?.seconds) } : undefined;
  const { host, port, path, scheme, httpHeaders = [] } = httpGet;
  const headers = httpHeaders.flatMap(({ name, value }) => [name, value]);
  return { http: { host, port: portOf(port, container), path, tls: scheme === 'HTTPS', headers } };
}

function probeOf(
  probe: Container['livenessProbe'],
  container: Container,
): wire.Probe.$Properties | undefined {
  const action = actionOf(probe, container);
  if (!probe || !action) return undefined;
  // A kubelet expands a probe's command from literal values alone.
  const literals = new Map(container.env?.map(({ name, value = '' }) => [name, value]));
  action.exec &&= action.exec.map((word) => expand(word, literals));
  const { initialDelaySeconds, periodSeconds, timeoutSeconds, successThreshold, failureThreshold } = probe;
  const graceSeconds = seconds(probe.terminationGracePeriodSeconds);
  return {
    action,
    initialDelaySeconds,
    periodSeconds,
    timeoutSeconds,
    successThreshold,
    failureThreshold,
    graceSeconds,
  };
}

function mountOf(pod: Pod, mount: VolumeMount): wire.Mount.$Properties {
  const { name, mountPath, subPath, readOnly, mountPropagation = '' } = mount;
  return {
    volume: name,
    path: mountPath,
    subPath,
    readOnly: readOnly || volumeOf(pod, mount)?.persistentVolumeClaim?.readOnly,
    propagation: PROPAGATIONS[mountPropagation],
  };
}

function settingsOf(pod: Pod, container: Container): wire.ContainerSpec.$Properties {
  const { name, workingDir, stdin, stdinOnce, tty, lifecycle, terminationMessagePath } = container;
  const { restartPolicy, restartPolicyRules } = container;
  const { runAsUser, runAsGroup, runAsNonRoot, privileged } = securityOf(pod, container);
  return {
    name,
    role: roleOf(pod, container),
    ...(hasOwnRestartTerms(pod, container) && { restartPolicy, restartPolicyRules }),
    workingDir,
    stdin,
    stdinOnce,
    tty,
    uid: runAsUser,
    gid: runAsGroup,
    runAsNonRoot,
    privileged,
    startupProbe: probeOf(container.startupProbe, container),
    livenessProbe: probeOf(container.livenessProbe, container),
    readinessProbe: probeOf(container.readinessProbe, container),
    postStart: actionOf(lifecycle?.postStart, container),
    preStop: actionOf(lifecycle?.preStop, container),
    terminationMessagePath:
      terminationMessagePath === DEFAULT_MESSAGE_PATH ? undefined : terminationMessagePath,
    terminationMessageFromLogs: container.terminationMessagePolicy === 'FallbackToLogsOnError',
    terminationMessageIsOutput: isFleetPod(pod) || undefined,
    mounts: mountsOf(pod, container).map((mount) => mountOf(pod, mount)),
    ...(hasImages(pod)
      ? { oci: imageRunOf(pod, container) }
      : { confinement: confinementOf(pod, container) }),
  };
}

function roleOf({ spec }: Pod, container: Container): wire.ContainerSpec.Role {
  if (spec.containers.includes(container)) return Role.MAIN;
  return isSidecar(container) ? Role.SIDECAR : Role.INIT;
}

/** All of a pod's spec for its device that needs nothing read from the cluster. */
export function podOutline(pod: Pod): wire.PodSpec.$Properties {
  const { uid, namespace, name } = pod.metadata;
  return {
    uid,
    namespace,
    name,
    onceByName: isNamedForOneRun(pod) || undefined,
    restartPolicy: POLICIES[pod.spec.restartPolicy ?? ''],
    graceSeconds: seconds(pod.spec.terminationGracePeriodSeconds),
    deadlineSeconds: seconds(pod.spec.activeDeadlineSeconds),
    containers: allContainers(pod).map((container) => settingsOf(pod, container)),
    ...(hasImages(pod) ? { sandbox: sandboxOf(pod) } : accountsOf(pod)),
    volumes: mountedVolumes(pod).map(volumeOutline),
    hostAliases: pod.spec.hostAliases?.map(({ ip, hostnames }) => ({ address: ip, names: hostnames })),
  };
}
