import { conditionOf, mergeConditions, truth, type Condition } from '../../../kube/conditions.ts';
import {
  timestamp,
  type Container,
  type ContainerStatus,
  type Pod,
  type PodStatus,
} from '../../../kube/objects.ts';
import {
  DELIVERED_CONDITION,
  hasUnconfirmedStart,
  isSidecar,
  storedStatuses,
} from '../../../kube/pod-facts.ts';
import { podPhase } from '../../../lifecycle/phase.ts';
import { INTERRUPTED, KILLED_CODE } from '../../../protocol/vocabulary.ts';
import { HOSTEXEC_IMAGE } from '../../../resources/names.ts';
import { addressStatus } from '../spec/pod-addresses.ts';
import { INTERRUPTED_CONDITION, type PodProgress } from './pod-run.ts';
import type { Cause } from '../../../formats/cause.ts';

/** What the pod's node contributes to its status. */
export interface Placement {
  reachable: boolean;
}

const succeeded = ({ state }: ContainerStatus): boolean => state?.terminated?.exitCode === 0;
const hasBegun = ({ state, lastState }: ContainerStatus): boolean =>
  !state?.waiting || lastState?.terminated !== undefined;

function containerStatus(pod: Pod, { name, image = '' }: Container, progress: PodProgress): ContainerStatus {
  const waiting = progress.blocked ?? {
    reason: pod.spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating',
  };
  const {
    state,
    lastState,
    restartCount,
    containerID,
    ready,
    started,
    imageID = '',
  } = progress.containers.get(name) ?? {};
  return {
    name,
    image,
    imageID,
    containerID,
    state: state ?? { waiting },
    lastState: lastState ?? {},
    restartCount: restartCount ?? 0,
    ready: ready ?? false,
    started: started ?? false,
  };
}

function phaseOf(pod: Pod, progress: PodProgress, statuses: ContainerStatus[]): string {
  return podPhase({
    isFinished: progress.finished,
    hasFailure: progress.failure !== undefined,
    wasRunning: pod.status.phase === 'Running',
    isSequential: pod.spec.containers[0]?.image === HOSTEXEC_IMAGE,
    mainContainers: statuses.map((each) => ({ hasBegun: hasBegun(each), hasSucceeded: succeeded(each) })),
  });
}

function unless(type: string, problem: { reason: string; message?: string } | false): Condition {
  return { type, status: truth(!problem), ...problem };
}

function listing(reason: string, what: string, names: string[]): { reason: string; message: string } | false {
  return names.length > 0 && { reason, message: `${what}: [${names.join(' ')}]` };
}

function readiness(pod: Pod, status: PodStatus, { reachable }: Placement): Condition[] {
  const { initContainers = [], readinessGates = [] } = pod.spec;
  const { initContainerStatuses: inits = [], containerStatuses: mains = [], phase } = status;
  const isSidecars = (_: ContainerStatus, index: number): boolean =>
    isSidecar(initContainers[index] as Container);
  const names = (statuses: ContainerStatus[]): string[] => statuses.map(({ name }) => name);
  const incomplete = mains.some(hasBegun)
    ? []
    : inits.filter((each, index) => !(isSidecars(each, index) ? each.started : succeeded(each)));
  const unready = [...inits.filter(isSidecars), ...mains].filter(({ ready }) => !ready);
  const closedGates = readinessGates
    .map(({ conditionType }) => conditionType)
    .filter((type) => conditionOf(pod.status.conditions, type)?.status !== 'True');
  const notReady =
    (phase === 'Succeeded' && { reason: 'PodCompleted' }) ||
    (phase === 'Failed' && { reason: 'PodFailed' }) ||
    (!reachable && { reason: 'DeviceOffline', message: 'the device is not connected' }) ||
    listing('ContainersNotReady', 'containers with unready status', names(unready));
  return [
    unless(
      'Initialized',
      listing('ContainersNotInitialized', 'containers with incomplete status', names(incomplete)),
    ),
    unless('ContainersReady', notReady),
    unless('Ready', notReady || listing('ReadinessGatesNotReady', 'readiness gates not True', closedGates)),
  ];
}

function remarks({ failure, delivered }: PodProgress): Condition[] {
  const conditions: Condition[] = delivered ? [{ type: DELIVERED_CONDITION, status: 'True' }] : [];
  if (failure?.reason === INTERRUPTED)
    conditions.push({ type: INTERRUPTED_CONDITION, status: 'True', ...failure });
  return conditions;
}

/**
 * kubectl shows a container's waiting reason in place of the pod's, and a failed pod waits for nothing.
 * One of which nothing has run is left as a kubelet leaves a pod that it refuses: with no containers.
 */
function withoutWaiting(status: PodStatus): PodStatus {
  const { phase, reason, message, initContainerStatuses: inits, containerStatuses: mains = [] } = status;
  if (phase !== 'Failed' || !reason) return status;
  if (![...(inits ?? []), ...mains].some((each) => hasBegun(each) || each.containerID))
    return { ...status, initContainerStatuses: undefined, containerStatuses: undefined };
  const explained = (each: ContainerStatus): ContainerStatus =>
    each.state?.waiting ? { ...each, state: { waiting: { reason, message } } } : each;
  return { ...status, initContainerStatuses: inits?.map(explained), containerStatuses: mains.map(explained) };
}

/** The pod's whole status. Conditions that others set stay, and in their order. */
export function podStatus(pod: Pod, progress: PodProgress, placement: Placement): PodStatus {
  const describe = (container: Container): ContainerStatus => {
    const status = containerStatus(pod, container, progress);
    const isInit = !pod.spec.containers.includes(container) && !isSidecar(container);
    return { ...status, ready: isInit ? succeeded(status) : status.ready && placement.reachable };
  };
  const containerStatuses = pod.spec.containers.map(describe);
  const { reason, message } = (progress.finished ? progress.failure : undefined) ?? progress.blocked ?? {};
  const status: PodStatus = {
    ...pod.status,
    phase: phaseOf(pod, progress, containerStatuses),
    reason,
    message,
    initContainerStatuses: pod.spec.initContainers?.map(describe),
    containerStatuses,
    ...(!progress.blocked && { startTime: pod.status.startTime ?? timestamp() }),
    ...(progress.addresses && addressStatus(progress.addresses)),
  };
  const stored = (pod.status.conditions ?? []).filter(
    ({ type }) => type !== DELIVERED_CONDITION || !hasUnconfirmedStart(pod),
  );
  const scheduled: Condition[] = conditionOf(stored, 'PodScheduled')
    ? []
    : [{ type: 'PodScheduled', status: 'True' }];
  const ours = [
    ...scheduled,
    ...readiness(pod, status, placement),
    ...remarks({ ...progress, delivered: progress.delivered || hasUnconfirmedStart({ status }) }),
    ...(progress.conditions ?? []),
  ];
  return { ...withoutWaiting(status), conditions: mergeConditions(stored, ours) };
}

/** The progress that the pod's status already shows. */
export function storedProgress(pod: Pod): PodProgress {
  const begun = storedStatuses(pod).filter(
    ({ state }) => !pod.status.reason || state?.waiting?.reason !== pod.status.reason,
  );
  return { containers: new Map(begun.map((status) => [status.name, status])), finished: false };
}

/** The end of a pod about which nothing more will be heard. */
export function writtenOff(pod: Pod, failure: Cause): PodProgress {
  const containers = storedStatuses(pod).map((status) => {
    const { running } = status.state ?? {};
    const terminated = {
      exitCode: KILLED_CODE,
      ...failure,
      startedAt: running?.startedAt,
      finishedAt: timestamp(),
    };
    return [
      status.name,
      running ? { ...status, state: { terminated }, ready: false, started: false } : status,
    ] as const;
  });
  return { containers: new Map(containers), finished: true, failure };
}
