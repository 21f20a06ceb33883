/** What a device may announce in AgentInfo.capabilities. */
export type Capability =
  | 'kill'
  | 'credit'
  | 'usage'
  | 'metrics'
  | 'pods'
  | 'containers'
  | 'renew'
  | 'discovery'
  | 'health'
  | 'standby'
  | 'upgrade'
  | 'restart-rules'
  | 'host-addresses'
  | 'confinement'
  | 'ping'
  | 'slices'
  /** The gateway gives it to a stock device, which runs its dialect's jobs and nothing else. */
  | 'stock';

/** What a device's owner may allow. */
export const ALLOWED_FEATURES = [
  'containers',
  'host',
  'exec',
  'port-forward',
  'peripherals',
  'upgrade',
  'host-network',
  'host-path',
  'privileged',
] as const;
export type AllowedFeature = (typeof ALLOWED_FEATURES)[number];

export function isAllowedFeature(feature: string): feature is AllowedFeature {
  return (ALLOWED_FEATURES as readonly string[]).includes(feature);
}

export function notAllowed(what: string, feature: AllowedFeature): string {
  return `the device does not allow ${what}: its owner must add "${feature}" to the agent's --allow`;
}

export const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** The exit code of a program that could not be started. */
export const START_ERROR_CODE = 128;

export function defaultTopicNamespace(device: string): string {
  return `motelet/${device}`;
}

/** Under motelet/, a device has its default and no other. */
export function isReservedTopic(topicNamespace: string, device: string): boolean {
  return topicNamespace.split('/')[0] === 'motelet' && topicNamespace !== defaultTopicNamespace(device);
}

/** A container's key in a UsageMsg. With no arguments, the agent's own. */
export function usageKey(podUid = '', container = ''): number {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(`${podUid}/${container}`)) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash >>> 0;
}

/** What an interactive container with no command of its own runs. */
export const SHELL_COMMAND = ['sh', '-c', 'command -v bash >/dev/null && exec bash; exec sh'];

/** The reason of a pod or container whose outcome is unknown. It is never started again. */
export const INTERRUPTED = 'Interrupted';
/** The exit code that goes with it, and with SIGKILL. */
export const KILLED_CODE = 137;

export const DEADLINE_EXCEEDED = {
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
};

/** In a container's command and environment, these stand for the addresses that the device gives its pod. */
export const POD_IP_MARKS = { first: '\0ip\0', all: '\0ips\0' };
/** And these for its own, if it has the capability "host-addresses". */
export const HOST_IP_MARKS = { first: '\0hostip\0', all: '\0hostips\0' };

export const DEFAULT_MESSAGE_PATH = '/dev/termination-log';

/** A longer delay makes a timer fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Refusals that a device with a certificate acts on. */
export const AWAITING_APPROVAL = 'AwaitingApproval';
export const NOT_ENROLLED = 'NotEnrolled';

/** For one device. */
export const MAX_DISCOVERED = 1024;
export const MAX_PERIPHERALS = 2048;
/** Of the descriptions of all its things, as they are encoded. */
export const MAX_THINGS_BYTES = 2 * 1024 * 1024;

/** For one Offer; `resources` and `images` are for each of its platforms. */
export const OFFER_LIMITS = { platforms: 8, resources: 32, images: 50, imageName: 255, validSeconds: 1800 };
export const ARCHITECTURE_PATTERN = /^[a-z0-9]{1,16}$/;

/** In a host pod, a device with the capability "upgrade" takes this command for a new agent. */
export const UPGRADE_COMMAND = 'motelet.internal/upgrade';
export const MAX_BUNDLE = 16 * 1024 * 1024;
