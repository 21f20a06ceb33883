import { flagsOf, type ComponentFlags } from './component-flags.ts';
import type { Remedy } from './finding.ts';
import { patchLine, type Workload } from './workloads.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

/** A container of one of the cluster's add-ons. */
export interface AddOn {
  workload: Workload;
  index: number;
  flags: ComponentFlags;
}

/** By the last part of the image's name, since mirrors and vendors change the rest. */
export function findAddOns(workloads: Workload[], image: string): AddOn[] {
  const pattern = new RegExp(`${image}(-(amd64|arm64))?([:@][^/]*)?$`);
  return workloads.flatMap((workload) =>
    workload.template.spec.containers.flatMap((container, index) =>
      workload.kind === 'Deployment' && pattern.test(container.image ?? '')
        ? { workload, index, flags: flagsOf(container) }
        : [],
    ),
  );
}

/** Of a flag that is given twice, the last counts. */
export function flagRemedy(flags: ClusterFlags, { workload, index }: AddOn, flag: string): Remedy {
  const { command = [], args } = workload.template.spec.containers[index] ?? {};
  const fix = `Give it ${flag}, here and in the chart or manifest that it comes from`;
  // A shell would take a further argument for itself.
  if ([...command, ...(args ?? [])].includes('-c')) return { fix: `${fix}.` };
  const path = `/spec/template/spec/containers/${index}/args`;
  const patch = [{ op: 'add', ...(args ? { path: `${path}/-`, value: flag } : { path, value: [flag] }) }];
  return { fix: `${fix}:`, commands: [patchLine(flags, workload.kind, workload, patch)] };
}
