import * as z from 'zod';
import {
  condition,
  labelSelector,
  rule,
  timestamp,
  type CustomResource,
  type ResourceDefinition,
} from './schema.ts';

/** With names of any kind, the record of so many devices stays under etcd's 1.5 MiB. */
export const MAX_JOB_DEVICES = 20_000;

const unchangeable = (what: string): Record<string, unknown> =>
  rule('self == oldSelf', `${what} cannot be changed; create another FleetJob`);

const template = z.object({
  metadata: z
    .object({
      labels: z.record(z.string(), z.string()).optional(),
      annotations: z.record(z.string(), z.string()).optional(),
    })
    .optional(),
  spec: z
    .object({
      restartPolicy: z.enum(['Never']).optional(),
      nodeName: z
        .string()
        .meta(rule("self == ''", 'leave it out: the selector chooses the devices'))
        .optional(),
    })
    .meta({ 'x-kubernetes-preserve-unknown-fields': true })
    .describe("A pod's spec. It is checked when the first pod is made."),
});

const rollout = z.object({
  canary: z
    .int32()
    .min(0)
    .default(1)
    .describe('So many devices must succeed before the others start. A failure among them halts the job.'),
  maxConcurrent: z.int32().min(1).max(1000).default(50).describe('Devices that are offline do not count.'),
  maxFailures: z.int32().min(0).default(0).describe('The job halts when more devices than this have failed.'),
});

const spec = z.object({
  selector: labelSelector
    .meta(unchangeable('the selector'))
    .describe("Over the Node labels of the namespace's devices. An empty one selects them all."),
  includeNewDevices: z
    .boolean()
    .default(false)
    .describe('Also runs on devices that come to match later. The job then lasts until its deadline.'),
  template: template.meta(unchangeable('the template')).describe('The pod that runs once on each device.'),
  rollout: rollout.prefault({}),
  suspend: z.boolean().default(false).describe('Starts nothing more; what runs goes on.'),
  retry: z.int32().min(0).default(0).describe('Raise this to run it again on the devices where it failed.'),
  activeDeadlineSeconds: z
    .int32()
    .min(1)
    .optional()
    .describe('So long after its creation, its pods are stopped and no more start.'),
  ttlSecondsAfterFinished: z
    .int32()
    .min(0)
    .optional()
    .describe('So long after it has succeeded or failed, it is deleted with its pods.'),
});

const count = z.int().optional();

const status = z.object({
  observedGeneration: z.int().optional(),
  observedRetry: z.int().optional(),
  phase: z.string().optional().describe('Running, Suspended, Halted, Succeeded or Failed.'),
  targeted: count.describe('The sum of waiting, running, succeeded and failed.'),
  waiting: count,
  running: count,
  succeeded: count,
  failed: count,
  skipped: count.describe('Devices that were deleted, or ceased to match, before their turn.'),
  waitingFor: z.record(z.string(), z.int()).optional().describe('The waiting devices, by reason.'),
  failures: z
    .array(
      z.object({ devices: z.array(z.string()), count: z.int(), reason: z.string(), message: z.string() }),
    )
    .optional()
    .describe('The commonest ways in which it failed, each with its first devices.'),
  completionTime: timestamp.optional(),
  conditions: z.array(condition).optional(),
  record: z
    .object({ version: z.int(), data: z.string() })
    .optional()
    .describe('What became of it on each device, compressed; "motelet job follow" prints it.'),
});

export type FleetJob = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type FleetJobSpecInput = z.input<typeof spec>;
export type FleetJobStatus = z.output<typeof status>;

export const fleetJobDefinition: ResourceDefinition = {
  kind: 'FleetJob',
  plural: 'fleetjobs',
  shortNames: ['fj'],
  description: 'Runs a pod once on each matching device of its namespace.',
  spec,
  status,
  rules: [{ rule: 'self.metadata.name.size() <= 63', message: 'the name must be at most 63 characters' }],
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    ...['Targeted', 'Waiting', 'Running', 'Succeeded', 'Failed'].map((name) => ({
      name,
      type: 'integer',
      jsonPath: `.status.${name.toLowerCase()}`,
    })),
    { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Progressing")].reason' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};
