import { conditionOf } from '../../kube/conditions.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { NOT_READY, UNREACHABLE } from '../../kube/node-marks.ts';
import { latestTimeOf, type Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { isOver } from '../../kube/pod-facts.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { Cluster } from '../cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { parseDuration } from '../../resources/duration.ts';
import { GROUP } from '../../resources/names.ts';
import { DefaultTolerations } from './default-tolerations.ts';
import type { PodIndex } from '../../kube/pod-index.ts';
import { tenancyObstacle } from './tenancy.ts';

/** Lists the tolerations whose time limit is now ours to keep. */
const ANNOTATION = `${GROUP}/offline-tolerations`;
/** Most jobs are over by then, and save the write. */
const SETTLE_MS = 2000;
/** A controller that binds its pods itself replaces an evicted one at once; this keeps that from spinning. */
const MIN_LIFE_MS = 10_000;

export interface OfflineToleranceOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  index: PodIndex;
}

/** Since when the device has been in a state for which the pod's eviction is up to us. */
function troubledSince({ presence, device }: VirtualNode, pod: Pod): string | undefined {
  const ours = pod.metadata.annotations?.[ANNOTATION]?.split(',') ?? [];
  if (presence.state === 'offline' && ours.includes(UNREACHABLE)) return presence.since;
  if (presence.state === 'unseen' && ours.includes(UNREACHABLE)) return device.metadata.creationTimestamp;
  const ready = conditionOf(device.status?.conditions, 'Ready');
  return device.status?.phase === 'Unhealthy' && ours.includes(NOT_READY)
    ? ready?.lastTransitionTime
    : undefined;
}

/**
 * Gives pods on devices `offlineTolerance` in place of the API server's default. The limit is taken
 * out of the default tolerations, since raising it would not stop a timer that has started.
 */
export function offlineTolerance({ cluster, virtualNodes, index }: OfflineToleranceOptions): WorkQueue {
  const { client, pods, namespaces, events } = cluster;
  const defaults = new DefaultTolerations(client);

  async function takeOver({ metadata, spec: { tolerations = [] } }: Pod): Promise<void> {
    const earlier = metadata.annotations?.[ANNOTATION]?.split(',') ?? [];
    const keys = tolerations.filter((each) => defaults.includes(each)).map(({ key }) => key);
    const patch = {
      metadata: {
        resourceVersion: metadata.resourceVersion,
        annotations: { [ANNOTATION]: [...new Set([...earlier, ...keys])].join() },
      },
      spec: {
        tolerations: tolerations.map((each) =>
          defaults.includes(each) ? { ...each, tolerationSeconds: undefined } : each,
        ),
      },
    };
    const patched = await ignoring([NOT_FOUND], client.patch<Pod>(pathOf('pods', metadata), 'merge', patch));
    if (patched) pods.remember(patched);
  }

  async function evictWhenDue(pod: Pod, virtual: VirtualNode): Promise<void> {
    const since = troubledSince(virtual, pod);
    if (!since) return;
    const { name, namespace, uid, creationTimestamp = '' } = pod.metadata;
    const { offlineTolerance: tolerance } = virtual.device.spec.pod;
    const troubledAt = latestTimeOf(since);
    const createdAt = latestTimeOf(creationTimestamp);
    const dueAt =
      createdAt > troubledAt
        ? createdAt + Math.max(parseDuration(tolerance), MIN_LIFE_MS)
        : troubledAt + parseDuration(tolerance);
    if (Date.now() < dueAt) return queue.addAfter(uid, dueAt - Date.now());
    await ignoring(
      [NOT_FOUND, CONFLICT],
      client.delete(pathOf('pods', pod.metadata), { preconditions: { uid } }),
    );
    const message = `The device has not been ready for its offlineTolerance of ${tolerance}`;
    events.record(
      { apiVersion: 'v1', kind: 'Pod', name, namespace, uid },
      { type: 'Warning', reason: 'Evicted', message },
    );
  }

  async function reconcile(virtual: VirtualNode, uid: string): Promise<void> {
    const pod = index.get(uid);
    if (!pod || isOver(pod) || pod.metadata.deletionTimestamp) return;
    const hasDefaults = (): boolean => pod.spec.tolerations?.some((each) => defaults.includes(each)) ?? false;
    if (!hasDefaults()) await evictWhenDue(pod, virtual);
    if (tenancyObstacle(virtual.device, pod.metadata.namespace, namespaces.get(pod.metadata.namespace)))
      return;
    if (!hasDefaults()) await defaults.learnFrom(pod);
    if (hasDefaults()) await takeOver(pod);
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({
    name: 'offline-tolerance',
    concurrency: 4,
    deviceOf: (uid) => virtualNodes.behind(index.get(uid)?.spec.nodeName ?? ''),
    reconcile,
  });
  pods.onChange((pod, previous) => {
    if (previous && !pod) defaults.forget(previous);
    if (pod && !isOver(pod) && virtualNodes.wanting(pod.spec.nodeName).size > 0)
      queue.addAfter(pod.metadata.uid, SETTLE_MS);
  });
  virtualNodes.onChange(({ virtual, what }) => {
    if (what === 'status' && virtual.device.status?.phase !== 'Unhealthy') return;
    for (const pod of index.on(virtual.nodeName)) if (!isOver(pod)) queue.add(pod.metadata.uid);
  });
  return queue;
}
