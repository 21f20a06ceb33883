import fc from 'fast-check';
import * as assert from 'uvu/assert';
import type { Outcome } from '../../src/admin/upgrade/one-device.ts';
import { rollOut } from '../../src/admin/upgrade/roll-out.ts';
import { nextRolloutStep, type RolloutPolicy, type RolloutProgress } from '../../src/rollout/rule.ts';
import { suite } from '../support/suite.ts';

const test = suite('the rollout rule');
const SEEDED = { seed: 23, numRuns: 300 };

const step = (policy: Partial<RolloutPolicy>, progress: Partial<RolloutProgress>) =>
  nextRolloutStep(
    { canary: 1, maxConcurrent: 5, maxFailures: 0, ...policy },
    { succeeded: 0, failed: 0, inFlight: 0, ...progress },
  );

test('canaries go first, and then as many as maxConcurrent', () => {
  assert.equal(step({ canary: 2 }, {}), { isCanary: true, slots: 2 });
  assert.equal(step({ canary: 2 }, { succeeded: 1, inFlight: 1 }), { isCanary: true, slots: 0 });
  assert.equal(step({ canary: 2 }, { succeeded: 2, inFlight: 1 }), { isCanary: false, slots: 4 });
  assert.equal(step({ canary: 9 }, {}), { isCanary: true, slots: 5 });
  assert.equal(step({ canary: 0 }, {}), { isCanary: false, slots: 5 });
});

test('one failed canary halts it whatever maxFailures is, and later it takes one more than that', () => {
  assert.is(step({ maxFailures: 3 }, { failed: 1 }).halt, 'CanaryFailed');
  assert.is(step({ maxFailures: 3 }, { succeeded: 1, failed: 3 }).halt, undefined);
  assert.is(step({ maxFailures: 3 }, { succeeded: 1, failed: 4 }).halt, 'TooManyFailures');
  assert.is(step({ canary: 0 }, { failed: 1 }).halt, 'TooManyFailures');
});

test('a canary that goes offline keeps its slot, and any other device gives its up', () => {
  assert.is(step({}, { vanished: 1 }).slots, 0);
  assert.is(step({}, { succeeded: 1, vanished: 3 }).slots, 5);
});

test('a limit that is lowered shows how many too many are in flight', () => {
  assert.is(step({ maxConcurrent: 2 }, { succeeded: 1, inFlight: 5 }).slots, -3);
});

const policies = fc.record({
  canary: fc.nat(4),
  maxConcurrent: fc.integer({ min: 1, max: 6 }),
  maxFailures: fc.nat(3),
});

test('whatever devices do, the limits hold, and nothing starts after a halt', () => {
  const events = fc.array(fc.constantFrom('succeed', 'succeed', 'fail', 'vanish', 'return', 'withdraw'), {
    maxLength: 60,
    size: 'max',
  });
  const property = fc.property(policies, events, (policy, happenings) => {
    const progress = { succeeded: 0, failed: 0, inFlight: 0, vanished: 0 };
    let hasHalted = false;
    for (const event of happenings) {
      const { halt, slots } = nextRolloutStep(policy, progress);
      hasHalted ||= halt !== undefined;
      if (slots > 0) {
        assert.not(hasHalted);
        progress.inFlight += slots;
        assert.ok(progress.inFlight <= policy.maxConcurrent);
      }
      const { succeeded, failed, inFlight, vanished } = progress;
      if (succeeded < policy.canary) assert.ok(succeeded + failed + inFlight + vanished <= policy.canary);
      if (event === 'return' && vanished > 0) {
        progress.vanished--;
        progress.inFlight++;
      }
      if (event === 'return' || inFlight === 0) continue;
      progress.inFlight--;
      if (event === 'succeed') progress.succeeded++;
      if (event === 'fail') progress.failed++;
      if (event === 'vanish') progress.vanished++;
    }
  });
  fc.assert(property, SEEDED);
});

test('an upgrade keeps to the rule in whatever order devices answer, and passes by none unless it halts', async () => {
  const results = fc.array(
    fc.constantFrom<Outcome['result']>('Upgraded', 'Upgraded', 'Upgraded', 'PassedOver', 'Failed'),
    { maxLength: 20, size: 'max' },
  );
  const property = fc.asyncProperty(policies, results, fc.scheduler(), async (policy, fates, scheduler) => {
    const started: number[] = [];
    let seen = { succeeded: 0, failed: 0 };
    const hasHalted = () => seen.failed > (seen.succeeded < policy.canary ? 0 : policy.maxFailures);
    let startedBefore = 0;
    const work = rollOut([...fates.keys()], {
      policy,
      upgrade: (index) => {
        started.push(index);
        return scheduler.schedule(Promise.resolve({ device: String(index), result: fates[index]! }));
      },
      onProgress: (progress) => {
        seen = progress;
        assert.ok(progress.inFlight <= policy.maxConcurrent);
        if (hasHalted()) assert.is(started.length, startedBefore);
        startedBefore = started.length;
      },
      signal: new AbortController().signal,
    });
    const outcomes = await scheduler.waitFor(work);
    assert.equal(started, [...fates.keys()].slice(0, hasHalted() ? started.length : undefined));
    assert.is(outcomes.length, started.length);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test('an upgrade that is interrupted starts no more, and waits for those in flight', async () => {
  const stop = new AbortController();
  const outcomes = await rollOut(['a', 'b', 'c'], {
    policy: { canary: 0, maxConcurrent: 2, maxFailures: 0 },
    upgrade: async (device) => ({ device, result: 'Upgraded' }),
    onProgress: () => stop.abort(),
    signal: stop.signal,
  });
  assert.equal(
    outcomes.map(({ device }) => device),
    ['a', 'b'],
  );
});

test.run();
