import type { Node, Pod } from '../../kube/objects.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { admissionFailure, WAITING_FOR_SLOT } from './admission.ts';
import { installObstacle } from './run/fleet-pods.ts';
import { mayHaveDisplaced } from './host/host-pod.ts';
import { nodeFacts } from './node-facts.ts';
import type { PodProgress } from './run/pod-run.ts';
import { obstacleTo } from './support.ts';
import { WAITING_FOR_DEVICE, WAITING_FOR_WAKE } from './waiting-for-device.ts';
import type { Cause } from '../../formats/cause.ts';

export interface Circumstances {
  node: Node | undefined;
  /** Why its namespace may not use the device. */
  forbidden: Cause | undefined;
  /** Why its fields keep it from the device. */
  ofFields: Cause | undefined;
  hostPod: Pod | undefined;
  /** The pods that have begun on the Node, and are not over. */
  running(): Pod[];
  /** Gives it the peripherals that it asks for, or says which it lacks. Called only if nothing else is in its way. */
  claim(): Cause | undefined;
}

const RUNS_NO_PODS: Cause = { reason: 'UnsupportedImage', message: 'this device runs no pods' };

/** What stands for the progress of a pod that must not begin: for now, or ever. */
export type Unstarted = Omit<PodProgress, 'containers'>;

function admit(pod: Pod, virtual: VirtualNode, circumstances: Circumstances): Unstarted | undefined {
  const failure = admissionFailure(pod, circumstances.running(), nodeFacts(virtual, circumstances.node));
  const hasHostPodsSlot =
    failure?.reason === 'OutOfpods' &&
    virtual.device.spec.pod.hostPod &&
    mayHaveDisplaced(pod, circumstances.hostPod);
  if (failure && !hasHostPodsSlot) return { failure, finished: true };
  const blocked = hasHostPodsSlot ? WAITING_FOR_SLOT : circumstances.claim();
  return blocked && { blocked, finished: false };
}

/** Undefined if nothing is in the pod's way. */
export function checkStart(
  pod: Pod,
  virtual: VirtualNode,
  circumstances: Circumstances,
): Unstarted | undefined {
  const { agent = virtual.device.status?.agent } = virtual.status;
  const blocked =
    circumstances.forbidden ??
    obstacleTo(pod, agent ?? undefined, circumstances.ofFields) ??
    installObstacle(virtual.device, pod) ??
    (virtual.isPresent ? undefined : WAITING_FOR_DEVICE);
  const finished = pod.metadata.deletionTimestamp !== undefined;
  if (blocked || finished) return { blocked, finished };
  if (!virtual.session) return virtual.isAsleep ? { blocked: WAITING_FOR_WAKE, finished } : undefined;
  if (!virtual.session.pods && !virtual.session.jobs) return { blocked: RUNS_NO_PODS, finished };
  return admit(pod, virtual, circumstances);
}
