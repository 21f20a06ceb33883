import { matchesSelector } from '../kube/selectors.ts';
import { NAMESPACE_KEY } from '../resources/names.ts';
import { selectorFrom } from '../command-line/label-selector.ts';
import { findAddOns, flagRemedy } from './add-on-flags.ts';
import type { Check } from './check-context.ts';
import { ok, warning, type Finding } from './finding.ts';
import { ANY_DEVICE } from './placement.ts';
import { titleOf } from './workloads.ts';

/** The cluster-proportional-autoscaler sizes DNS, and some other add-ons, by the count of Nodes and their CPUs. */
export const checkDnsAutoscaler: Check = async ({ flags, workloads, deviceNodes }) => {
  const devices = [...(await deviceNodes()), ANY_DEVICE];
  const addOns = findAddOns(await workloads(), 'cluster-proportional-autoscaler');
  const findings = addOns.flatMap((addOn): Finding | [] => {
    const given = addOn.flags.get('nodelabels');
    const selector = given ? selectorFrom(given) : {};
    // One that asks for our labels is meant to count devices.
    if (given?.includes(NAMESPACE_KEY)) return [];
    if (!devices.some(({ metadata }) => matchesSelector(selector, metadata.labels ?? {}))) return [];
    return warning(
      `${titleOf(addOn.workload)} counts devices, and so adds replicas to ${addOn.flags.get('target') ?? 'its target'} for them`,
      flagRemedy(flags, addOn, `--nodelabels=${given ? `${given},` : ''}!${NAMESPACE_KEY}`),
    );
  });
  return findings.length > 0 ? findings : [ok('none counts devices')];
};
