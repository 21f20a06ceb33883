import { listAll } from '../kube/list-watch.ts';
import { keyOf, type KubeObject, type Node, type PodSpec } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import type { Check } from './check-context.ts';
import { failure, ok, warning, type Finding } from './finding.ts';
import { affinityPatch, ANY_DEVICE, isForDevices, landsOn, someNames } from './placement.ts';
import { patchLine } from './workloads.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

interface DaemonSet extends KubeObject {
  spec: { template: { spec: PodSpec } };
}

function judge(daemonSet: DaemonSet, nodes: Node[], flags: ClusterFlags): Finding | undefined {
  const pod = daemonSet.spec.template.spec;
  if (isForDevices(pod)) return undefined;
  const remedy = {
    fix: 'Keep it off them, here and in the chart or manifest that it comes from. This restarts its pods:',
    commands: [patchLine(flags, 'DaemonSet', daemonSet, affinityPatch(pod))],
  };
  const hit = nodes.filter((node) => landsOn(pod, node));
  if (hit.length > 0)
    return failure(
      `${keyOf(daemonSet)} lands on ${someNames(hit)}, where its pods can hold up its rollouts`,
      remedy,
    );
  return landsOn(pod, ANY_DEVICE)
    ? warning(`${keyOf(daemonSet)} will land on devices that join`, remedy)
    : undefined;
}

export const checkDaemonSets: Check = async ({ client, flags, deviceNodes }) => {
  const { items } = await listAll<DaemonSet>(client, { path: pathOf('daemonsets') });
  const nodes = await deviceNodes();
  const findings = items.flatMap((daemonSet) => judge(daemonSet, nodes, flags) ?? []);
  return findings.length > 0 ? findings : [ok('none lands on devices by accident')];
};
