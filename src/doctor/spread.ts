import { conditionOf } from '../kube/conditions.ts';
import type { Pod, PodSpec } from '../kube/objects.ts';
import { failure, warning, type Finding } from './finding.ts';
import { placementCheck, type Placement } from './placement-check.ts';
import { ANY_DEVICE, isSelected, isTolerated, landsOn, type Target } from './placement.ts';
import { templateRemedy, titleOf, type Workload } from './workloads.ts';

type Constraint = NonNullable<PodSpec['topologySpreadConstraints']>[number];

/** The binding constraints in which devices make up a domain that the pod cannot go to, and that so stays empty. */
function skewedConstraints(pod: PodSpec, devices: Target[], realNodes: Target[]): Constraint[] {
  const binding = (pod.topologySpreadConstraints ?? []).filter(
    ({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule',
  );
  // The scheduler counts only Nodes that have the keys of them all.
  const isCounted = (node: Target, { nodeAffinityPolicy, nodeTaintsPolicy }: Constraint): boolean =>
    binding.every(({ topologyKey }) => node.metadata.labels?.[topologyKey] !== undefined) &&
    (nodeAffinityPolicy === 'Ignore' || isSelected(pod, node)) &&
    (nodeTaintsPolicy !== 'Honor' || isTolerated(pod, node));
  return binding.filter((constraint) => {
    const domainOf = ({ metadata }: Target): string | undefined => metadata.labels?.[constraint.topologyKey];
    const real = new Set(realNodes.filter((node) => isCounted(node, constraint)).map(domainOf));
    return devices.some(
      (node) => isCounted(node, constraint) && !real.has(domainOf(node)) && !landsOn(pod, node),
    );
  });
}

function spreadPatch(pod: PodSpec, skewed: Constraint[]): object {
  const honouring = { nodeTaintsPolicy: 'Honor', nodeAffinityPolicy: 'Honor' };
  const topologySpreadConstraints = pod.topologySpreadConstraints?.map((each) =>
    skewed.includes(each) ? { ...each, ...honouring } : each,
  );
  return { spec: { template: { spec: { topologySpreadConstraints } } } };
}

function isBlockedBySpread({ status }: Pod): boolean {
  return conditionOf(status.conditions, 'PodScheduled')?.message?.includes('topology spread') ?? false;
}

function judge(workload: Workload, { flags, devices, realNodes, pending }: Placement): Finding | undefined {
  const pod = workload.template.spec;
  const skewed = skewedConstraints(pod, [...devices, ANY_DEVICE], realNodes);
  if (skewed.length === 0) return undefined;
  const advice = 'Have it count only the Nodes that it can run on';
  const remedy = templateRemedy(flags, workload, advice, spreadPatch(pod, skewed));
  const keys = skewed.map(({ topologyKey }) => topologyKey).join(' and ');
  const cause = `${titleOf(workload)} counts devices in its spread over ${keys}`;
  const blocked = pending.filter(isBlockedBySpread).length;
  return blocked > 0 && devices.length > 0
    ? failure(`${cause}, which leaves ${blocked} of its pods Pending`, remedy)
    : warning(`${cause}, which can leave pods Pending when it scales or rolls`, remedy);
}

export const checkSpread = placementCheck(
  judge,
  'no workload counts devices among the places to spread over',
);
