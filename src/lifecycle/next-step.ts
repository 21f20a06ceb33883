import type { Cause } from '../formats/cause.ts';
import { DEADLINE_EXCEEDED, INTERRUPTED } from '../protocol/vocabulary.ts';
import type { Action, ContainerSpec, ContainerState, PodSpec, PodState, Step } from './model.ts';
import { isService, shouldRestart } from './restart-policy.ts';

/** As on a kubelet, a container always has this long between SIGTERM and SIGKILL. */
export const MIN_GRACE_MS = 2000;

interface Container extends ContainerSpec, ContainerState {
  isService: boolean;
  isDone: boolean;
}

/**
 * The pod life cycle: what is to happen next. It is pure, so a driver may ask as often as it likes. The driver must
 * store each start before it makes it, and report a run that it has lost track of as `Interrupted`. No job then
 * runs twice.
 */
export function nextStep(spec: PodSpec, state: PodState, now: number): Step {
  const containers = containersOf(spec, state);
  const isComplete = hasRunItsCourse(spec, containers);
  const deadline = isComplete ? Infinity : deadlineOf(spec, state);
  const failure =
    state.failure ?? interruption(containers) ?? (now >= deadline ? DEADLINE_EXCEEDED : undefined);
  if (!failure && !isComplete && state.stopGraceSeconds === undefined) {
    const { next, isInitialized } = nextInOrder(spec, containers, { ...state, now });
    const waits = next.filter((container) => actionFor(container, now)?.type === 'wait');
    return {
      actions: next.flatMap((container) => actionFor(container, now) ?? []),
      isInitialized,
      isFinished: false,
      wakeAt: Math.min(deadline, ...waits.map(({ notBefore = Infinity }) => notBefore)),
    };
  }
  const actions = stops(containers);
  return {
    actions,
    failure,
    isInitialized: state.isInitialized ?? false,
    termination: terminationOf(spec, state, now),
    isFinished: actions.length === 0,
    wakeAt: failure ? Infinity : deadline,
  };
}

/** It has ended, and its restart policy leaves it so. */
export function isDone(
  pod: Pick<PodSpec, 'restartPolicy'>,
  container: ContainerSpec,
  { stage, lastExit }: ContainerState,
): boolean {
  return !stage && lastExit !== undefined && !shouldRestart(pod, container, lastExit);
}

/** When SIGKILL is due. */
export function killTime(graceEndsAt: number, sigtermAt: number): number {
  return Math.max(graceEndsAt, sigtermAt + MIN_GRACE_MS);
}

function containersOf(spec: PodSpec, state: PodState): Container[] {
  return spec.containers.map((container) => {
    const own = state.containers.get(container.name) ?? {};
    return {
      ...container,
      ...own,
      isService: isService(spec, container),
      isDone: isDone(spec, container, own),
    };
  });
}

function deadlineOf({ deadlineSeconds }: PodSpec, { startedAt }: PodState): number {
  return deadlineSeconds && startedAt !== undefined ? startedAt + deadlineSeconds * 1000 : Infinity;
}

/** Those after it start only once it has succeeded. */
function mustSucceed({ startOrder }: PodSpec, { role }: Container): boolean {
  return role === 'init' || (role === 'main' && startOrder === 'after-success');
}

function hasRunItsCourse(spec: PodSpec, containers: Container[]): boolean {
  return (
    containers.some((each) => mustSucceed(spec, each) && each.isDone && each.lastExit?.exitCode !== 0) ||
    containers.every(({ role, isDone }) => role !== 'main' || isDone)
  );
}

/** A job that is cut off takes its pod with it, but not from under a service that runs beside it. */
function interruption(containers: Container[]): Cause | undefined {
  const hasService = containers.some(({ role, isService }) => role === 'main' && isService);
  const fatal = containers.find(
    ({ role, isService, lastExit }) =>
      lastExit?.reason === INTERRUPTED && (role === 'init' || isService || !hasService),
  );
  return fatal && { reason: INTERRUPTED, message: `container "${fatal.name}": ${fatal.lastExit?.message}` };
}

/** The containers that wait for no other. */
function nextInOrder(
  spec: PodSpec,
  containers: Container[],
  { isInitialized = false, now }: { isInitialized?: boolean; now: number },
): { next: Container[]; isInitialized: boolean } {
  const blocksTheRest = (container: Container): boolean => {
    const { role, stage, isDone } = container;
    if (role !== 'main' && isInitialized) return false;
    if (role === 'sidecar') return stage !== 'started';
    if (mustSucceed(spec, container)) return !isDone;
    const isCreating = stage === 'creating' || actionFor(container, now)?.type === 'start';
    return spec.startOrder === 'after-post-start' && isCreating;
  };
  const blocker = containers.find(blocksTheRest);
  return {
    next: blocker ? containers.slice(0, containers.indexOf(blocker) + 1) : containers,
    isInitialized: !blocker || blocker.role === 'main',
  };
}

function actionFor(container: Container, now: number): Action | undefined {
  const { name, stage, isDone, isOutdated, isService, notBefore = now } = container;
  // A kubelet would restart a job for a new image too, and so run it twice.
  if (stage) return isOutdated && isService ? { type: 'replace', container: name } : undefined;
  return isDone ? undefined : { type: notBefore > now ? 'wait' : 'start', container: name };
}

/** All hooks run at once, but sidecars get SIGTERM last, and in the reverse of their order. */
function stops(containers: Container[]): Action[] {
  const active = containers.filter(({ stage }) => stage);
  const others = active.filter(({ role }) => role !== 'sidecar');
  const signalled = others.length > 0 ? others : active.slice(-1);
  return active.map((each) => ({ type: 'stop', container: each.name, maySignal: signalled.includes(each) }));
}

/** As on a kubelet, a later request can only shorten the grace period. */
function terminationOf(spec: PodSpec, state: PodState, now: number): Step['termination'] {
  const { since = now, graceEndsAt = Infinity } = state.termination ?? {};
  const graceSeconds = state.stopGraceSeconds ?? spec.graceSeconds;
  return { since, graceEndsAt: Math.min(graceEndsAt, since + graceSeconds * 1000) };
}
