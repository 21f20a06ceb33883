import { conditionOf } from '../../../kube/conditions.ts';
import {
  BAD_REQUEST,
  CONFLICT,
  FORBIDDEN,
  hasStatus,
  ignoring,
  INVALID,
  NOT_FOUND,
} from '../../../kube/errors.ts';
import { keyOf, timestamp, type Node, type Pod } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { isOver } from '../../../kube/pod-facts.ts';
import type { WorkQueue } from '../../../kube/work-queue.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { VirtualNodes } from '../../../registry/virtual-nodes.ts';
import { HOST_POD_CREATED } from '../../../resources/names.ts';
import { isParked } from '../../../resources/pool-member.ts';
import { PodWriter } from '../run/pod-writer.ts';
import { HOST_CONTAINER, HOST_PRIORITY_CLASS, hostPodFor, isHostPodOf, wasPreempted } from './host-pod.ts';
import type { Cause } from '../../../formats/cause.ts';

const RETRY_MS = 60_000;
/** Longer than the scheduler's longest back-off. */
const GIVE_WAY_MS = 15_000;
const REFUSALS = [BAD_REQUEST, FORBIDDEN, NOT_FOUND, INVALID];

export interface HostPodsOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
}

/** The condition appears only once there has been a problem, which saves most devices a write. */
function showProblem(virtual: VirtualNode, problem: Cause | undefined): void {
  if (problem)
    return virtual.dispatch({
      type: 'condition',
      condition: { type: HOST_POD_CREATED, status: 'False', ...problem },
    });
  if (
    !virtual.conditions.has(HOST_POD_CREATED) &&
    !conditionOf(virtual.device.status?.conditions, HOST_POD_CREATED)
  )
    return;
  virtual.dispatch({
    type: 'condition',
    condition: {
      type: HOST_POD_CREATED,
      status: 'True',
      reason: 'AsSpecified',
      message: 'it is as spec.pod.hostPod says',
    },
  });
}

/** Keeps each device's host pod, from its first connection on. A refusal holds nothing else up. */
export function hostPods({ cluster, virtualNodes }: HostPodsOptions): WorkQueue {
  const writer = new PodWriter(cluster);
  const preemptedAt = new WeakMap<VirtualNode, number>();

  /** A quota or a policy may keep the priority class from a namespace, and the pod then goes without. */
  async function create(virtual: VirtualNode, node: Node): Promise<Cause | undefined> {
    const path = pathOf('pods', { namespace: virtual.device.metadata.namespace });
    const attempt = async (priorityClassName?: string): Promise<Pod> =>
      cluster.pods.remember(await cluster.client.create(path, hostPodFor(virtual, node, priorityClassName)));
    try {
      if (await ignoring(REFUSALS, attempt(HOST_PRIORITY_CLASS))) return undefined;
      // If it came back before its preemptor is bound, it would be preempted again.
      const waitMs = (preemptedAt.get(virtual) ?? -Infinity) + GIVE_WAY_MS - performance.now();
      if (waitMs > 0) queue.addAfter(virtual.key, waitMs + 1);
      else await attempt();
      return undefined;
    } catch (error) {
      if (!hasStatus(error, CONFLICT, ...REFUSALS)) throw error;
      queue.addAfter(virtual.key, RETRY_MS);
      return { reason: error.status === CONFLICT ? 'NameTaken' : 'Refused', message: error.message };
    }
  }

  async function update(virtual: VirtualNode, node: Node, pod: Pod): Promise<void> {
    const isStale = pod.metadata.ownerReferences?.[0]?.uid !== node.metadata.uid || isOver(pod);
    if (isStale || pod.metadata.deletionTimestamp || !virtual.device.spec.pod.hostPod)
      return writer.delete(pod);
    const state = {
      running: { startedAt: pod.status.containerStatuses?.[0]?.state?.running?.startedAt ?? timestamp() },
    };
    const containers = new Map([[HOST_CONTAINER, { state, restartCount: 0, ready: true, started: true }]]);
    await writer.store(pod, { containers, finished: false }, virtual);
  }

  async function reconcile(virtual: VirtualNode, key: string): Promise<void> {
    const node = virtualNodes.nodeOf(virtual);
    if (!node || isParked(virtual.device)) return;
    const pod = cluster.pods.get(key);
    if (pod && isHostPodOf(virtual, pod)) await update(virtual, node, pod);
    else if (
      virtual.device.spec.pod.hostPod &&
      virtual.presence.state !== 'unseen' &&
      !node.metadata.deletionTimestamp
    ) {
      const taken = {
        reason: 'NameTaken',
        message: `another pod is named "${virtual.device.metadata.name}"`,
      };
      return showProblem(virtual, pod ? taken : await create(virtual, node));
    }
    showProblem(virtual, undefined);
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({ name: 'host-pods', concurrency: 8, reconcile });
  virtualNodes.onChange(({ virtual, what }) => what !== 'status' && queue.add(virtual.key));
  cluster.nodes.onChange((current, previous) => {
    const virtual = current && !previous && virtualNodes.behind(current.metadata.name);
    if (virtual) queue.add(virtual.key);
  });
  cluster.pods.onChange((current, previous) => {
    const key = keyOf((current ?? previous) as Pod);
    const virtual = virtualNodes.get(key);
    if (virtual && wasPreempted((current ?? previous) as Pod)) preemptedAt.set(virtual, performance.now());
    if (virtual) queue.add(key);
  });
  return queue;
}
