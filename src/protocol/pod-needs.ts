import { wire } from './envelope.ts';
import { notAllowed, type AllowedFeature } from './vocabulary.ts';

/** What is read of a pod's spec: the gateway has it in its own terms, and a device has it decoded. */
interface Pod {
  containers?: Container[];
  volumes?: { hostPath?: object }[];
  sandbox?: {
    hostNetwork?: boolean;
    hostPid?: boolean;
    hostIpc?: boolean;
    ports?: { hostPort?: number }[];
    sysctls?: Record<string, string>;
  };
}

interface Container {
  uid?: number | null;
  gid?: number | null;
  privileged?: boolean;
  runAsNonRoot?: boolean;
  startupProbe?: { action?: Action };
  livenessProbe?: { action?: Action };
  readinessProbe?: { action?: Action };
  postStart?: Action;
  preStop?: Action;
  mounts?: { propagation?: string | wire.Mount.Propagation }[];
  oci?: { addCapabilities?: string[]; withoutSeccomp?: boolean; withoutApparmor?: boolean };
}

interface Action {
  http?: { host?: string };
  tcp?: { host?: string };
}

/** Whether the pod asks for it, the feature that allows it, and what to call it. */
type Need = [asked: unknown, feature: AllowedFeature, what: string];

/** Every engine gives a container these unasked, so adding one back after dropping all gains nothing. */
const USUAL_CAPABILITIES = [
  'CHOWN',
  'DAC_OVERRIDE',
  'FOWNER',
  'FSETID',
  'KILL',
  'NET_BIND_SERVICE',
  'SETFCAP',
  'SETGID',
  'SETPCAP',
  'SETUID',
];
/** Those that a kubelet calls safe. */
const SAFE_SYSCTL =
  /^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_port_range|ip_local_reserved_ports|ip_unprivileged_port_start|ping_group_range|tcp_(syncookies|keepalive_(time|intvl|probes)|fin_timeout|rmem|wmem)))$/;

function needsOfProcesses({ containers = [] }: Pod): Need[] {
  const asRoot = ({ uid, gid, privileged, runAsNonRoot }: Container): unknown =>
    !(runAsNonRoot && uid === 0) && (uid === 0 || gid === 0 || privileged);
  return [
    [true, 'host', 'process pods'],
    [containers.some(asRoot), 'privileged', 'processes as root'],
  ];
}

/** The agent makes such a call from the device's own network. */
function callsAnotherHost(container: Container): boolean {
  const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
  const actions = [container.postStart, container.preStop, ...probes.map((probe) => probe?.action)];
  return actions.some((action) => (action?.http ?? action?.tcp)?.host);
}

function needsOfContainer(container: Container): Need[] {
  const { privileged, mounts = [] } = container;
  const oci = container.oci ?? {};
  const added = oci.addCapabilities?.find((name) => !USUAL_CAPABILITIES.includes(name));
  const sharesMounts = mounts.some(
    ({ propagation }) =>
      propagation === 'Bidirectional' || propagation === wire.Mount.Propagation.BIDIRECTIONAL,
  );
  return [
    [privileged || sharesMounts, 'privileged', 'privileged containers'],
    [added !== undefined, 'privileged', `the capability ${added}`],
    [oci.withoutSeccomp || oci.withoutApparmor, 'privileged', 'unconfined containers'],
    [callsAnotherHost(container), 'host-network', 'probes and hooks that name a host'],
  ];
}

function needsOfContainers({ sandbox = {}, volumes = [], containers = [] }: Pod): Need[] {
  const sysctl = Object.keys(sandbox.sysctls ?? {}).find((name) => !SAFE_SYSCTL.test(name));
  return [
    [true, 'containers', 'containers'],
    [sandbox.hostNetwork, 'host-network', "the host's network"],
    [sandbox.ports?.some(({ hostPort = 0 }) => hostPort < 1024), 'host-network', 'host ports below 1024'],
    [volumes.some(({ hostPath }) => hostPath), 'host-path', 'hostPath and local volumes'],
    [sandbox.hostPid || sandbox.hostIpc, 'privileged', 'hostPID or hostIPC'],
    [sysctl !== undefined, 'privileged', `the sysctl ${sysctl}`],
    ...containers.flatMap(needsOfContainer),
  ];
}

function needsOf(pod: Pod): Need[] {
  return (pod.sandbox ? needsOfContainers(pod) : needsOfProcesses(pod)).filter(([asked]) => asked);
}

export function neededFeatures(pod: Pod): AllowedFeature[] {
  return [...new Set(needsOf(pod).map(([, feature]) => feature))];
}

/** What the pod needs that the device's owner has not allowed, if anything. The gateway and the agent both ask. */
export function unmetNeed(pod: Pod, allow: readonly string[]): string | undefined {
  const unmet = needsOf(pod).find(([, feature]) => !allow.includes(feature));
  return unmet && notAllowed(unmet[2], unmet[1]);
}
