import { ARCH_LABEL, namespaceTaint, OUTAGE_TAINTS } from '../kube/node-marks.ts';
import type { Container, PodSpec, Volume } from '../kube/objects.ts';
import { toNumber, wire } from '../protocol/envelope.ts';
import { shortHash } from '../protocol/pod-hashes.ts';
import { neededFeatures } from '../protocol/pod-needs.ts';
import {
  ADVERTISEMENT_LABEL,
  ALLOW_PREFIX,
  GROUP,
  GUEST_LABEL,
  NAMESPACE_KEY,
  NO_ACCOUNTS_ANNOTATION,
} from '../resources/names.ts';
import { containerOf } from './guest-container.ts';
import { GuestSecrets, type SecretBody } from './guest-secrets.ts';
import type { Terms } from './lender-context.ts';

/** In the order of their numbers. */
const RESTART_POLICIES = ['Always', 'OnFailure', 'Never'];

/** The borrower sees no device, so cannot move a service off a dead one. The gateway would lengthen the usual 300. */
const SERVICE_TOLERATIONS = OUTAGE_TAINTS.map((key) => ({
  key,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 240,
}));

export interface GuestPod {
  metadata: {
    namespace: string;
    name: string;
    labels: Record<string, string>;
    annotations: Record<string, string>;
  };
  spec: PodSpec;
}

/** The same after a restart, so that the API server refuses a second pod. */
export function guestName({ name, uid }: wire.PodSpec, architecture: string): string {
  const readable = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 46)
    .replace(/^-|-$/g, '');
  return `${readable || 'guest'}-${shortHash(Buffer.from(`${architecture}/${uid}`))}`;
}

function volumeOf(
  { name = '', emptyDir, files, hostPath }: wire.Volume.$Properties,
  secrets: GuestSecrets,
): Volume {
  if (hostPath) return { name, hostPath: { path: hostPath.path ?? '', type: hostPath.type } };
  if (files) return { name, secret: secrets.volumeOf(name, files.files ?? []) };
  const sizeLimit = toNumber(emptyDir?.sizeBytes);
  return {
    name,
    emptyDir: {
      medium: emptyDir?.inMemory ? 'Memory' : undefined,
      sizeLimit: sizeLimit ? String(sizeLimit) : undefined,
    },
  };
}

function sandboxOf(sandbox: wire.Sandbox.$Properties): Partial<PodSpec> {
  const { hostNetwork, hostPid, hostIpc, sharePid, hostname, dns, sysctls = {}, fsGroup, groups } = sandbox;
  const options = dns?.options
    ?.map((option) => option.split(/:(.*)/))
    .map(([name, value]) => ({ name, value }));
  return {
    hostNetwork,
    hostPID: hostPid,
    hostIPC: hostIpc,
    shareProcessNamespace: sharePid || undefined,
    hostname: hostname?.split('.')[0],
    dnsPolicy: dns?.alone ? 'None' : 'Default',
    dnsConfig: { nameservers: dns?.servers, searches: dns?.searches, options },
    securityContext: {
      fsGroup: fsGroup ?? undefined,
      supplementalGroups: groups,
      sysctls: Object.entries(sysctls).map(([name, value]) => ({ name, value })),
    },
  };
}

function groupsOf({ fsGroup, groups, strictGroups }: wire.PodSpec): Partial<PodSpec> {
  if (groups.length === 0 && !strictGroups) return {};
  return {
    securityContext: {
      fsGroup: fsGroup ?? undefined,
      supplementalGroups: groups,
      supplementalGroupsPolicy: strictGroups ? 'Strict' : undefined,
    },
  };
}

function portOf({
  containerPort = 0,
  hostPort,
  protocol,
  hostAddress,
}: wire.Sandbox.HostPort.$Properties): NonNullable<Container['ports']>[number] {
  return { containerPort, hostPort, protocol: protocol?.toUpperCase(), hostIP: hostAddress };
}

function placementOf(
  spec: wire.PodSpec,
  architecture: string,
  { namespace, selector }: Terms,
): Partial<PodSpec> {
  const matchExpressions = [
    ...(selector.matchExpressions ?? []),
    { key: ADVERTISEMENT_LABEL, operator: 'DoesNotExist' },
  ];
  return {
    nodeSelector: {
      ...selector.matchLabels,
      ...Object.fromEntries(neededFeatures(spec).map((feature) => [ALLOW_PREFIX + feature, 'true'])),
      [NAMESPACE_KEY]: namespace,
      [ARCH_LABEL]: architecture,
    },
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
      },
    },
    tolerations: [
      namespaceTaint(namespace),
      ...(spec.restartPolicy === wire.PodSpec.RestartPolicy.ALWAYS ? SERVICE_TOLERATIONS : []),
    ],
  };
}

/**
 * The lender's pod for a borrower's. It is built field by field from a spec in which every reference
 * is resolved, so the borrower has no way to name a Secret, an account or a volume of the lender's.
 */
export function guestPodOf(
  spec: wire.PodSpec,
  architecture: string,
  terms: Terms,
): { pod: GuestPod; secrets: Map<string, SecretBody> } {
  const name = guestName(spec, architecture);
  const secrets = new GuestSecrets(name);
  const withRole = (isMain: boolean): PodSpec['containers'] =>
    spec.containers
      .filter(({ role }) => (role === wire.ContainerSpec.Role.MAIN) === isMain)
      .map((container) => containerOf(container, Boolean(spec.sandbox), secrets));
  const ports = spec.sandbox?.ports?.map(portOf);
  const pod = {
    metadata: {
      name,
      namespace: terms.guestNamespace,
      labels: { [GUEST_LABEL]: name },
      annotations: {
        [`${GROUP}/borrowers-pod`]: `${spec.namespace}/${spec.name}`.slice(0, 320),
        ...((spec.noAccounts || !terms.allow.includes('privileged')) && { [NO_ACCOUNTS_ANNOTATION]: 'true' }),
      },
    },
    spec: {
      ...(spec.sandbox ? sandboxOf(spec.sandbox) : groupsOf(spec)),
      ...placementOf(spec, architecture, terms),
      resources: Object.keys(spec.requests).length > 0 ? { requests: spec.requests } : undefined,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      restartPolicy: RESTART_POLICIES[spec.restartPolicy],
      terminationGracePeriodSeconds: spec.graceSeconds,
      activeDeadlineSeconds: spec.deadlineSeconds || undefined,
      initContainers: withRole(false),
      containers: withRole(true).map((container, at) => (at === 0 ? { ...container, ports } : container)),
      volumes: spec.volumes.map((volume) => volumeOf(volume, secrets)),
      imagePullSecrets: secrets.pullSecretsOf(spec.containers),
      hostAliases: spec.hostAliases.map(({ address, names }) => ({ ip: address ?? '', hostnames: names })),
    },
  };
  return { pod, secrets: secrets.all };
}
