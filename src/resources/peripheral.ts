import * as z from 'zod';
import { DNS_LABEL_PATTERN, DNS_NAME_PATTERN } from './names.ts';
import {
  condition,
  duration,
  rule,
  timestamp,
  type CustomResource,
  type ResourceDefinition,
} from './schema.ts';

export const MAX_PROPERTIES = 512;
export const MAX_OPERATIONS = 128;
export const MAX_PARAM_LENGTH = 1024;
/** With the value "true", it lets the Peripherals of a Secret's namespace take params from it. */
export const SECRET_LABEL = 'motelet.dev/peripherals';

/** A timer holds 24 days, and the gateway itself waits 30 s for an answer. */
export const INTERVALS = {
  sampleInterval: { min: '10ms', max: '576h' },
  reportInterval: { min: '100ms', max: '576h' },
  timeout: { min: '10ms', max: '20s' },
};

function interval(
  { min, max }: { min: string; max: string },
  fallback: string,
  meaning: string,
): z.ZodDefault<z.ZodString> {
  const range = `from ${min} to ${max}`;
  return duration
    .meta(
      rule(
        `duration(self) >= duration('${min}') && duration(self) <= duration('${max}')`,
        `must be ${range}`,
      ),
    )
    .default(fallback)
    .describe(`${meaning}; ${range}.`);
}

const objectName = z.string().max(253).regex(DNS_NAME_PATTERN);
const name = z
  .string()
  .regex(/^\w[\w.-]*$/)
  .max(63);
const params = z.record(z.string(), z.string().max(MAX_PARAM_LENGTH)).meta({ maxProperties: 32 }).default({});
/** The API server then refuses a name that comes twice, and `kubectl apply` merges by name. */
const BY_NAME = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] };

const paramSource = z.object({
  name: z.string().min(1).max(63).describe('The param.'),
  secretKeyRef: z.object({
    name: objectName.describe(`A Secret in the same namespace, with the label ${SECRET_LABEL}=true.`),
    key: z
      .string()
      .max(253)
      .regex(/^[\w.-]+$/),
  }),
});
const paramsFrom = z
  .array(paramSource)
  .max(32)
  .meta(BY_NAME)
  .optional()
  .describe('Params whose values are in Secrets. They override those in params.');

const property = z.object({
  name,
  params: params.describe('How the driver reads and writes it.'),
  paramsFrom,
  unit: z.string().max(32).optional().describe('Shown beside its value.'),
  desired: z
    .string()
    .max(1024)
    .optional()
    .describe('Written when it changes, and whenever the peripheral is connected anew.'),
  deadBand: z
    .number()
    .min(0)
    .optional()
    .describe('A number that has moved by no more than this is not reported.'),
});

const metric = z.object({
  name: z
    .string()
    .regex(/^[a-z_][a-z0-9_]*$/)
    .max(63)
    .meta(rule("self != 'property'", 'this name is taken')),
  params: params.describe('How the driver reads it; with none, it is the property of this name.'),
  paramsFrom,
  type: z.enum(['gauge', 'counter', 'untyped']).default('gauge'),
  reporter: z
    .object({
      name: objectName.describe('A Peripheral of the type MetricsReporter on the same device.'),
      params,
      paramsFrom,
    })
    .optional()
    .describe('Where each reading is sent.'),
});

const spec = z.object({
  deviceName: objectName.describe('The EdgeDevice, in the same namespace.'),
  type: z.enum(['Normal', 'MetricsReporter']).default('Normal'),
  class: z
    .string()
    .max(63)
    .regex(DNS_LABEL_PATTERN)
    .optional()
    .describe("While it is connected it counts as one of its Node's peripheral.motelet.dev/<class>."),
  connector: z.object({
    method: z.string().min(1).max(63).describe('The driver.'),
    target: z.string().max(1024).default(''),
    params,
    paramsFrom,
  }),
  operations: z.array(z.object({ name, params, paramsFrom })).max(MAX_OPERATIONS).meta(BY_NAME).default([]),
  properties: z.array(property).max(MAX_PROPERTIES).meta(BY_NAME).default([]),
  metrics: z.array(metric).max(32).meta(BY_NAME).default([]),
  sampleInterval: interval(INTERVALS.sampleInterval, '1s', 'How often the device reads it'),
  reportInterval: interval(
    INTERVALS.reportInterval,
    '10s',
    'The least time between two reports of changed values',
  ),
  timeout: interval(INTERVALS.timeout, '5s', 'How long it may take to answer'),
});

const status = z.object({
  observedGeneration: z.int().optional(),
  state: z
    .string()
    .optional()
    .describe('Pending, Created, Connected, Errored, Removed, or Unknown while its device is offline.'),
  message: z.string().optional(),
  properties: z
    .array(
      z.object({
        name: z.string(),
        reported: z.string(),
        unit: z.string().optional(),
        time: timestamp.describe('When that value was stored.'),
      }),
    )
    .optional(),
  readings: z.string().optional().describe('The first few values, for kubectl get.'),
  conditions: z.array(condition).optional(),
});

export type Peripheral = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type ParamSource = z.output<typeof paramSource>;
export type PeripheralStatus = z.output<typeof status>;

export const peripheralDefinition: ResourceDefinition = {
  kind: 'Peripheral',
  plural: 'peripherals',
  shortNames: ['peri'],
  description: 'Something that is attached to a device: a sensor, an actuator, a camera.',
  spec,
  status,
  rules: [],
  columns: [
    { name: 'Device', type: 'string', jsonPath: '.spec.deviceName' },
    { name: 'Class', type: 'string', jsonPath: '.spec.class' },
    { name: 'Driver', type: 'string', jsonPath: '.spec.connector.method' },
    { name: 'State', type: 'string', jsonPath: '.status.state' },
    { name: 'Readings', type: 'string', jsonPath: '.status.readings' },
    {
      name: 'Description',
      type: 'string',
      jsonPath: '.metadata.annotations.motelet\\.dev/description',
      priority: 1,
    },
    { name: 'Target', type: 'string', jsonPath: '.spec.connector.target', priority: 1 },
    { name: 'Message', type: 'string', jsonPath: '.status.message', priority: 1 },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};

export function deviceKeyOf({ metadata, spec }: Peripheral): string {
  return `${metadata.namespace}/${spec.deviceName}`;
}
