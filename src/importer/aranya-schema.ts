import * as z from 'zod';
import { DNS_LABEL_PATTERN, DNS_NAME_PATTERN } from '../resources/names.ts';
import { duration, labelValue, taint } from '../resources/schema.ts';
import type { Path } from '../input/yaml-documents.ts';

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const map = z.record(z.string(), z.string()).optional();
const labels = z.record(z.string(), labelValue).optional();
const name = z.string().max(63).regex(DNS_NAME_PATTERN);

const reporter = z.object({ name, connector: z.object({ method: z.string(), target: text, params: map }) });

const metric = z.object({
  name: z.string(),
  valueType: z.enum(['gauge', 'counter', 'unknown']).optional(),
  params: map,
  reportMethod: z.enum(['WithNodeMetrics', 'WithReporter']).optional(),
  reporterName: text,
  reporterParams: map,
});

const peripheral = reporter.extend({
  operations: z.array(z.object({ name: z.string(), params: map })).optional(),
  metrics: z.array(metric).optional(),
});

const node = z.object({
  labels,
  annotations: map,
  taints: z.array(taint).optional(),
  timers: z.object({ forceSyncInterval: duration.optional() }).optional(),
  metrics: z.object({ enabled: z.boolean().optional(), collect: texts, extraArgs: texts }).optional(),
});

/** The fields of aranya's EdgeDevice that have a counterpart here. */
export const aranyaDevice = z.object({
  metadata: z.object({
    name,
    namespace: z.string().max(63).regex(DNS_LABEL_PATTERN).optional(),
    labels,
    annotations: map,
  }),
  spec: z.object({
    connectivity: z.object({ method: text, mqtt: z.object({ topicNamespace: text }).optional() }).optional(),
    node: node.optional(),
    pod: z.object({ allocatable: z.int().min(0).optional(), ipv4CIDR: text, ipv6CIDR: text }).optional(),
    peripherals: z.array(peripheral).optional(),
    metricsReporters: z.array(reporter).optional(),
  }),
});

export type AranyaDevice = z.input<typeof aranyaDevice>;
export type AranyaNode = z.input<typeof node>;
export type AranyaPeripheral = z.input<typeof peripheral>;
export type AranyaMetric = z.input<typeof metric>;

/** One manifest, and the means to say something about a field of it. */
export interface Manifest extends Record<
  'refuse' | 'leaveOut' | 'warn',
  (path: Path, reason: string) => void
> {
  device: AranyaDevice;
  namespace: string;
  lineOf(path: Path): number;
  /** Whether it has this part, which has no counterpart. */
  hasLost(path: Path): boolean;
}
