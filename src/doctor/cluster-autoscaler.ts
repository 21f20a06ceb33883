import { isDeviceNode, isReadableByGce } from '../kube/device-nodes.ts';
import { FORBIDDEN, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { isOnGce } from '../kube/real-nodes.ts';
import { findAddOns, flagRemedy } from './add-on-flags.ts';
import type { ComponentFlags } from './component-flags.ts';
import { deleteNodesLines } from './delete-nodes.ts';
import type { Check, CheckContext } from './check-context.ts';
import { failure, ok, warning, type Finding, type Remedy } from './finding.ts';
import { someNames } from './placement.ts';
import { isReady } from './replica-nodes.ts';
import { titleOf } from './workloads.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const PERCENTAGE = 'max-total-unready-percentage';
const MAX_NODES = 'max-nodes-total';
const STATUS = { namespace: 'kube-system', name: 'cluster-autoscaler-status' };

interface Autoscaler {
  title: string;
  /** Undefined where the cloud runs it. */
  flags?: ComponentFlags;
  remedy: (flag: string) => Remedy;
}

async function findAutoscalers({ client, flags, workloads }: CheckContext): Promise<Autoscaler[]> {
  const addOns = findAddOns(await workloads(), 'cluster-autoscaler');
  const seen = addOns.map((addOn) => ({
    title: titleOf(addOn.workload),
    flags: addOn.flags,
    remedy: (flag: string) => flagRemedy(flags, addOn, flag),
  }));
  // One that runs out of sight still writes its status here.
  if (seen.some((each) => (each.flags.get('namespace') ?? STATUS.namespace) === STATUS.namespace))
    return seen;
  if (!(await ignoring([NOT_FOUND, FORBIDDEN], client.get(pathOf('configmaps', STATUS))))) return seen;
  const remedy = (flag: string): Remedy => ({
    fix: `Set ${flag} in the cloud's settings for it. Where that cannot be done, keep devices in a cluster of their own.`,
  });
  return [
    ...seen,
    { title: "the cloud's autoscaler (if it has the default limits, which cannot be seen)", remedy },
  ];
}

/** It halts when more Nodes are unready than both of these allow. */
function unreadyLimits({ flags }: Autoscaler): { count: number; percentage: number } {
  return {
    count: Number(flags?.get('ok-total-unready-count') ?? 3),
    percentage: Number(flags?.get(PERCENTAGE) ?? 45),
  };
}

/** The largest fleet that can be offline as a whole beside so many real nodes. */
function bearableDevices(autoscaler: Autoscaler, realCount: number): number {
  const { count, percentage } = unreadyLimits(autoscaler);
  return percentage >= 100
    ? Infinity
    : Math.max(count, Math.floor((percentage * realCount) / (100 - percentage)));
}

function judgeUnready(autoscaler: Autoscaler, nodes: Node[]): Finding | [] {
  const { title, flags, remedy } = autoscaler;
  const { count, percentage } = unreadyLimits(autoscaler);
  const limit = Math.floor(Math.max(count, (percentage * nodes.length) / 100));
  const devices = nodes.filter(isDeviceNode);
  if (devices.length <= limit) return [];
  const offline = devices.filter((node) => !isReady(node)).length;
  const message = `${title} stops scaling at more than ${limit} unready Nodes, and ${offline} of ${devices.length} devices are not Ready`;
  return (flags && offline > limit ? failure : warning)(message, remedy(`--${PERCENTAGE}=100`));
}

function judgeMaxNodes({ title, flags, remedy }: Autoscaler, nodes: Node[]): Finding | [] {
  const max = Number(flags?.get(MAX_NODES) ?? 0);
  const devices = nodes.filter(isDeviceNode).length;
  // With real nodes alone at the limit, it does what it was set for.
  if (nodes.length < max || nodes.length - devices >= max) return [];
  return (nodes.filter(isReady).length >= max ? failure : warning)(
    `${title} adds no node once ${max} are Ready, and counts the ${devices} devices among them`,
    remedy(`--${MAX_NODES}=${max + devices}`),
  );
}

function judgeProviderIds(flags: ClusterFlags, nodes: Node[], isAutoscaled: boolean): Finding | [] {
  const unreadable = nodes.filter((node) => isDeviceNode(node) && !isReadableByGce(node));
  if (!nodes.some(isOnGce) || unreadable.length === 0) return [];
  return (isAutoscaled ? failure : warning)(
    `GCE's autoscaler stops at the providerID of ${someNames(unreadable)}`,
    {
      fix: 'Delete those Nodes. The gateway makes them again at once with one that it can read, and their pods run on:',
      commands: deleteNodesLines(flags, unreadable),
    },
  );
}

/** An autoscaler looks at every Node of the cluster, also at those that it does not manage. */
export const checkClusterAutoscaler: Check = async (context) => {
  const [nodes, autoscalers] = await Promise.all([context.nodes(), findAutoscalers(context)]);
  const onCloud = autoscalers.filter(({ flags }) => flags?.get('cloud-provider') !== 'externalgrpc');
  const findings = [
    judgeProviderIds(context.flags, nodes, onCloud.length > 0),
    ...autoscalers.map((each) => judgeUnready(each, nodes)),
    ...onCloud.map((each) => judgeMaxNodes(each, nodes)),
  ].flat();
  if (findings.length > 0) return findings;
  if (autoscalers.length === 0) return [ok('none was found')];
  const realCount = (await context.realNodes()).length;
  const bearable = Math.min(...autoscalers.map((each) => bearableDevices(each, realCount)));
  return [
    ok(
      `it goes on even if every device is offline${bearable < Infinity ? `, up to ${bearable} devices` : ''}`,
    ),
  ];
};
