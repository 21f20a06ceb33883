import * as z from 'zod';
import { DURATION_PATTERN } from './duration.ts';
import { GROUP, LABEL_VALUE_PATTERN } from './names.ts';
import { QUANTITY_PATTERN } from './quantity.ts';

/** Not `motelet.dev`, so that a role for all our resources gives nobody a pod's log, or a way to undo a revocation. */
export const INTERNAL_GROUP = `internal.${GROUP}`;

export interface CustomResource<Spec, Status> {
  apiVersion?: string;
  kind?: string;
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    generation?: number;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  spec: Spec;
  status?: Status;
}

export interface ResourceDefinition {
  kind: string;
  plural: string;
  shortNames: string[];
  description: string;
  spec: z.ZodType;
  status: z.ZodType;
  /** It has spec.replicas and status.replicas, for kubectl scale. */
  scales?: boolean;
  rules: { rule: string; message: string }[];
  columns: { name: string; type: string; jsonPath: string; priority?: number }[];
}

/** A CEL rule, for `.meta()`: zod's own refinements do not reach the CRD. */
export function rule(expression: string, message: string): { 'x-kubernetes-validations': object[] } {
  return { 'x-kubernetes-validations': [{ rule: expression, message }] };
}

export const timestamp = z.string().meta({ format: 'date-time' });

export const condition = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: timestamp,
});

export const duration = z.string().max(32).regex(DURATION_PATTERN);
export const labelValue = z.string().max(63).regex(LABEL_VALUE_PATTERN);

export const atLeastASecond = duration.meta(rule("duration(self) >= duration('1s')", 'must be at least 1s'));
/** As text, since a CRD cannot have a pattern for what may also be a number. */
export const quantity = z.string().max(32).regex(QUANTITY_PATTERN);

export const taint = z.object({
  key: z.string().min(1).max(317),
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
});

const requirement = z
  .object({
    key: z.string().min(1).max(317),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
    values: z.array(labelValue).max(1000).optional(),
  })
  .meta(
    rule(
      "(self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)",
      'In and NotIn need values; Exists and DoesNotExist take none',
    ),
  );

export const labelSelector = z.object({
  matchLabels: z.record(z.string(), labelValue).meta({ maxProperties: 64 }).optional(),
  matchExpressions: z.array(requirement).max(32).optional(),
});
export type LabelSelector = z.output<typeof labelSelector>;
