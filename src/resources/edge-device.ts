import * as z from 'zod';
import { borrowingSpec } from './advertisement.ts';
import { roleSpec } from './role-spec.ts';
import { PHASES } from './device-phase.ts';
import { authStatus } from './enrolment-record.ts';
import { DNS_LABEL_PATTERN, DNS_NAME_PATTERN, RETIRE_ANNOTATION } from './names.ts';
import { memberSpec, memberStatus } from './pool-member.ts';
import {
  condition,
  duration,
  labelValue,
  rule,
  taint,
  timestamp,
  type CustomResource,
  type ResourceDefinition,
} from './schema.ts';
import { STOCK_DIALECT_NAMES } from './stock-dialects.ts';

export const MAX_PASSWORDS = 4;
export const MAX_PODS = 1000;
export const MAX_SEEN_TOPICS = 64;

const auth = z.object({
  publicKeys: z
    .array(z.string().regex(/^sha256:[0-9a-f]{64}$/))
    .max(4)
    .default([])
    .describe(
      "A certificate from the gateway's CA lets the device in if its key is among these, and was not revoked.",
    ),
  revoked: z
    .boolean()
    .optional()
    .describe(
      'Setting it revokes the passwords and keys that it has, and keeps it out when an external broker lets it in.',
    ),
  expiredGrace: duration
    .default('8760h')
    .describe('For how long after its certificate has expired the device may still renew it by itself.'),
  passwordHashes: z
    .array(z.string().regex(/^(sha256:[0-9a-fA-F]{64}|scrypt:[0-9a-f]{32}:[0-9a-f]{64})$/))
    .max(MAX_PASSWORDS)
    .default([])
    .describe(
      'Any of these lets the device in: "sha256:<hex>" for a generated secret, scrypt for a chosen one.',
    ),
});

const connectivity = z.object({
  offlineAfter: duration
    .default('10s')
    .describe('How long the link may be down before the Node is NotReady.'),
  wakeInterval: duration
    .optional()
    .describe(
      'It sleeps between connections, and connects at least this often. Overrides what the device declares.',
    ),
  mqtt: z
    .object({
      dialect: z
        .enum(['motelet', ...STOCK_DIALECT_NAMES])
        .optional()
        .describe('The only dialect that it speaks. By default that is recognised from its topics.'),
      topicNamespace: z
        .string()
        .max(200)
        .regex(/^[^/+#$\s]+(\/[^/+#\s]+)*$/)
        .meta(rule("!self.endsWith('/json')", 'must not end in /json'))
        .optional()
        .describe(
          'The prefix of its topics: motelet/<namespace>/<name>, or any unclaimed one outside motelet/.',
        ),
    })
    .prefault({}),
});

const node = z.object({
  labels: z.record(z.string(), labelValue).default({}).describe('Added to the Node.'),
  annotations: z.record(z.string(), z.string().max(16384)).default({}).describe('Added to the Node.'),
  taints: z.array(taint).max(32).default([]).describe('Added to the Node.'),
  metrics: z
    .object({
      interval: duration
        .default('3m')
        .describe('How often it reports its usage while someone scrapes it; 0s is never.'),
      collect: z
        .array(z.string().min(1).max(64))
        .min(1)
        .max(64)
        .default(['cpu', 'filesystem', 'loadavg', 'meminfo', 'netdev'])
        .describe("The node_exporter collectors behind its Node's /metrics."),
      extraArgs: z.array(z.string().max(512)).max(64).default([]).describe("Options for arhat's collectors."),
    })
    .prefault({}),
  timers: z
    .object({
      forceSyncInterval: duration.default('0s').describe('How often to ask for its conditions; 0s is never.'),
    })
    .prefault({}),
});

const podRange = (family: 4 | 6, minPrefix: number, maxPrefix: number): z.ZodOptional<z.ZodString> =>
  z
    .string()
    .max(49)
    .meta(
      rule(
        `isCIDR(self) && cidr(self).ip().family() == ${family} && cidr(self).ip().isGlobalUnicast() && ` +
          `cidr(self).prefixLength() >= ${minPrefix} && cidr(self).prefixLength() <= ${maxPrefix}`,
        `must be an IPv${family} unicast range from /${minPrefix} to /${maxPrefix}`,
      ),
    )
    .optional()
    .describe(`Its containers' IPv${family} addresses; by default the range that the cluster gave its Node.`);

const dnsLabel = z.string().max(63).regex(DNS_LABEL_PATTERN);

const pod = z.object({
  ipv4CIDR: podRange(4, 16, 30),
  ipv6CIDR: podRange(6, 48, 126),
  allocatable: z
    .int32()
    .min(0)
    .max(MAX_PODS)
    .default(16)
    .describe('How many pods it takes at once, besides its host pod.'),
  offlineTolerance: duration
    .default('168h')
    .describe('How long it may be offline before its pods are evicted.'),
  hostPod: z
    .boolean()
    .default(true)
    .describe('Whether it has a pod of its own name, for kubectl exec on the host.'),
  ignoreFields: z
    .array(z.string().min(1).max(128))
    .max(64)
    .optional()
    .describe(
      'Fields of pods that it may go without, as a refusal names them. Such a pod runs, and says so.',
    ),
  allowedNamespaces: z
    .array(dnsLabel)
    .max(256)
    .default([])
    .describe(
      'Other namespaces whose pods it runs and whose Services it may list, if they name its namespace in motelet.dev/device-namespaces.',
    ),
});

const spec = z
  .object({
    nodeName: z
      .string()
      .max(63)
      .regex(DNS_NAME_PATTERN)
      .optional()
      .describe(
        "The name of its Node; by default the device's own. Dots become dashes, as cluster DNS may publish it. It cannot be changed.",
      ),
    disabled: z.boolean().default(false).describe('Disconnects the device and keeps it out.'),
    awaitingApproval: z
      .boolean()
      .default(false)
      .describe('It has joined, and is kept out until "motelet device approve".'),
    ...roleSpec.shape,
    ...borrowingSpec,
    auth: auth.prefault({}),
    connectivity: connectivity.prefault({}),
    node: node.prefault({}),
    pod: pod.prefault({}),
    pool: memberSpec.optional().describe('How it behaves if a DevicePool selects it.'),
    services: z
      .array(
        z.object({ name: dnsLabel, namespace: dnsLabel.optional().describe("By default the device's own.") }),
      )
      .max(64)
      .default([])
      .describe("The cluster's Services that its pods reach by name, over TCP, through its link."),
  })
  .meta(
    rule(
      'has(self.nodeName) ? has(oldSelf.nodeName) && self.nodeName == oldSelf.nodeName : !has(oldSelf.nodeName)',
      'nodeName cannot be changed',
    ),
  );

const timedCause = z.object({ time: timestamp, reason: z.string(), message: z.string() });

const advice = z.object({ reason: z.string(), problem: z.string(), action: z.string() });

const status = z.object({
  observedGeneration: z.int().optional(),
  phase: z
    .string()
    .optional()
    .describe(`One of ${PHASES.join(', ')}.`),
  advice: z.array(advice).optional().describe('What is wrong and what to do, the most pressing first.'),
  install: z
    .object({
      attempt: z.int(),
      state: z.string().describe('Waiting, Running, Succeeded or Failed.'),
      since: timestamp.optional().describe('While it is Waiting.'),
      pod: z.string().optional(),
      reason: z.string().optional(),
      message: z.string().optional(),
    })
    .optional(),
  auth: authStatus.optional().describe('Its credentials, where revocations and approvals add to spec.auth.'),
  ...memberStatus,
  reserved: z.record(z.string(), z.string()).optional().describe("What the device's owner keeps from pods."),
  nodeName: z.string().optional().describe('Its Node, once it has one.'),
  assignedNodeName: z
    .string()
    .optional()
    .describe("Its Node's name, where the one that it asks for could shadow a name in DNS."),
  topicNamespace: z.string().optional().describe('The topic namespace that it holds.'),
  conditions: z.array(condition).optional(),
  connection: z
    .object({
      connected: z.boolean().optional().describe('Stays true through a loss shorter than offlineAfter.'),
      since: timestamp.optional().describe('When `connected` last changed.'),
      wakeBy: timestamp.optional().describe('While it sleeps: when it is due back.'),
      gateway: z.string().optional().describe('The replica that looks after it, by its kubelet address.'),
      instance: z.string().optional().describe('Changes each time that its agent starts.'),
      address: z.string().optional().describe('Where it last connected from.'),
      lastDisconnect: timedCause.optional().describe('Why it last left.'),
      bytes: z
        .object({ received: z.int(), sent: z.int(), time: timestamp })
        .optional()
        .describe('From and to the device over all its links, TLS included and TCP/IP not, as of `time`.'),
      lastRefusal: timedCause
        .optional()
        .describe('Why a login in its name, or something that it sent, was last refused.'),
    })
    .optional(),
  mqtt: z
    .object({
      problems: z.array(z.string()).optional().describe('What it has sent that could not be used.'),
      topics: z
        .array(z.object({ topic: z.string(), sample: z.string() }))
        .optional()
        .describe(
          'The last that it has published to and no dialect explains. A sample leaves out long text.',
        ),
      subscriptions: z.array(z.string()).optional().describe('Those of a device that speaks no dialect.'),
    })
    .optional()
    .describe('Of a stock device.'),
  agent: z
    .object({
      name: z.string().optional(),
      version: z.string().optional(),
      capabilities: z.array(z.string()).optional(),
      allow: z.array(z.string()).optional(),
      bundle: z.string().optional().describe('The SHA-256 of its file, if it allows upgrades.'),
      rollback: z
        .object({ attempt: z.string(), reason: z.string() })
        .optional()
        .describe('The last upgrade, if that failed.'),
    })
    .optional()
    .describe('What the device announced about its software.'),
});

/** The API server fills in the defaults, so a stored device has them all. */
export type EdgeDevice = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type EdgeDeviceSpecInput = z.input<typeof spec>;
export type EdgeDeviceStatus = z.output<typeof status>;
export type Advice = z.output<typeof advice>;
export type TimedCause = z.output<typeof timedCause>;

type WithAuth = Pick<EdgeDevice, 'spec' | 'status'>;

export function hasCredentials({ spec: { auth }, status }: WithAuth): boolean {
  return (status?.auth?.accepted.length ?? auth.passwordHashes.length + auth.publicKeys.length) > 0;
}

/** Whether its spec alone says that it is revoked. */
export function isMarkedRevoked({ spec }: WithAuth): boolean {
  return spec.auth.revoked === true && !hasCredentials({ spec });
}

export function isRetiring({ metadata }: EdgeDevice): boolean {
  return metadata.annotations?.[RETIRE_ANNOTATION] === 'true';
}

export function isRevoked(device: WithAuth): boolean {
  const auth = device.status?.auth;
  if (!auth) return isMarkedRevoked(device);
  return !hasCredentials(device) && !auth.approval && (auth.barred ?? auth.revoked.length > 0);
}

export const edgeDeviceDefinition: ResourceDefinition = {
  kind: 'EdgeDevice',
  plural: 'edgedevices',
  shortNames: ['ed', 'eds'],
  description: 'A device that may connect to the gateway, and appears as a Node.',
  spec,
  status,
  rules: [{ rule: 'self.metadata.name.size() <= 63', message: 'the name must be at most 63 characters' }],
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    { name: 'Node', type: 'string', jsonPath: '.status.nodeName' },
    { name: 'Connected', type: 'boolean', jsonPath: '.status.connection.connected' },
    { name: 'Since', type: 'date', jsonPath: '.status.connection.since' },
    { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
    { name: 'Problem', type: 'string', jsonPath: '.status.advice[0].problem', priority: 1 },
    { name: 'Pool', type: 'string', jsonPath: '.status.pool.name', priority: 1 },
    { name: 'Agent', type: 'string', jsonPath: '.status.agent.version', priority: 1 },
    { name: 'Refused', type: 'string', jsonPath: '.status.connection.lastRefusal.reason', priority: 1 },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};
