import * as z from 'zod';
import type { PodSpec } from './objects.ts';

const strings = z.record(z.string(), z.string());
const amounts = z.record(z.string(), z.union([z.string(), z.number()])).optional();
const resources = z.object({ requests: amounts, limits: amounts }).optional();
const containers = z.array(z.object({ resources, ports: z.array(z.object({})).optional() }));
const requirements = z.array(z.object({ values: z.array(z.string()).optional() })).optional();
const terms = z.array(z.object({ matchExpressions: requirements, matchFields: requirements }));
const nodeAffinity = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: terms }).optional(),
});

/** The parts of a pod's spec that we read ourselves. */
const shape = z.object({
  containers,
  initContainers: containers.optional(),
  resources,
  overhead: amounts,
  nodeSelector: strings.optional(),
  affinity: z.object({ nodeAffinity: nodeAffinity.optional() }).optional(),
  tolerations: z.array(z.object({})).optional(),
});

/** For a spec that the API server has not checked: the first place where it is not shaped like a pod's. */
export function flawIn(spec: PodSpec): string | undefined {
  const [issue] = shape.safeParse(spec).error?.issues ?? [];
  return issue && `${issue.path.join('.')}: ${issue.message}`;
}
