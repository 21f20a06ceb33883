import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { assignmentOf, claimToWrite, supersedes } from '../../src/sharding/claims.ts';
import { ownedQueue } from '../../src/sharding/owned-queue.ts';
import {
  admit,
  isClaiming,
  isOwned,
  nextOwnership,
  UNOWNED,
  type Assignment,
  type Contact,
} from '../../src/sharding/ownership.ts';
import { mayWrite, nextReplicaState, type ReplicaEvent } from '../../src/sharding/replica-state.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('shard ownership');

const SEEDED = { seed: 23, numRuns: 500 };
const contact = fc.constantFrom<Contact>('session', 'asleep', 'none');
const assignment = fc.record<Assignment>({
  claimant: fc.constantFrom('self', 'live', 'dead', 'none'),
  isLeader: fc.boolean(),
});
const history = fc.array(fc.tuple(assignment, contact));

const follower = (claimant: Assignment['claimant']) => ({ claimant, isLeader: false });
const leader = (claimant: Assignment['claimant']) => ({ claimant, isLeader: true });
const claimedBy = (gateway?: string, connected = true): any => ({
  status: { connection: { gateway, connected } },
});
const after = (steps: [Assignment, Contact][]) =>
  steps.reduce((ownership, step) => nextOwnership(ownership, ...step), UNOWNED);
const statesOf = (...steps: [Assignment, Contact][]) =>
  steps.map((_, index) => after(steps.slice(0, index + 1)).state);

test('a device that moves here is ours only once our claim is stored, and until another is', () => {
  const states = statesOf(
    [follower('live'), 'none'],
    [follower('live'), 'session'],
    [follower('self'), 'session'],
    [follower('self'), 'none'],
    [follower('live'), 'none'],
  );
  assert.equal(states, ['theirs', 'claiming', 'ours', 'ours', 'theirs']);
});

test("the leader adopts a dead replica's device, and keeps it while it claims it", () => {
  const states = statesOf(
    [follower('dead'), 'none'],
    [leader('dead'), 'none'],
    [leader('dead'), 'session'],
    [leader('self'), 'session'],
  );
  assert.equal(states, ['nobodys', 'adopted', 'adoptedClaiming', 'ours']);
});

test('a claim is still written for a device that went to sleep, but not for one that left', () => {
  const arrival: [Assignment, Contact] = [follower('live'), 'session'];
  assert.is(after([arrival, [follower('live'), 'asleep']]).state, 'claiming');
  assert.is(after([arrival, [follower('live'), 'none']]).state, 'theirs');
  assert.is(after([[follower('live'), 'asleep']]).state, 'theirs');
});

test('replicas that see the same cluster agree on exactly one owner, wherever the device is connected', () => {
  const ids = ['a', 'b', 'c'];
  const cluster = fc.record({
    live: fc.subarray(ids, { minLength: 1 }),
    leaderIndex: fc.nat(),
    claim: fc.constantFrom(...ids, undefined),
  });
  const views = fc.array(fc.tuple(history, contact), { minLength: 3, maxLength: 3 });
  const property = fc.property(cluster, views, ({ live, leaderIndex, claim }, pasts) => {
    const owners = live.filter((id, index) => {
      const isLeader = index === leaderIndex % live.length;
      const seen = assignmentOf(claimedBy(claim), {
        id,
        isLeader,
        isAlive: (other) => live.includes(other!),
      });
      const [past, now] = pasts[index]!;
      return isOwned(nextOwnership(after(past), seen, now));
    });
    assert.is(owners.length, 1);
  });
  fc.assert(property, SEEDED);
});

test('a device with a session here is always ours or being claimed, and a step that is repeated changes nothing', () => {
  const property = fc.property(history, assignment, contact, (past, seen, now) => {
    const ownership = nextOwnership(after(past), seen, now);
    if (now === 'session') assert.ok(isOwned(ownership) || isClaiming(ownership));
    assert.is(nextOwnership(ownership, seen, now), ownership);
  });
  fc.assert(property, SEEDED);
});

test("it remembers another replica's claim for good, and only that", () => {
  const property = fc.property(history, (past) => {
    const wasOthers = past.some(([{ claimant }]) => claimant === 'live' || claimant === 'dead');
    assert.is(after(past).hadOtherOwner, wasOthers);
  });
  fc.assert(property, SEEDED);
});

test("a gateway that restarts does not take its own old claim for another's before it has joined", () => {
  const seen = assignmentOf(claimedBy('a'), { id: '', isLeader: false, isAlive: () => true });
  assert.equal(nextOwnership(UNOWNED, seen, 'none'), UNOWNED);
});

test("only another replica's new claim supersedes our session", () => {
  assert.ok(supersedes('a', claimedBy('b'), claimedBy('c')));
  assert.ok(supersedes('a', claimedBy('b', false), claimedBy('a')));
  // The leader notes that a dead replica's device is offline, while it connects here.
  assert.not(supersedes('a', claimedBy('b', false), claimedBy('c')));
  assert.not(supersedes('a', claimedBy('b'), claimedBy('b')));
  assert.not(supersedes('a', claimedBy('a'), claimedBy('b')));
  assert.not(supersedes('a', claimedBy(undefined), claimedBy('a')));
});

test("the leader leaves a dead replica's claim on a device that is about to connect", () => {
  const adopted = { device: claimedBy('dead'), ownership: after([[leader('dead'), 'none']]) };
  const claim = (state: string, isAsleep = false) =>
    claimToWrite({ ...adopted, presence: { state }, isAsleep }, 'a');
  assert.equal([claim('away'), claim('away', true), claim('offline')], ['dead', 'a', 'a']);
});

test('a fenced replica runs nothing that writes, whatever it owns', () => {
  const property = fc.property(history, fc.boolean(), (past, whileClaiming) => {
    const ownership = after(past);
    assert.is(admit(ownership, true, { whileClaiming }), 'wait');
    const runs = isOwned(ownership) || (whileClaiming && isClaiming(ownership));
    assert.is(admit(ownership, false, { whileClaiming }), runs ? 'run' : 'skip');
    assert.is(admit(ownership, true, { whileClaiming, whileFenced: true }), runs ? 'run' : 'skip');
  });
  fc.assert(property, SEEDED);
});

test('a replica whose Lease has lapsed writes again only after it has caught up, and is cut off only while fenced', () => {
  const event = fc.constantFrom<ReplicaEvent>('stopping', 'leaseLapsed', 'givenUpByOthers', 'caughtUp');
  const property = fc.property(fc.array(event), (events) => {
    assert.is(events.reduce(nextReplicaState, 'joining'), 'joining');
    const state = events.reduce(nextReplicaState, nextReplicaState('joining', 'joined'));
    const sinceCatchUp = events.slice(events.lastIndexOf('caughtUp') + 1);
    const lapse = sinceCatchUp.indexOf('leaseLapsed');
    assert.is(mayWrite(state), lapse < 0);
    assert.is(state === 'cutOff', lapse >= 0 && sinceCatchUp.includes('givenUpByOthers', lapse));
  });
  fc.assert(property, SEEDED);
});

function startQueue(context: Context, rule = {}) {
  const time = virtualTime(context);
  const devices = new Map([
    ['ours', { ownership: after([[follower('self'), 'none']]) }],
    ['theirs', { ownership: after([[follower('live'), 'none']]) }],
  ]);
  const replica = { isFenced: false };
  const calls: string[] = [];
  const options = {
    name: 'test',
    concurrency: 1,
    deviceOf: (key: string) => devices.get(key),
    reconcile: (_: unknown, key: string) => void calls.push(`reconcile ${key}`),
    otherwise: (_: unknown, key: string) => void calls.push(`otherwise ${key}`),
    ...rule,
  };
  const queue = ownedQueue(options, replica, recordingLog().log);
  const stop = new AbortController();
  const running = queue.run(stop.signal);
  context.defer(() => (stop.abort(), running));
  return { time, devices, replica, calls, queue };
}

test('a queue checks ownership when a key runs, not when it is added', async (context) => {
  const { time, devices, calls, queue } = startQueue(context);
  for (const key of ['ours', 'theirs', 'unknown']) queue.add(key);
  await time.pass(0);
  queue.add('ours');
  devices.set('ours', devices.get('theirs')!);
  await time.pass(0);
  assert.equal(calls, ['reconcile ours', 'otherwise theirs', 'otherwise unknown', 'otherwise ours']);
});

test('a queue holds its keys back while the replica is fenced, and runs them within a second after', async (context) => {
  const { time, replica, calls, queue } = startQueue(context);
  replica.isFenced = true;
  queue.add('ours');
  await time.pass(60_000);
  assert.equal([calls, queue.stats.failing], [[], 1]);
  replica.isFenced = false;
  await time.pass(1000);
  assert.equal([calls, queue.stats.failing], [['reconcile ours'], 0]);
});

test('the wait for a fence to lift does not lengthen the back-off of the next failure', async (context) => {
  const ranAt: number[] = [];
  function reconcile() {
    if (ranAt.push(performance.now()) === 1) throw new Error('a passing failure');
  }
  const { time, replica, queue } = startQueue(context, { reconcile });
  replica.isFenced = true;
  queue.add('ours');
  await time.pass(60_000);
  replica.isFenced = false;
  await time.pass(10_000);
  assert.ok(ranAt[1]! - ranAt[0]! <= 20, ranAt.join());
});

test('a queue that only talks to devices goes on while the API server is away', async (context) => {
  const { time, replica, calls, queue } = startQueue(context, { whileFenced: true });
  replica.isFenced = true;
  for (const key of ['ours', 'theirs']) queue.add(key);
  await time.pass(0);
  assert.equal(calls, ['reconcile ours', 'otherwise theirs']);
});

test.run();
