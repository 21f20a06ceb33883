import * as z from 'zod';
import { DNS_LABEL_PATTERN, DNS_NAME_PATTERN, HOST_IMAGE } from './names.ts';
import { atLeastASecond, duration, rule } from './schema.ts';

/** The cluster's own workloads select on these. */
const RESERVED_ROLES = ['control-plane', 'master', 'etcd'];

const dnsLabel = z.string().max(63).regex(DNS_LABEL_PATTERN);
const command = z.array(z.string().max(16384)).min(1).max(64);
const threshold = z.int32().min(1).max(100);

const check = z
  .object({
    name: dnsLabel.describe('Its condition is health.motelet.dev/<name>.'),
    command: command.optional().describe('Passes if it exits with 0.'),
    port: z
      .int32()
      .min(1)
      .max(65535)
      .optional()
      .describe("Passes if this TCP port of the device's loopback accepts."),
    url: z
      .string()
      .max(2048)
      .regex(/^https?:\/\/[^\s/?#@]+([/?]\S*)?$/)
      .meta(rule('isURL(self)', 'must be a URL'))
      .optional()
      .describe('Passes if a GET from the device gives a status from 200 to 399. No certificate is checked.'),
    critical: z.boolean().default(false).describe('While it fails, the Node is not Ready.'),
    period: atLeastASecond.default('30s'),
    timeout: atLeastASecond.default('5s'),
    failureThreshold: threshold.default(3).describe('It fails after so many failures in a row.'),
    successThreshold: threshold.default(1).describe('It passes after so many successes in a row.'),
  })
  .meta(
    rule(
      '[has(self.command), has(self.port), has(self.url)].exists_one(given, given)',
      'a check needs exactly one of command, port and url',
    ),
  );

const health = z.object({
  checks: z
    .array(check)
    .max(16)
    .default([])
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] })
    .describe('Run by its agent.'),
  cordonAfter: duration
    .optional()
    .describe(
      "Cordons its Node when it has been Unhealthy for this long, within the gateway's --cordon-budget.",
    ),
});

const install = z
  .object({
    command: command.optional().describe('What to run.'),
    image: z.string().min(1).max(512).optional().describe(`For the command; by default ${HOST_IMAGE}.`),
    podTemplate: z
      .string()
      .max(253)
      .regex(DNS_NAME_PATTERN)
      .optional()
      .describe('Instead of a command: a PodTemplate in its namespace.'),
    deadline: atLeastASecond.default('30m').describe('For its pod to be admitted, and then for that to end.'),
    attempt: z.int32().min(1).default(1).describe('Raise this to run it again.'),
  })
  .meta(
    rule(
      'has(self.command) ? !has(self.podTemplate) : has(self.podTemplate) && !has(self.image)',
      'an install job needs either a command or a podTemplate',
    ),
  );

/** What a device is for, and how it shows that it is fit for that. A JoinToken hands these to its devices. */
export const roleSpec = z.object({
  roles: z
    .array(
      dnsLabel.meta(
        rule(`!(self in ${JSON.stringify(RESERVED_ROLES)})`, "is reserved for the cluster's own nodes"),
      ),
    )
    .max(16)
    .optional()
    .describe('Each becomes the label node-role.kubernetes.io/<role>, which kubectl get nodes shows.'),
  install: install.optional().describe('A job that must succeed before it takes other pods.'),
  health: health.optional(),
});

export type RoleSpec = z.input<typeof roleSpec>;
export type HealthCheck = z.output<typeof check>;
