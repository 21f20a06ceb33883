import type { Container, Pod } from '../../../kube/objects.ts';
import { allContainers, isSidecar } from '../../../kube/pod-facts.ts';
import { DEFAULT_MESSAGE_PATH } from '../../../protocol/vocabulary.ts';
import { expand } from '../spec/expand.ts';
import { isFleetPod, isNamedForOneRun } from '../run/fleet-pods.ts';
import { hasImages } from '../spec/images.ts';
import { mountedVolumes, mountsOf, volumeOf, type VolumeMount } from '../spec/mounts.ts';
import { hasOwnRestartTerms } from '../spec/restart-terms.ts';
import { securityOf } from '../spec/security.ts';
import { accountsOf, confinementOf } from './process-spec.ts';
import { imageSettingsOf, sandboxOf } from './sandbox-spec.ts';
import { staticVolumeOf } from './volumes.ts';
import type { Action, ContainerSpec, Mount, PodSpec, Probe } from '../../../session/pod-spec.ts';

type Handler = NonNullable<NonNullable<Container['lifecycle']>['preStop']>;

const seconds = (count: number | undefined): number => Math.min(Math.max(count ?? 0, 0), 2 ** 32 - 1);

/** 0 for a name that the container does not have, which makes the action an error on the device. */
function portOf(port: string | number, { ports = [] }: Container): number {
  return typeof port === 'number' ? port : (ports.find(({ name }) => name === port)?.containerPort ?? 0);
}

function actionOf(handler: Handler | undefined, container: Container): Action | undefined {
  const { exec, httpGet, tcpSocket, sleep } = handler ?? {};
  if (tcpSocket) return { tcp: { host: tcpSocket.host, port: portOf(tcpSocket.port, container) } };
  if (!httpGet)
    return exec || sleep ? { exec: exec?.command, sleepSeconds: seconds(sleep?.seconds) } : undefined;
  const { host, port, path, scheme, httpHeaders: headers = [] } = httpGet;
  return { http: { host, port: portOf(port, container), path, tls: scheme === 'HTTPS', headers } };
}

function probeOf(probe: Container['livenessProbe'], container: Container): Probe | undefined {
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

function mountOf(pod: Pod, mount: VolumeMount): Mount {
  const { name, mountPath, subPath, readOnly, mountPropagation } = mount;
  return {
    volume: name,
    path: mountPath,
    subPath,
    readOnly: readOnly || volumeOf(pod, mount)?.persistentVolumeClaim?.readOnly,
    propagation: mountPropagation,
  };
}

function settingsOf(pod: Pod, container: Container): ContainerSpec {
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
    terminationMessageIsOutput: isFleetPod(pod),
    mounts: mountsOf(pod, container).map((mount) => mountOf(pod, mount)),
    ...(hasImages(pod)
      ? { oci: imageSettingsOf(pod, container) }
      : { confinement: confinementOf(pod, container) }),
  };
}

function roleOf({ spec }: Pod, container: Container): ContainerSpec['role'] {
  if (spec.containers.includes(container)) return 'main';
  return isSidecar(container) ? 'sidecar' : 'init';
}

/** All of a pod's spec for its device that needs nothing read from the cluster. */
export function staticSpecOf(pod: Pod): PodSpec {
  const { uid, namespace, name } = pod.metadata;
  return {
    uid,
    namespace,
    name,
    onceByName: isNamedForOneRun(pod),
    restartPolicy: pod.spec.restartPolicy,
    graceSeconds: seconds(pod.spec.terminationGracePeriodSeconds),
    deadlineSeconds: seconds(pod.spec.activeDeadlineSeconds),
    containers: allContainers(pod).map((container) => settingsOf(pod, container)),
    ...(hasImages(pod) ? { sandbox: sandboxOf(pod) } : accountsOf(pod)),
    volumes: mountedVolumes(pod).map(staticVolumeOf),
    hostAliases: pod.spec.hostAliases?.map(({ ip, hostnames }) => ({ address: ip, names: hostnames })),
  };
}
