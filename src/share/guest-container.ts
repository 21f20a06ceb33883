import type { Container } from '../kube/objects.ts';
import { wire } from '../protocol/envelope.ts';
import { HOST_IMAGE } from '../resources/names.ts';
import { literal, type GuestSecrets } from './guest-secrets.ts';

/** In the order of their numbers. */
const PULL_POLICIES = ['IfNotPresent', 'Always', 'Never'];
const PROPAGATIONS = [undefined, 'HostToContainer', 'Bidirectional'];

type Spec = wire.ContainerSpec.$Properties;
type Handler = NonNullable<NonNullable<Container['lifecycle']>['preStop']>;

function handlerOf(
  action: wire.Action.$Properties | undefined,
  escape = (word: string) => word,
): Handler | undefined {
  if (!action) return undefined;
  const { exec = [], http, tcp, sleepSeconds = 0 } = action;
  if (tcp) return { tcpSocket: { host: tcp.host, port: tcp.port ?? 0 } };
  if (!http)
    return exec.length > 0 ? { exec: { command: exec.map(escape) } } : { sleep: { seconds: sleepSeconds } };
  const { host, port = 0, path, tls, headers = [] } = http;
  const httpHeaders = headers.flatMap((name, at) =>
    at % 2 === 0 ? { name, value: headers[at + 1] ?? '' } : [],
  );
  return { httpGet: { host, port, path, scheme: tls ? 'HTTPS' : 'HTTP', httpHeaders } };
}

function probeOf(probe: wire.Probe.$Properties | undefined): Container['livenessProbe'] {
  if (!probe) return undefined;
  const {
    action,
    graceSeconds,
    initialDelaySeconds,
    periodSeconds,
    timeoutSeconds,
    successThreshold,
    failureThreshold,
  } = probe;
  return {
    ...handlerOf(action, literal),
    initialDelaySeconds,
    periodSeconds,
    timeoutSeconds,
    successThreshold,
    failureThreshold,
    terminationGracePeriodSeconds: graceSeconds || undefined,
  };
}

function securityOf({
  uid,
  gid,
  runAsNonRoot,
  privileged,
  oci,
  confinement,
}: Spec): Container['securityContext'] {
  const unconfined = { type: 'Unconfined' };
  return {
    runAsUser: uid ?? undefined,
    runAsGroup: gid ?? undefined,
    runAsNonRoot: runAsNonRoot || undefined,
    privileged: privileged || undefined,
    ...(confinement && {
      readOnlyRootFilesystem: confinement.readOnlyRoot || undefined,
      allowPrivilegeEscalation: confinement.noNewPrivileges ? false : undefined,
      capabilities: { add: confinement.keepCapabilities, drop: confinement.dropCapabilities },
    }),
    ...(oci && {
      readOnlyRootFilesystem: oci.readOnlyRoot,
      allowPrivilegeEscalation: oci.noNewPrivileges ? false : undefined,
      capabilities: { add: oci.addCapabilities, drop: oci.dropCapabilities },
      seccompProfile: oci.withoutSeccomp ? unconfined : undefined,
      appArmorProfile: oci.withoutApparmor ? unconfined : undefined,
    }),
  };
}

/** A quota refuses a container that states no request. */
function resourcesOf({ requests, limits }: Spec): Container['resources'] {
  return { requests: { cpu: limits?.cpu ?? '0', memory: limits?.memory ?? '0', ...requests }, limits };
}

function lifecycleOf({ postStart, preStop }: Spec): Container['lifecycle'] {
  return (postStart ?? preStop) && { postStart: handlerOf(postStart), preStop: handlerOf(preStop) };
}

function restartRulesOf({ restartPolicyRules = [] }: Spec): Container['restartPolicyRules'] {
  if (restartPolicyRules.length === 0) return undefined;
  return restartPolicyRules.map(({ exitCodes }) => ({
    action: 'Restart',
    exitCodes: { operator: exitCodes?.operator ?? '', values: exitCodes?.values },
  }));
}

/** A container of a resolved pod, as Kubernetes has it. `hasImage` is what the pod declares, which the checks went by. */
export function containerOf(spec: Spec, hasImage: boolean, secrets: GuestSecrets): Container {
  const { name = '', command = [], mounts = [], workingDir, stdin, stdinOnce, tty } = spec;
  const oci = hasImage ? (spec.oci ?? {}) : undefined;
  return {
    name,
    workingDir,
    stdin,
    stdinOnce,
    tty,
    image: oci ? oci.image : HOST_IMAGE,
    imagePullPolicy: PULL_POLICIES[oci?.pullPolicy ?? 0],
    command: command.map(literal),
    args: oci?.args?.map(literal),
    env: secrets.environmentOf(spec),
    resources: resourcesOf(spec),
    restartPolicy: spec.role === wire.ContainerSpec.Role.SIDECAR ? 'Always' : spec.restartPolicy || undefined,
    restartPolicyRules: restartRulesOf(spec),
    securityContext: securityOf({ ...spec, oci }),
    startupProbe: probeOf(spec.startupProbe),
    livenessProbe: probeOf(spec.livenessProbe),
    readinessProbe: probeOf(spec.readinessProbe),
    lifecycle: lifecycleOf(spec),
    terminationMessagePath: spec.terminationMessagePath,
    terminationMessagePolicy: spec.terminationMessageFromLogs ? 'FallbackToLogsOnError' : undefined,
    volumeMounts: mounts.map(({ volume = '', path = '', subPath, readOnly, propagation = 0 }) => ({
      name: volume,
      mountPath: path,
      subPath,
      readOnly,
      mountPropagation: PROPAGATIONS[propagation],
    })),
  };
}
