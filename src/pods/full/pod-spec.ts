import type { Container, Pod } from '../../kube/objects.ts';
import { encodeBody, wire } from '../../protocol/envelope.ts';
import { SHELL_COMMAND } from '../../protocol/vocabulary.ts';
import { ConfigError, resolveCommand, type Sources } from '../environment.ts';
import { expand } from '../expand.ts';
import { allContainers, isSidecar } from '../pod-status.ts';
import { breaksNonRoot, DEFAULT_MESSAGE_PATH, securityOf } from '../support.ts';

const { Role } = wire.ContainerSpec;
const POLICIES: Record<string, wire.PodSpec.RestartPolicy> = {
  OnFailure: wire.PodSpec.RestartPolicy.ON_FAILURE,
  Never: wire.PodSpec.RestartPolicy.NEVER,
};

type Handler = NonNullable<NonNullable<Container['lifecycle']>['preStop']>;
export type FilesOf = (container: Container) => Promise<Record<string, Uint8Array>>;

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

async function howToRun(
  container: Container,
  sources: Sources,
  filesOf: FilesOf,
): Promise<wire.ContainerSpec.$Properties> {
  const { name, namespace, uid } = sources.pod.metadata;
  if (breaksNonRoot(sources.pod, container)) {
    throw new ConfigError(
      `container's runAsUser breaks non-root policy (pod: "${name}_${namespace}(${uid})", container: ${container.name})`,
    );
  }
  const { command, args, env } = await resolveCommand(container, sources);
  return {
    command: command.length + args.length > 0 ? [...command, ...args] : SHELL_COMMAND,
    env,
    files: await filesOf(container),
  };
}

/** What needs nothing resolved. A running container keeps all this even while it could not be started. */
function settingsOf(pod: Pod, container: Container): wire.ContainerSpec.$Properties {
  const { name, workingDir, stdin, stdinOnce, tty, lifecycle, terminationMessagePath } = container;
  const { runAsUser, runAsGroup, runAsNonRoot, privileged } = securityOf(pod, container);
  return {
    name,
    role: roleOf(pod, container),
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
  };
}

function roleOf({ spec }: Pod, container: Container): wire.ContainerSpec.Role {
  if (spec.containers.includes(container)) return Role.MAIN;
  return isSidecar(container) ? Role.SIDECAR : Role.INIT;
}

/** The pod as a device needs it, encoded: only the values that its containers use, and the same bytes for the same pod. */
export async function resolvePod(sources: Sources, filesOf: FilesOf): Promise<Uint8Array> {
  const { pod } = sources;
  const containers = allContainers(pod).map(async (container) => {
    const details = await howToRun(container, sources, filesOf).catch((error: unknown) => {
      if (error instanceof ConfigError) return { configError: error.message };
      throw error;
    });
    return { ...settingsOf(pod, container), ...details };
  });
  const { uid, namespace, name } = pod.metadata;
  return encodeBody(wire.PodSpec, {
    uid,
    namespace,
    name,
    restartPolicy: POLICIES[pod.spec.restartPolicy ?? ''],
    graceSeconds: seconds(pod.spec.terminationGracePeriodSeconds),
    deadlineSeconds: seconds(pod.spec.activeDeadlineSeconds),
    containers: await Promise.all(containers),
  });
}
