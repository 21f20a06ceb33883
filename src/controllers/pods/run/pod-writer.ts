import { conditionOf, mergeConditions } from '../../../kube/conditions.ts';
import { isSame } from '../../../kube/difference.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../../kube/errors.ts';
import { subjectOf } from '../../../kube/events.ts';
import { unenforcedLimitsOf } from '../../../kube/field-conditions.ts';
import type { Pod } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { isFleetPod } from './fleet-pods.ts';
import type { PodProgress } from './pod-run.ts';
import { containerEvents } from './container-events.ts';
import { addressStatus } from '../spec/pod-addresses.ts';
import { podStatus } from './pod-status.ts';
import type { Cause } from '../../../formats/cause.ts';

/** Writes what has become of a pod to the cluster. */
export class PodWriter {
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Rejects unless the cluster now holds this progress, on top of exactly this version of the pod. */
  async store(pod: Pod, progress: PodProgress, virtual: VirtualNode | undefined): Promise<void> {
    // While the device is briefly away, what the cluster shows stands.
    const wasReachable = conditionOf(pod.status.conditions, 'Ready')?.reason !== 'DeviceOffline';
    const reachable = virtual?.session !== undefined || (virtual?.isPresent === true && wasReachable);
    const status = podStatus(pod, progress, { reachable });
    if (isSame(status, pod.status)) return;
    await this.#replace({ ...pod, status });
    this.#noteChanges(pod, { ...pod, status });
  }

  /** Changes nothing else of its status. Resolves to whether that took a write. */
  async storeAddresses(pod: Pod, addresses: string[]): Promise<boolean> {
    const status = { ...pod.status, ...addressStatus(addresses) };
    if (isSame(status, pod.status)) return false;
    await this.#replace({ ...pod, status });
    return true;
  }

  /** An Event may be dropped, and lasts an hour, so this is also a condition of that type. */
  async warnForGood(pod: Pod, type: string, warning: Cause): Promise<void> {
    const conditions = mergeConditions(pod.status.conditions, [{ type, status: 'True', ...warning }]);
    await this.#replace({ ...pod, status: { ...pod.status, conditions } });
    this.note(pod, 'Warning', warning);
  }

  /** A pod that is being deleted stays until its kubelet says that it has stopped. */
  async delete({ metadata }: Pod): Promise<void> {
    const options = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
    await ignoring([NOT_FOUND, CONFLICT], this.#cluster.client.delete(pathOf('pods', metadata), options));
  }

  /** For what concerns a pod that is gone. */
  warnOfDevice({ device }: VirtualNode, event: Cause): void {
    this.#cluster.events.record(subjectOf('EdgeDevice', device), { type: 'Warning', ...event });
  }

  note(pod: Pod, type: 'Normal' | 'Warning', event: Cause, container?: string): void {
    const { name, namespace, uid } = pod.metadata;
    const isInit =
      allContainers(pod).findIndex((each) => each.name === container) <
      (pod.spec.initContainers?.length ?? 0);
    const fieldPath = container && `spec.${isInit ? 'initContainers' : 'containers'}{${container}}`;
    this.#cluster.events.record(
      { apiVersion: 'v1', kind: 'Pod', name, namespace, uid, fieldPath },
      { type, ...event },
    );
  }

  #noteChanges(before: Pod, after: Pod): void {
    for (const { type, container, ...event } of containerEvents(before, after))
      if (type === 'Warning' || !isFleetPod(after)) this.note(after, type, event, container);
    const { reason, message = '' } = after.status;
    if (reason && reason !== before.status.reason) this.note(after, 'Warning', { reason, message });
    const limits = unenforcedLimitsOf(after);
    if (limits && limits !== unenforcedLimitsOf(before) && !isFleetPod(after))
      this.note(after, 'Warning', { reason: 'LimitNotEnforced', message: limits });
  }

  async #replace(pod: Pod): Promise<void> {
    const path = pathOf('pods', pod.metadata, 'status');
    this.#cluster.pods.remember(await this.#cluster.client.replace<Pod>(path, pod));
  }
}
