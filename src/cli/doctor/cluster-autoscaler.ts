import { isDeviceNode, isReadableByGce } from '../../kube/device-nodes.ts';
import { FORBIDDEN, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import type { Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { isOnGce } from '../../kube/real-nodes.ts';
import type { ClusterFlags } from '../flags.ts';
import { clusterLine } from '../shell-line.ts';
import { findAddOns, flagRemedy } from './add-on-flags.ts';
import type { ComponentFlags } from './component-flags.ts';
import type { Check, Examination } from './examination.ts';
import { failure, ok, warning, type Finding, type Remedy } from './finding.ts';
import { someNames } from './placement.ts';
import { isReady } from './replica-nodes.ts';
import { titleOf } from './workloads.ts';

const PERCENTAGE = 'max-total-unready-percentage';
const NEVER_HALT = `--${PERCENTAGE}=100`;
const STATUS = { namespace: 'kube-system', name: 'cluster-autoscaler-status' };

interface Autoscaler {
  title: string;
  /** Undefined where the cloud runs it. */
  flags?: ComponentFlags;
  remedy: Remedy;
}

async function findAutoscalers({ client, flags, workloads }: Examination): Promise<Autoscaler[]> {
  const addOns = findAddOns(await workloads(), 'cluster-autoscaler');
  const seen = addOns.map((addOn) => ({
    title: titleOf(addOn.workload),
    flags: addOn.flags,
    remedy: flagRemedy(flags, addOn, NEVER_HALT),
  }));
  // One that runs out of sight still writes its status here.
  if (seen.some((each) => (each.flags.get('namespace') ?? STATUS.namespace) === STATUS.namespace))
    return seen;
  if (!(await ignoring([NOT_FOUND, FORBIDDEN], client.get(pathOf('configmaps', STATUS))))) return seen;
  const fix = `Set ${NEVER_HALT} in the cloud's settings for it. Where that cannot be done, keep devices in a cluster of their own.`;
  return [
    ...seen,
    { title: "the cloud's autoscaler (if it has the default limits, which cannot be seen)", remedy: { fix } },
  ];
}

function judgeUnready({ title, flags, remedy }: Autoscaler, nodes: Node[]): Finding | [] {
  const percentage = Number(flags?.get(PERCENTAGE) ?? 45);
  const limit = Math.floor(
    Math.max(Number(flags?.get('ok-total-unready-count') ?? 3), (percentage * nodes.length) / 100),
  );
  const devices = nodes.filter(isDeviceNode);
  if (devices.length <= limit) return [];
  const offline = devices.filter((node) => !isReady(node)).length;
  const message = `${title} stops scaling at more than ${limit} unready Nodes, and ${offline} of ${devices.length} devices are not Ready`;
  return (flags && offline > limit ? failure : warning)(message, remedy);
}

function judgeProviderIds(flags: ClusterFlags, nodes: Node[], isAutoscaled: boolean): Finding | [] {
  const unreadable = nodes.filter((node) => isDeviceNode(node) && !isReadableByGce(node));
  if (!nodes.some(isOnGce) || unreadable.length === 0) return [];
  const names = unreadable.map(({ metadata }) => metadata.name);
  return (isAutoscaled ? failure : warning)(
    `GCE's autoscaler stops at the providerID of ${someNames(unreadable)}`,
    {
      fix: 'Delete those Nodes. The gateway makes them again at once with one that it can read, and their pods run on:',
      commands: [clusterLine(flags, 'kubectl', 'delete', 'node', '--wait=false', ...names)],
    },
  );
}

/** An autoscaler looks at every Node of the cluster, also at those that it does not manage. */
export const checkClusterAutoscaler: Check = async (examination) => {
  const [nodes, autoscalers] = await Promise.all([examination.nodes(), findAutoscalers(examination)]);
  const isOnCloud = autoscalers.some(({ flags }) => flags?.get('cloud-provider') !== 'externalgrpc');
  const findings = [
    judgeProviderIds(examination.flags, nodes, isOnCloud),
    ...autoscalers.map((each) => judgeUnready(each, nodes)),
  ].flat();
  if (findings.length > 0) return findings;
  return [ok(autoscalers.length > 0 ? 'it goes on even if every device is offline' : 'none was found')];
};
