import type { Node, Pod } from '../kube/objects.ts';
import type { Check } from './check-context.ts';
import { ok, type Finding } from './finding.ts';
import { isForDevices } from './placement.ts';
import { podsOf, type Workload } from './workloads.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

export interface Placement {
  flags: ClusterFlags;
  devices: Node[];
  realNodes: Node[];
  /** The workload's own. */
  pending: Pod[];
}

/** A check of each workload that is not meant for devices. `whenWell` is its message if `judge` finds nothing. */
export function placementCheck(
  judge: (workload: Workload, placement: Placement) => Finding | undefined,
  whenWell: string,
): Check {
  return async (context) => {
    const { flags } = context;
    const [workloads, devices, realNodes, pods] = await Promise.all([
      context.workloads(),
      context.deviceNodes(),
      context.realNodes(),
      context.pendingPods(),
    ]);
    const findings = workloads
      .filter(({ template }) => !isForDevices(template.spec))
      .flatMap((each) => judge(each, { flags, devices, realNodes, pending: podsOf(each, pods) }) ?? []);
    return findings.length > 0 ? findings : [ok(whenWell)];
  };
}
