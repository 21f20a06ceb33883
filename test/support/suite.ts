// uvu, plus deadlines, cleanups and named skips. No hook throws into uvu, which would hide the error.
import * as uvu from 'uvu';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import {
  announce,
  announceFailure,
  asError,
  expectExit,
  report,
  unfinished,
  withDeadline,
} from './suite-guard.ts';

export interface Context {
  /** Cleanups run in reverse order, even after a failure: when the test ends or, from `before`, the suite. */
  defer: (cleanup: () => unknown) => void;
}

type Body = (context: Context) => unknown;

interface Options {
  timeoutMs?: number;
}

interface Step {
  body: Body;
  timeoutMs: number;
}

interface Test extends Step {
  name: string;
}

interface Plan {
  name: string;
  tests: Test[];
  skips: { name: string; reason: string; optional: boolean }[];
  before: Step[];
  after: Step[];
  afterEach: Step[];
}

const TEST_TIMEOUT_MS = 120_000;
const HOOK_TIMEOUT_MS = 180_000;
const IN_CI = process.env.CI === 'true';
const ONLY = (process.env.ONLY ?? '').split('|');

const firstSuite = { name: 'a file without suites' };
unfinished.add(firstSuite);

export function suite(name: string, { timeoutMs: testTimeoutMs = TEST_TIMEOUT_MS }: Options = {}) {
  const plan: Plan = { name, tests: [], skips: [], before: [], after: [], afterEach: [] };
  const awaitingRun = { name: `${name}: test.run()` };
  unfinished.delete(firstSuite);
  unfinished.add(awaitingRun);

  function test(title: string, body: Body, { timeoutMs = testTimeoutMs }: Options = {}) {
    const declared = { name: title, body, timeoutMs };
    plan.tests.push(declared);
    unfinished.add(declared);
  }
  const hook =
    (steps: Step[]) =>
    (body: Body, { timeoutMs = HOOK_TIMEOUT_MS }: Options = {}) =>
      void steps.push({ body, timeoutMs });

  return Object.assign(test, {
    before: hook(plan.before),
    /** Runs even if `before` failed. */
    after: hook(plan.after),
    /** Runs after the test's own cleanups. */
    afterEach: hook(plan.afterEach),
    /** A test that cannot run here. CI counts it as a failure. */
    skip: (title: string, reason: string) => void plan.skips.push({ name: title, reason, optional: false }),
    /** A skip that CI accepts too: for a program that only a setting provides. */
    optional: (title: string, reason: string) =>
      void plan.skips.push({ name: title, reason, optional: true }),
    run: () => {
      unfinished.delete(awaitingRun);
      register(plan);
    },
  });
}

function register(plan: Plan) {
  if (plan.tests.length + plan.skips.length === 0) {
    announce({ name: plan.name, outcome: 'failed', reason: 'has no tests' });
  }
  const selected = ({ name }: { name: string }) => ONLY.some((part) => name.includes(part));
  for (const { name, reason, optional } of plan.skips.filter(selected)) skip(name, reason, optional);
  for (const test of plan.tests) if (!selected(test)) unfinished.delete(test);
  const tests = plan.tests.filter(selected);
  if (tests.length === 0) return expectExit();

  const cleanups: Step[] = [];
  let setUpError: Error | undefined;
  const ending = { name: `${plan.name}: after hook` };
  unfinished.add(ending);
  const uvuSuite = uvu.suite(plan.name);
  uvuSuite.before(async () => {
    for (const hook of plan.before) setUpError ??= await attempt(hook, cleanups);
  });
  for (const test of tests)
    uvuSuite(test.name, () => (setUpError ? abandon(test, setUpError) : runTest(test, plan.afterEach)));
  uvuSuite.after(async () => {
    const errors = [...(await attemptAll(plan.after)), ...(await attemptAll(cleanups.reverse()))];
    // After a failed set-up, hooks trip over what was never started.
    if (!setUpError) for (const error of errors) announceFailure(ending.name, error);
    unfinished.delete(ending);
    expectExit();
  });
  uvuSuite.run();
}

function skip(name: string, reason: string, isOptional = false) {
  if (IN_CI && !isOptional) announce({ name, outcome: 'failed', reason: `CI allows no skip: ${reason}` });
  else announce({ name, outcome: 'skipped', reason, isOptional });
}

function abandon(test: Test, error: Error) {
  unfinished.delete(test);
  if (error instanceof MissingProgramError) return skip(test.name, error.message);
  report({ name: test.name, outcome: 'failed', reason: `before hook: ${error.message}` });
  throw error;
}

async function runTest(test: Test, afterEach: Step[]) {
  const startedAt = performance.now();
  const [error, ...laterErrors] = await attemptAll([test, ...afterEach]);
  const durationMs = performance.now() - startedAt;
  unfinished.delete(test);
  report({ name: test.name, outcome: error ? 'failed' : 'passed', durationMs, reason: error?.message });
  for (const later of laterErrors) console.log(`Also while cleaning up after "${test.name}":`, later);
  if (error?.cause) console.log(`Cause of the failure of "${test.name}":`, error.cause);
  if (error) throw error;
}

/** Runs every step, each followed by its cleanups, and returns what they threw. */
async function attemptAll(steps: Step[]): Promise<Error[]> {
  const errors: Error[] = [];
  for (const step of steps) {
    const cleanups: Step[] = [];
    const error = await attempt(step, cleanups);
    if (error) errors.push(error);
    errors.push(...(await attemptAll(cleanups.reverse())));
  }
  return errors;
}

function attempt({ body, timeoutMs }: Step, cleanups: Step[]): Promise<Error | undefined> {
  const defer = (cleanup: () => unknown) =>
    void cleanups.push({ body: () => cleanup(), timeoutMs: HOOK_TIMEOUT_MS });
  return withDeadline(() => body({ defer }), timeoutMs).then(() => undefined, asError);
}
