import { z } from 'zod';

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
  rules: { rule: string; message: string }[];
  columns: { name: string; type: string; jsonPath: string; priority?: number }[];
}

/** A CEL rule, for `.meta()`: zod's own refinements do not reach the CRD. */
export function rule(expression: string, message: string): Record<string, unknown> {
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
