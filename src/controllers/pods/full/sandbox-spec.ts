import { hostPortsOf } from '../../../kube/host-ports.ts';
import type { Container, Pod } from '../../../kube/objects.ts';
import { CLUSTER_DOMAIN } from '../../../resources/names.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../../../resources/quantity.ts';
import { hostnameOf } from '../spec/environment.ts';
import { securityOf } from '../spec/security.ts';
import type { ImageSettings, Sandbox } from '../../../session/pod-spec.ts';

export const bytesOf = (quantity: string | undefined): number =>
  Math.min(Number(divideUp(parseQuantity(quantity), ONE)), Number.MAX_SAFE_INTEGER);
const millisOf = (quantity: string | undefined): number =>
  Math.min(Number(divideUp(parseQuantity(quantity), MILLI)), 2 ** 31);
const capabilityNames = (names: string[] = []): string[] =>
  names.map((name) => name.toUpperCase().replace(/^CAP_/, ''));

export function imageSettingsOf(pod: Pod, container: Container): ImageSettings {
  const { image, imagePullPolicy, resources: { limits, requests } = {}, lifecycle } = container;
  const security = securityOf(pod, container);
  return {
    image,
    pullPolicy: imagePullPolicy,
    memoryLimitBytes: bytesOf(limits?.memory),
    cpuLimitMillis: millisOf(limits?.cpu),
    cpuRequestMillis: millisOf(requests?.cpu),
    readOnlyRoot: security.readOnlyRootFilesystem,
    noNewPrivileges: security.allowPrivilegeEscalation === false,
    addCapabilities: capabilityNames(security.capabilities?.add),
    dropCapabilities: capabilityNames(security.capabilities?.drop),
    withoutSeccomp: security.seccompProfile?.type === 'Unconfined',
    withoutApparmor: security.appArmorProfile?.type === 'Unconfined',
    stopSignal: lifecycle?.stopSignal,
  };
}

/** The cluster's DNS is out of a device's reach, so every policy but None starts from the device's own settings. */
function dnsOf({ spec: { dnsPolicy, dnsConfig = {} } }: Pod): Sandbox['dns'] {
  const word = (text = ''): string => text.replace(/\s+/g, '');
  return {
    alone: dnsPolicy === 'None',
    servers: dnsConfig.nameservers,
    searches: dnsConfig.searches,
    options: dnsConfig.options?.map(({ name, value }) => word(value ? `${name}:${value}` : name)),
  };
}

function namesOf(pod: Pod): Pick<Sandbox, 'hostname' | 'aliases'> {
  const { subdomain, setHostnameAsFQDN, hostnameOverride } = pod.spec;
  if (hostnameOverride) return { hostname: hostnameOverride, aliases: [] };
  const short = hostnameOf(pod);
  const full = subdomain && `${short}.${subdomain}.${pod.metadata.namespace}.svc.${CLUSTER_DOMAIN}`;
  return { hostname: (setHostnameAsFQDN && full) || short, aliases: full ? [full, short] : [] };
}

export function sandboxOf(pod: Pod): Sandbox {
  const { hostNetwork, hostPID, hostIPC, shareProcessNamespace, securityContext = {} } = pod.spec;
  const ports = hostNetwork ? [] : hostPortsOf(pod);
  return {
    ...namesOf(pod),
    hostNetwork,
    hostPid: hostPID,
    hostIpc: hostIPC,
    sharePid: shareProcessNamespace,
    ports: ports.map(({ containerPort, hostPort, protocol, hostIP }) => ({
      containerPort,
      hostPort,
      protocol: protocol.toLowerCase(),
      hostAddress: hostIP,
    })),
    dns: dnsOf(pod),
    sysctls: Object.fromEntries(securityContext.sysctls?.map(({ name, value }) => [name, value]) ?? []),
    fsGroup: securityContext.fsGroup,
    groups: securityContext.supplementalGroups,
  };
}
