import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { backOffAfter, waitingState } from '../../src/lifecycle/back-off.ts';
import type { ContainerSpec, ContainerState, PodSpec, PodState } from '../../src/lifecycle/model.ts';
import { killTime, MIN_GRACE_MS, nextStep } from '../../src/lifecycle/next-step.ts';
import { podPhase } from '../../src/lifecycle/phase.ts';
import { suite } from '../support/suite.ts';

const test = suite('the pod life cycle');

const main = (name: string, more = {}): ContainerSpec => ({ name, role: 'main', ...more });
const init = (name: string, more = {}): ContainerSpec => ({ name, role: 'init', ...more });
const sidecar = (name: string): ContainerSpec => ({ name, role: 'sidecar' });
const pod = (restartPolicy: string, containers: ContainerSpec[], more: Partial<PodSpec> = {}): PodSpec => ({
  restartPolicy,
  containers,
  startOrder: 'after-post-start',
  graceSeconds: 30,
  ...more,
});
const STARTED: ContainerState = { stage: 'started' };
const CUT_OFF: ContainerState = { lastExit: { exitCode: 137, reason: 'Interrupted', message: 'cut off' } };
const exited = (exitCode: number, notBefore = 0): ContainerState => ({ lastExit: { exitCode }, notBefore });

type More = Partial<PodState> & { now?: number };
function step(spec: PodSpec, containers: Record<string, ContainerState>, { now = 0, ...more }: More = {}) {
  return nextStep(spec, { containers: new Map(Object.entries(containers)), startedAt: 0, ...more }, now);
}
const actions = (...args: Parameters<typeof step>) =>
  step(...args)
    .actions.map(
      (each) => `${each.type === 'stop' && !each.maySignal ? 'preStop' : each.type} ${each.container}`,
    )
    .join(', ');

test('init containers run one by one, and a sidecar lets the next go once it has started', () => {
  const spec = pod('Never', [init('a'), sidecar('s'), init('b'), main('m')]);
  assert.is(actions(spec, {}), 'start a');
  assert.is(actions(spec, { a: STARTED }), '');
  assert.is(actions(spec, { a: exited(0) }), 'start s');
  assert.is(actions(spec, { a: exited(0), s: { stage: 'running' } }), '');
  assert.is(actions(spec, { a: exited(0), s: STARTED }), 'start b');
  assert.is(step(spec, { a: exited(0), s: STARTED, b: STARTED }).isInitialized, false);
  assert.is(actions(spec, { a: exited(0), s: STARTED, b: exited(0) }), 'start m');
  assert.is(step(spec, { a: exited(0), s: STARTED, b: exited(0) }).isInitialized, true);
});

test('once the pod is initialized, a sidecar that has crashed keeps no main container waiting', () => {
  const spec = pod('Always', [sidecar('s'), main('m')]);
  const containers = { s: exited(1, 5000), m: exited(1) };
  assert.is(actions(spec, containers), 'wait s');
  assert.is(actions(spec, containers, { isInitialized: true }), 'wait s, start m');
});

test('main containers start together, after the hook of the one before, or after its success', () => {
  const inOrder = (startOrder: PodSpec['startOrder']) => pod('Never', [main('a'), main('b')], { startOrder });
  assert.is(actions(inOrder('together'), {}), 'start a, start b');
  assert.is(actions(inOrder('after-post-start'), {}), 'start a');
  assert.is(actions(inOrder('after-post-start'), { a: { stage: 'creating' } }), '');
  assert.is(actions(inOrder('after-post-start'), { a: { stage: 'running' } }), 'start b');
  assert.is(actions(inOrder('after-post-start'), { a: { notBefore: Infinity } }), 'wait a, start b');
  assert.is(actions(inOrder('after-success'), { a: STARTED }), '');
  assert.is(actions(inOrder('after-success'), { a: exited(0) }), 'start b');
  assert.is(step(inOrder('after-success'), { a: exited(1) }).isFinished, true);
});

test('an init container that fails ends a pod with Never, and is restarted in any other', () => {
  const containers = [init('a'), main('m')];
  assert.is(step(pod('Never', containers), { a: exited(3) }).isFinished, true);
  assert.is(actions(pod('Always', containers), { a: exited(3) }), 'start a');
});

test('it wakes for the end of a back-off or for the deadline, whichever is first', () => {
  const spec = pod('Always', [main('m')], { deadlineSeconds: 60 });
  assert.is(step(spec, { m: exited(1, 10_000) }).wakeAt, 10_000);
  assert.is(step(spec, { m: exited(1, 90_000) }).wakeAt, 60_000);
  assert.is(actions(spec, { m: exited(1, 10_000) }, { now: 10_000 }), 'start m');
  assert.is(step(spec, { m: STARTED }, { startedAt: undefined }).wakeAt, Infinity);
});

test('the deadline fails a pod that has work left, and none whose work is done', () => {
  const spec = pod('Never', [sidecar('s'), main('m')], { deadlineSeconds: 8 });
  assert.is(step(spec, { s: STARTED, m: STARTED }, { now: 7999 }).failure, undefined);
  assert.is(step(spec, { s: STARTED, m: STARTED }, { now: 8000 }).failure?.reason, 'DeadlineExceeded');
  assert.is(step(spec, { s: STARTED, m: exited(0) }, { now: 9000 }).failure, undefined);
});

test('a job that is cut off fails its pod, unless a service runs beside it', () => {
  const job = main('job', { restartPolicy: 'OnFailure' });
  assert.equal(step(pod('Never', [job, main('m')]), { job: CUT_OFF, m: STARTED }).failure, {
    reason: 'Interrupted',
    message: 'container "job": cut off',
  });
  const beside = step(pod('Always', [job, main('m')]), { job: CUT_OFF, m: STARTED });
  assert.equal([beside.failure, beside.termination, beside.actions], [undefined, undefined, []]);
  assert.ok(step(pod('Always', [init('i', { restartPolicy: 'Never' }), main('m')]), { i: CUT_OFF }).failure);
});

test('a service of which nobody knows whether it still runs fails its pod', () => {
  const spec = pod('Always', [main('a'), main('b')]);
  assert.is(step(spec, { a: CUT_OFF, b: STARTED }).failure?.reason, 'Interrupted');
  assert.is(actions(spec, { a: CUT_OFF, b: STARTED }), 'stop b');
});

test('a new image replaces a service, and never a job', () => {
  const outdated = { m: { ...STARTED, isOutdated: true } };
  assert.is(actions(pod('Always', [main('m')]), outdated), 'replace m');
  assert.is(actions(pod('OnFailure', [main('m')]), outdated), '');
});

test('hooks run at once, and sidecars get SIGTERM last, in the reverse of their order', () => {
  const spec = pod('Always', [sidecar('s'), sidecar('t'), main('m')]);
  const stop = { stopGraceSeconds: 30 };
  assert.is(actions(spec, { s: STARTED, t: STARTED, m: STARTED }, stop), 'preStop s, preStop t, stop m');
  assert.is(actions(spec, { s: STARTED, t: STARTED, m: exited(0) }, stop), 'preStop s, stop t');
  assert.is(actions(spec, { s: STARTED, t: exited(0), m: exited(0) }, stop), 'stop s');
  assert.is(step(spec, { s: exited(0), t: exited(0), m: exited(0) }, stop).isFinished, true);
});

test('the grace period counts from the first request, and a later one can only shorten it', () => {
  const spec = pod('Always', [main('m')]);
  const failure = { reason: 'NotAllowed', message: '' };
  const { termination } = step(spec, { m: STARTED }, { failure, now: 1000 });
  assert.equal(termination, { since: 1000, graceEndsAt: 31_000 });
  const after = (stopGraceSeconds: number) =>
    step(spec, { m: STARTED }, { failure, termination, stopGraceSeconds, now: 4000 }).termination
      ?.graceEndsAt;
  assert.equal([after(5), after(600)], [6000, 31_000]);
  assert.equal([killTime(31_000, 1000), killTime(1000, 1000)], [31_000, 1000 + MIN_GRACE_MS]);
});

test('the back-off doubles up to 5 minutes, and begins anew after a run of 10', () => {
  let crashes = 0;
  const delays = [1, 1, 1, 1, 1, 1, 1, 599, 600, 1, 1].map((seconds) => {
    const backOff = backOffAfter(crashes, seconds * 1000);
    crashes = backOff.crashes;
    return backOff.delayMs / 1000;
  });
  assert.equal(delays, [0, 10, 20, 40, 80, 160, 300, 300, 0, 10, 20]);
  const metadata = { name: 'p', namespace: 'n', uid: 'u' };
  assert.equal(waitingState(0, 'm', metadata), { reason: 'ContainerCreating' });
  assert.equal(waitingState(10_000, 'm', metadata), {
    reason: 'CrashLoopBackOff',
    message: 'back-off 10s restarting failed container=m pod=p_n(u)',
  });
});

test('the phase is Running once all have begun, and final only once the pod has finished', () => {
  const waiting = { hasBegun: false, hasSucceeded: false };
  const succeeded = { hasBegun: true, hasSucceeded: true };
  const phase = (mainContainers: (typeof waiting)[], more = {}) =>
    podPhase({
      isFinished: false,
      hasFailure: false,
      wasRunning: false,
      isSequential: false,
      mainContainers,
      ...more,
    });
  assert.is(phase([succeeded, waiting]), 'Pending');
  assert.is(phase([succeeded, waiting], { isSequential: true }), 'Running');
  assert.is(phase([waiting], { wasRunning: true }), 'Running');
  assert.is(phase([succeeded], { hasFailure: true }), 'Running');
  assert.is(phase([succeeded], { isFinished: true }), 'Succeeded');
  assert.is(phase([succeeded], { isFinished: true, hasFailure: true }), 'Failed');
  assert.is(phase([succeeded, waiting], { isFinished: true }), 'Failed');
});

/** What becomes of a run. Unless it `obeys`, only SIGKILL ends it early. */
interface Fate {
  ranMs: number;
  exitCode: number;
  isLost: boolean;
  obeys: boolean;
}

interface Run extends Fate {
  container: ContainerSpec;
  startedAt: number;
  endsAt: number;
  sigtermAt?: number;
  hasEnded?: boolean;
}

const HORIZON_MS = 3_600_000;

/** A driver in virtual time, which takes a step only when a run ends or the last step asked for one. */
function simulate(spec: PodSpec, fates: Fate[], deletion: { at: number; graceSeconds: number } | undefined) {
  const containers = new Map<string, ContainerState & { crashes?: number }>();
  const state: PodState = { containers, startedAt: 0 };
  const runs: Run[] = [];
  const active = () => runs.filter(({ hasEnded }) => !hasEnded);
  const runOf = (name: string) => active().find(({ container }) => container.name === name);
  let now = 0;

  function start(name: string) {
    assert.not(runOf(name), 'two runs of one container at once');
    assert.not(state.termination, 'a start in a pod that is terminating');
    const container = spec.containers.find((each) => each.name === name)!;
    const fate = fates[runs.length % fates.length]!;
    runs.push({ ...fate, container, startedAt: now, endsAt: now + fate.ranMs });
    containers.set(name, { ...containers.get(name), stage: 'started' });
  }

  function stop(run: Run, maySignal: boolean, graceEndsAt: number) {
    if (maySignal || now >= graceEndsAt) run.sigtermAt ??= now;
    if (run.sigtermAt !== undefined)
      run.endsAt = Math.min(run.endsAt, run.obeys ? now + 1 : killTime(graceEndsAt, run.sigtermAt));
  }

  function end(run: Run) {
    const { name } = run.container;
    const { crashes, delayMs } = backOffAfter(containers.get(name)?.crashes ?? 0, now - run.startedAt);
    const lastExit = run.isLost ? CUT_OFF.lastExit : { exitCode: run.exitCode };
    containers.set(name, { lastExit, crashes, notBefore: now + delayMs });
    run.hasEnded = true;
  }

  while (now <= HORIZON_MS) {
    active()
      .filter(({ endsAt }) => endsAt <= now)
      .forEach(end);
    if (deletion && now >= deletion.at) state.stopGraceSeconds = deletion.graceSeconds;
    const {
      actions: due,
      failure,
      isInitialized,
      termination,
      isFinished,
      wakeAt,
    } = nextStep(spec, state, now);
    Object.assign(state, { failure, isInitialized, termination });
    if (isFinished) return { runs, state, finishedAt: now };
    assert.ok(wakeAt > now);
    for (const action of due) {
      if (action.type === 'start') start(action.container);
      if (action.type === 'stop') stop(runOf(action.container)!, action.maySignal, termination!.graceEndsAt);
    }
    if (due.some(({ type }) => type === 'start')) continue;
    const times = [wakeAt, deletion?.at, termination?.graceEndsAt, ...active().map(({ endsAt }) => endsAt)];
    now = Math.min(...times.filter((time): time is number => time !== undefined && time > now));
  }
  return { runs, state, finishedAt: undefined };
}

const policies = fc.constantFrom('Always', 'OnFailure', 'Never');
const ownPolicy = (...allowed: string[]) => fc.constantFrom(undefined, undefined, ...allowed);
const specs = fc
  .record({
    restartPolicy: policies,
    inits: fc.array(
      fc.oneof(
        fc.record({ role: fc.constant('init'), restartPolicy: ownPolicy('Never', 'OnFailure') }),
        fc.constant({ role: 'sidecar' }),
      ),
      { maxLength: 3 },
    ),
    mains: fc.array(
      fc.record({ role: fc.constant('main'), restartPolicy: ownPolicy('Never', 'OnFailure', 'Always') }),
      { minLength: 1, maxLength: 3 },
    ),
    startOrder: fc.constantFrom('together', 'after-post-start', 'after-success'),
    graceSeconds: fc.nat(60),
    deadlineSeconds: fc.option(fc.integer({ min: 1, max: 1800 }), { nil: undefined, freq: 2 }),
  })
  .map(({ inits, mains, ...rest }) => ({
    ...rest,
    containers: [...inits, ...mains].map((each, index) => ({ ...each, name: `c${index}` })),
  })) as fc.Arbitrary<PodSpec>;
const fates = fc.array(
  fc.record({
    ranMs: fc.constantFrom(1, 500, 20_000, 700_000),
    exitCode: fc.constantFrom(0, 0, 1),
    isLost: fc.nat(9).map((value) => value === 5),
    obeys: fc.boolean(),
  }),
  { minLength: 1, maxLength: 12 },
);
const deletions = fc.option(fc.record({ at: fc.nat(1_800_000), graceSeconds: fc.nat(60) }), {
  nil: undefined,
  freq: 2,
});

function forAnyPod(
  check: (spec: PodSpec, life: ReturnType<typeof simulate>, deletion: Parameters<typeof simulate>[2]) => void,
) {
  fc.assert(
    fc.property(specs, fates, deletions, (spec, each, deletion) =>
      check(spec, simulate(spec, each, deletion), deletion),
    ),
    { seed: 23, numRuns: 150 },
  );
}

const policyOf = (spec: PodSpec, { role, restartPolicy }: ContainerSpec) =>
  role === 'sidecar' ? 'Always' : (restartPolicy ?? spec.restartPolicy);

test('in any pod, no run follows one of Never, a success of OnFailure or of an init container, or a lost one', () => {
  forAnyPod((spec, { runs }) => {
    for (const [index, { container, exitCode, isLost }] of runs.entries()) {
      const policy = policyOf(spec, container);
      const isLast =
        policy === 'Never' ||
        isLost ||
        (exitCode === 0 && (policy === 'OnFailure' || container.role === 'init'));
      if (isLast) assert.not(runs.slice(index + 1).some((later) => later.container === container));
    }
  });
});

test('in any pod, a container starts only after the init containers before it have succeeded', () => {
  forAnyPod(({ containers }, { runs }) => {
    for (const { container, startedAt } of runs) {
      const before = containers.slice(0, containers.indexOf(container)).filter(({ role }) => role === 'init');
      const succeeded = runs.filter((run) => run.exitCode === 0 && !run.isLost && run.endsAt <= startedAt);
      assert.ok(before.every((each) => succeeded.some((run) => run.container === each)));
    }
  });
});

test('in any pod, nothing starts after the deadline or the deletion, and all has ended a grace period later', () => {
  forAnyPod(({ deadlineSeconds = Infinity, graceSeconds }, { runs, finishedAt }, deletion) => {
    const stopAt = Math.min(deadlineSeconds * 1000, deletion?.at ?? Infinity);
    if (stopAt === Infinity) return;
    assert.ok(runs.every(({ startedAt, hasEnded }) => startedAt < stopAt && hasEnded));
    const graceMs = Math.max(graceSeconds, deletion?.graceSeconds ?? 0) * 1000;
    assert.ok(finishedAt! <= stopAt + graceMs + MIN_GRACE_MS);
  });
});

test('in any pod, a sidecar gets SIGTERM only after the other containers or the grace period have ended', () => {
  forAnyPod((_, { runs, state }) => {
    for (const { container, sigtermAt } of runs) {
      if (container.role !== 'sidecar' || sigtermAt === undefined) continue;
      const others = runs.filter((run) => run.container.role !== 'sidecar');
      assert.ok(
        sigtermAt >= state.termination!.graceEndsAt! || others.every(({ endsAt }) => endsAt <= sigtermAt),
      );
    }
  });
});

test('any pod in which nothing restarts comes to an end by itself, and one with a service does not', () => {
  forAnyPod((spec, { runs, state, finishedAt }, deletion) => {
    const others = spec.containers.filter(({ role }) => role !== 'sidecar');
    const isShort = runs.every(({ ranMs, container }) => container.role === 'sidecar' || ranMs < 700_000);
    if (isShort && others.every((each) => policyOf(spec, each) === 'Never'))
      assert.type(finishedAt, 'number');
    const hasService = runs.some(
      ({ container }) => container.role === 'main' && policyOf(spec, container) === 'Always',
    );
    if (hasService && !deletion && !state.failure) assert.is(finishedAt, undefined);
  });
});

test.run();
