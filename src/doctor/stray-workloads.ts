import { failure, warning, type Finding } from './finding.ts';
import { placementCheck, type Placement } from './placement-check.ts';
import { affinityPatch, ANY_DEVICE, isSelected, landsOn, someNames } from './placement.ts';
import { templateRemedy, titleOf, type Workload } from './workloads.ts';

/** No taint keeps off a pod that tolerates them all, and the scheduler likes a device for being empty. */
function judge(workload: Workload, { flags, devices, realNodes, pending }: Placement): Finding | undefined {
  const pod = workload.template.spec;
  const open = devices.filter((node) => landsOn(pod, node));
  // One that selects nothing but some devices means them.
  const isStray =
    landsOn(pod, ANY_DEVICE) || (open.length > 0 && realNodes.some((node) => isSelected(pod, node)));
  if (!isStray) return undefined;
  const remedy = templateRemedy(flags, workload, 'Keep it off devices', affinityPatch(pod));
  const taken = new Set(pending.map(({ spec }) => spec.nodeName));
  const stuck = open.filter(({ metadata }) => taken.has(metadata.name));
  const cause = `${titleOf(workload)} tolerates the taint of devices`;
  return stuck.length > 0
    ? failure(`${cause}, and has pods Pending on ${someNames(stuck)}`, remedy)
    : warning(`${cause}, so its next pod may be scheduled to one`, remedy);
}

export const checkStrayWorkloads = placementCheck(judge, 'none can be scheduled to devices by accident');
