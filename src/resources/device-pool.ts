import * as z from 'zod';
import { PRICE_PATTERN } from './quantity.ts';
import {
  atLeastASecond,
  condition,
  duration,
  labelSelector,
  labelValue,
  quantity,
  rule,
  taint,
  type CustomResource,
  type ResourceDefinition,
} from './schema.ts';

const MAX_DEVICES = 100_000;
const size = z.int32().min(0).max(MAX_DEVICES);
const fraction = z.number().min(0).max(1).optional();

const template = z.object({
  labels: z.record(z.string(), labelValue).optional(),
  taints: z.array(taint).max(32).optional(),
  capacity: z
    .record(z.string(), quantity)
    .meta({ maxProperties: 64 })
    .optional()
    .describe('Such as cpu and memory. All of it counts as allocatable.'),
});

const options = z.object({
  scaleDownUtilizationThreshold: fraction,
  scaleDownGpuUtilizationThreshold: fraction,
  scaleDownUnneededTime: duration.optional(),
  scaleDownUnreadyTime: duration.optional(),
  maxNodeProvisionTime: duration.optional(),
});

const spec = z
  .object({
    selector: labelSelector.describe(
      "Over spec.node.labels of the namespace's devices. An empty one selects them all.",
    ),
    minSize: size.default(0),
    maxSize: size.default(10),
    replicas: size
      .optional()
      .describe(
        'How many are awake. kubectl scale and the autoscaler set it. Without it, those that run stay awake.',
      ),
    release: z
      .array(z.string().max(63))
      .max(MAX_DEVICES)
      .optional()
      .describe('Devices to park. The gateway takes each off this list once that has begun.'),
    limits: z
      .object({ cpu: quantity.optional(), memory: quantity.optional() })
      .optional()
      .describe("No device is woken that would take its awake devices' capacity beyond these."),
    wakeDeadline: atLeastASecond.default('5m').describe('How long a device has to become Ready.'),
    retryAfter: atLeastASecond.default('10m').describe('How long one that failed to wake is passed over.'),
    maxWaking: z.int32().min(1).max(1000).default(50).describe('So many wake at once.'),
    pricePerHour: z
      .string()
      .regex(PRICE_PATTERN)
      .default('0')
      .describe('Of one device, in any currency, as text: "0.02".'),
    gpu: z
      .object({ type: labelValue.min(1), count: z.int32().min(1).max(1024).default(1) })
      .optional()
      .describe('Gives its Nodes the label motelet.dev/gpu and the resource nvidia.com/gpu.'),
    template: template
      .optional()
      .describe(
        "What the autoscaler expects of its Nodes, laid over what the pool's devices have in common.",
      ),
    autoscaler: z
      .object({ enabled: z.boolean().default(true), ...options.shape })
      .prefault({})
      .describe("Whether the autoscaler sees the pool, and what overrides the autoscaler's flags for it."),
  })
  .meta({
    'x-kubernetes-validations': [
      rule('self.minSize <= self.maxSize', 'minSize must not be above maxSize'),
      rule(
        '!has(self.replicas) || (has(oldSelf.replicas) && self.replicas == oldSelf.replicas) || (self.replicas >= self.minSize && self.replicas <= self.maxSize)',
        'replicas must be from minSize to maxSize',
      ),
    ].flatMap((each) => each['x-kubernetes-validations']),
  });

const count = z.int().optional();

const status = z.object({
  observedGeneration: z.int().optional(),
  target: count.describe(
    'spec.replicas within the bounds, or the pinned devices if they are more. Without spec.replicas, those that are awake.',
  ),
  replicas: count.describe('The sum of active and waking.'),
  active: count,
  waking: count,
  parking: count,
  standby: count,
  wakeFailed: count,
  wakeable: count.describe('Parked devices that can be woken now.'),
  conditions: z.array(condition).optional(),
});

export type DevicePool = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type DevicePoolStatus = z.output<typeof status>;

export const devicePoolDefinition: ResourceDefinition = {
  kind: 'DevicePool',
  plural: 'devicepools',
  shortNames: ['dp', 'pool', 'pools'],
  description: 'Keeps a number of matching devices awake, and the rest parked.',
  spec,
  status,
  scales: true,
  rules: [{ rule: 'self.metadata.name.size() <= 63', message: 'the name must be at most 63 characters' }],
  columns: [
    ...['Target', 'Active', 'Waking', 'Parking', 'Standby'].map((name) => ({
      name,
      type: 'integer',
      jsonPath: `.status.${name.toLowerCase()}`,
    })),
    { name: 'Failed', type: 'integer', jsonPath: '.status.wakeFailed' },
    { name: 'Min', type: 'integer', jsonPath: '.spec.minSize' },
    { name: 'Max', type: 'integer', jsonPath: '.spec.maxSize' },
    { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
    { name: 'Price', type: 'string', jsonPath: '.spec.pricePerHour', priority: 1 },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};
