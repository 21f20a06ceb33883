import type { KubeClient } from '../kube/client.ts';
import { listAll } from '../kube/list-watch.ts';
import { keyOf, type KubeObject, type Pod, type PodSpec } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { matchesSelector } from '../kube/selectors.ts';
import { asciiJson, clusterLine } from '../command-line/shell-line.ts';
import type { Remedy } from './finding.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const KINDS = {
  Deployment: 'deployments',
  StatefulSet: 'statefulsets',
  CronJob: 'cronjobs',
  Job: 'jobs',
} as const;
type Kind = keyof typeof KINDS;

interface Template {
  metadata?: { labels?: Record<string, string> };
  spec: PodSpec;
}

interface Stored extends KubeObject {
  spec: { template: Template } | { jobTemplate: { spec: { template: Template } } };
  status?: { conditions?: { type: string; status: string }[] };
}

/** Something whose pods the scheduler places. */
export interface Workload extends KubeObject {
  kind: Kind;
  template: Template;
}

/** A CronJob answers for its Jobs, and one that has ended makes no more pods. */
function isSettled({ metadata, status }: Stored): boolean {
  return Boolean(
    metadata.ownerReferences?.some(({ kind }) => kind === 'CronJob') ||
    status?.conditions?.some((each) => ['Complete', 'Failed'].includes(each.type) && each.status === 'True'),
  );
}

async function listKind(client: KubeClient, kind: Kind): Promise<Workload[]> {
  const { items } = await listAll<Stored>(client, { path: pathOf(KINDS[kind]) });
  return items
    .filter((each) => !isSettled(each))
    .map(({ metadata, spec }) => {
      const { template } = 'template' in spec ? spec : spec.jobTemplate.spec;
      return { kind, metadata, template };
    });
}

export async function listWorkloads(client: KubeClient): Promise<Workload[]> {
  const kinds = Object.keys(KINDS) as Kind[];
  return (await Promise.all(kinds.map((kind) => listKind(client, kind)))).flat();
}

export const titleOf = (workload: Workload): string => `${workload.kind} ${keyOf(workload)}`;

export function podsOf({ metadata, template }: Workload, pods: Pod[]): Pod[] {
  const selector = { matchLabels: template.metadata?.labels };
  return pods.filter(
    (pod) =>
      pod.metadata.namespace === metadata.namespace && matchesSelector(selector, pod.metadata.labels ?? {}),
  );
}

export function patchLine(
  flags: ClusterFlags,
  kind: string,
  { metadata }: KubeObject,
  patch: object,
): string {
  const target = [kind.toLowerCase(), metadata.name, '-n', metadata.namespace ?? ''];
  const type = Array.isArray(patch) ? 'json' : 'merge';
  return clusterLine(flags, 'kubectl', 'patch', ...target, `--type=${type}`, '-p', asciiJson(patch));
}

/** `patch` is a merge patch of the workload's `spec.template`, from the top of the object. */
export function templateRemedy(
  flags: ClusterFlags,
  workload: Workload,
  advice: string,
  patch: object,
): Remedy {
  if (workload.kind === 'Job')
    return { fix: `${advice}. A Job cannot be changed, so create it again with: ${asciiJson(patch)}` };
  const isCronJob = workload.kind === 'CronJob';
  // A StatefulSet's rollout waits for a pod that is Pending, and a CronJob changes no Job that it has made.
  const after = {
    Deployment: 'This restarts its pods',
    StatefulSet: 'This restarts its pods, once you have deleted any that is Pending',
    CronJob: 'This holds from its next Job',
  }[workload.kind];
  return {
    fix: `${advice}, here and in the chart or manifest that it comes from. ${after}:`,
    commands: [
      patchLine(flags, workload.kind, workload, isCronJob ? { spec: { jobTemplate: patch } } : patch),
    ],
  };
}
