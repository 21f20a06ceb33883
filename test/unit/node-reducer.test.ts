import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { GOODBYE, REPLACED, SHUTTING_DOWN } from '../../src/broker/connection.ts';
import { changesBetween } from '../../src/node/changes.ts';
import { reduce } from '../../src/node/reducer.ts';
import { initialSnapshot, nextDeadline, type Snapshot } from '../../src/node/snapshot.ts';
import { FLOODING } from '../../src/session/flooding.ts';
import { isOwned, isOwnedOrClaiming } from '../../src/sharding/ownership.ts';
import { suite } from '../support/suite.ts';
import { edgeDevice, EPOCH_MS, LOST, OFFLINE_AFTER_MS, RESTART_GRACE_MS } from '../support/virtual-node.ts';

const test = suite("a virtual node's reducer");

const SEEDED = { seed: 23, numRuns: 300 };
const SINCE = '2029-12-31T00:00:00Z';
const DISABLED = { reason: 'Disabled', message: 'spec.disabled is set' };
const CONNECTED = { connection: { connected: true, since: SINCE, address: '198.51.100.1' } };
const DUPLICATE = { type: 'DuplicateIdentity', status: 'True' };

const observed = (claimant: string, device: object = {}, more: object = {}) => ({
  type: 'observed',
  device: edgeDevice(device),
  assignment: { claimant, isLeader: false },
  isSuperseded: false,
  ...more,
});
const opened = { type: 'sessionOpened', session: {} };
const nodeInfo = (info: object, isFull = false, address = '192.0.2.1') => ({
  type: 'nodeInfo',
  info,
  isFull,
  address,
});
const connects = (info: object = {}, address?: string) => [opened, nodeInfo(info, true, address)];
const closed = (cause = LOST) => ({ type: 'sessionClosed', cause, traffic: { received: 10, sent: 1 } });
const takeover = { type: 'takeover', addresses: ['192.0.2.2', '192.0.2.1'] };
const extInfo = (key: string, value: string, operator = 'set') => ({
  type: 'extInfo',
  entries: [{ target: 'annotation', key, value, valueType: 'number', operator }],
});

type Step = object | number;
type Observer = (before: Snapshot, after: Snapshot, nowMs: number, event: any) => void;

/** Folds the events. A number lets so many milliseconds pass, with a timer event at each deadline. */
function fold(steps: Step[], observer?: Observer): any {
  let state = initialSnapshot(edgeDevice(), RESTART_GRACE_MS);
  let nowMs = 0;
  const apply = (event: any) => {
    const before = state;
    state = reduce(before, event, { wallMs: EPOCH_MS + nowMs, monotonicMs: nowMs });
    observer?.(before, state, nowMs, event);
  };
  const pass = (endMs: number) => {
    while (nextDeadline(state) <= endMs) {
      nowMs = nextDeadline(state);
      apply({ type: 'timer', dueAt: nowMs });
      assert.ok(nextDeadline(state) > nowMs, 'a timer must end its deadline');
    }
    nowMs = endMs;
  };
  for (const step of steps)
    if (typeof step === 'number') pass(nowMs + step);
    else apply(step);
  return state;
}

const reasons = (state: Snapshot) => state.notices.pendingEvents.map(({ reason }) => reason);
const ONLINE = [observed('self'), ...connects()];

function assertOfflineAfter(steps: Step[], waitMs: number, reason: string) {
  assert.is(fold([...steps, waitMs - 1]).presence.state, 'away');
  const { presence, lastDisconnect } = fold([...steps, waitMs]);
  assert.equal([presence.state, lastDisconnect.reason], ['offline', reason]);
}

test('a device is online from its answer to the handshake, not from its connection', () => {
  assert.is(fold([observed('self'), opened, nodeInfo({})]).presence.state, 'unseen');
  assert.equal(fold(ONLINE).presence, { state: 'online', since: '2030-01-01T00:00:00Z' });
  assert.equal(reasons(fold(ONLINE)), []);
});

test('a brief loss changes nothing that the cluster shows', () => {
  const state = fold([...ONLINE, 5000, closed(), OFFLINE_AFTER_MS - 1, ...connects({}, '192.0.2.9')]);
  assert.equal([state.presence, state.address, reasons(state)], [fold(ONLINE).presence, '192.0.2.1', []]);
  assert.is(nextDeadline(state), Infinity);
});

test('a longer one is dated from when the device left, and makes an Event each way', () => {
  assertOfflineAfter([...ONLINE, closed()], OFFLINE_AFTER_MS, 'ConnectionLost');
  const state = fold([...ONLINE, 5000, closed(), 60_000, ...connects({}, '192.0.2.9')]);
  assert.equal([state.lastDisconnect.time, state.address], ['2030-01-01T00:00:05Z', '192.0.2.9']);
  assert.equal(reasons(state), ['DeviceDisconnected', 'DeviceConnected']);
});

test("an absence that is the gateway's doing gets the grace period, also if that is learnt later", () => {
  const waitMs = RESTART_GRACE_MS + OFFLINE_AFTER_MS;
  assertOfflineAfter([...ONLINE, closed(SHUTTING_DOWN)], waitMs, 'GatewayStopped');
  assertOfflineAfter([...ONLINE, closed(), 1000, { type: 'gracePeriod' }], waitMs, 'ConnectionLost');
});

test('a sleeper has its interval and a tenth more to wake, unless its connection was taken over', () => {
  const sleeper = [observed('self'), ...connects({ wakeIntervalSeconds: 1000 })];
  assertOfflineAfter([...sleeper, closed(GOODBYE)], 1_100_000 + OFFLINE_AFTER_MS, 'MissedWake');
  assertOfflineAfter([...sleeper, closed(REPLACED)], OFFLINE_AFTER_MS, 'Replaced');
  const bySpec = observed('self', { spec: { connectivity: { wakeInterval: '100s' } } });
  assert.is(fold([...sleeper, bySpec, closed(GOODBYE)]).presence.wakeBy, '2030-01-01T00:01:50Z');
});

test('a device that is barred is offline at once', () => {
  const { presence } = fold([...ONLINE, closed(), { type: 'barred', cause: DISABLED }]);
  assert.equal([presence.state, presence.cause.reason], ['offline', 'Disabled']);
  assert.is(fold([observed('self'), { type: 'barred', cause: DISABLED }]).presence.state, 'unseen');
});

test("another replica's device is what the cluster shows, and only its owner waits for it", () => {
  const theirs = [observed('live', { status: CONNECTED }), 86_400_000];
  assert.equal([fold(theirs).presence.state, fold(theirs).address], ['away', '198.51.100.1']);
  const adopted = observed(
    'dead',
    { status: CONNECTED },
    { assignment: { claimant: 'dead', isLeader: true } },
  );
  assertOfflineAfter([...theirs, adopted], RESTART_GRACE_MS + OFFLINE_AFTER_MS, 'GatewayRestarted');
});

test('a stored time to wake that cannot be read counts as none', () => {
  const status = { connection: { ...CONNECTED.connection, wakeBy: 'soon' } };
  assertOfflineAfter([observed('self', { status })], RESTART_GRACE_MS + OFFLINE_AFTER_MS, 'GatewayRestarted');
});

test('what a device said survives the storing of our claim, also if it sleeps by then', () => {
  const info = { capacity: { cpuCount: 4 }, wakeIntervalSeconds: 60 };
  const arrival = [observed('live', { status: CONNECTED }), ...connects(info), closed(GOODBYE)];
  const state = fold([...arrival, observed('self', { status: CONNECTED })]);
  assert.equal([state.status.capacity, state.presence.wakeBy], [info.capacity, '2030-01-01T00:01:06Z']);
});

test('and is forgotten once another replica has a newer session', () => {
  const moved = observed('live', { status: CONNECTED }, { isSuperseded: true });
  const state = fold([
    observed('self'),
    ...connects({ capacity: {}, wakeIntervalSeconds: 60 }),
    closed(),
    moved,
  ]);
  assert.equal([state.ownership.state, state.status.capacity], ['theirs', undefined]);
  assert.is(nextDeadline(state), Infinity);
});

test('a partial report keeps the other parts, and a full one drops those that are optional', () => {
  const first = [
    observed('self'),
    ...connects({ system: 's', engine: 'e', agent: 'a' }),
    nodeInfo({ health: 'h' }),
  ];
  const parts = ({ status }: any) => [status.system, status.health, status.engine, status.agent];
  assert.equal(parts(fold(first)), ['s', 'h', 'e', 'a']);
  assert.equal(parts(fold([...first, nodeInfo({}, true)])), ['s', 'h', undefined, null]);
});

test("only a peer's offer is kept", () => {
  const offerOf = (peer: boolean) =>
    fold([observed('self', { spec: { peer } }), ...connects({ offer: 'o' })]).status.offer;
  assert.equal([offerOf(true), offerOf(false)], ['o', undefined]);
});

test('ext info adds up once for each list, and a bad list changes nothing but makes an Event', () => {
  const state = fold([
    ...ONLINE,
    extInfo('boots', '2', 'add'),
    extInfo('boots', '3', 'add'),
    extInfo('boots', 'x'),
  ]);
  assert.equal([state.status.extInfo.annotations, reasons(state)], [{ boots: '5' }, ['ExtInfoRejected']]);
});

test("traffic carries on from the cluster's count, over all sessions", () => {
  const status = { connection: { bytes: { received: 100, sent: 50 } } };
  const state = fold([observed('self', { status }), ...connects(), closed(), ...connects(), closed()]);
  assert.equal(state.traffic.ofEndedSessions, { received: 120, sent: 52 });
});

test('three takeovers in a minute are a duplicate identity, until ten minutes pass without', () => {
  const shown = (...steps: Step[]) => fold([...ONLINE, ...steps]).conditions.get('DuplicateIdentity')?.status;
  const often = [takeover, 20_000, takeover, 20_000, takeover];
  assert.is(shown(takeover, 30_000, takeover, 30_000, takeover), undefined);
  assert.equal([shown(...often, 599_999), shown(...often, 600_000)], ['True', 'False']);
  assert.equal(reasons(fold([...ONLINE, ...often, takeover])), ['DuplicateIdentity']);
});

test('the replica that a suspected device moves to takes the suspicion back in the end', () => {
  const device = { status: { ...CONNECTED, conditions: [DUPLICATE] } };
  const state = fold([observed('live', device), ...connects(), observed('self', device), 600_000]);
  assert.is(state.conditions.get('DuplicateIdentity')?.status, 'False');
});

test('a flood is shown as a refusal, and keeps the device out for ten seconds', () => {
  const state = fold([...ONLINE, 500, closed(FLOODING)]);
  assert.equal([state.notices.lastRefusal.reason, state.refusedUntil], ['MessageRate', 10_500]);
});

test('a refusal is shown again after ten minutes, and one for another reason after two seconds', () => {
  const refused = (reason: string) => ({ type: 'refused', cause: { reason, message: '' } });
  const shown = (...steps: Step[]) => fold([refused('A'), ...steps]).notices.lastRefusal.time.slice(14, 19);
  assert.equal([shown(599_999, refused('A')), shown(600_000, refused('A'))], ['00:00', '10:00']);
  assert.equal([shown(1999, refused('B')), shown(2000, refused('B'))], ['00:00', '00:02']);
});

test('a device may cause 300 Events at once and then one in five seconds, of which the last eight wait', () => {
  const spend = (count: number) => Array<Step>(count).fill({ type: 'eventSpent' });
  assert.is(fold([...spend(300), 5000, ...spend(1)]).notices.lastRefusal, undefined);
  assert.is(fold([...spend(300), 4999, ...spend(1)]).notices.lastRefusal.reason, 'TooManyEvents');
  assert.is(reasons(fold([...ONLINE, ...Array(20).fill(extInfo('boots', 'x'))])).length, 8);
});

const anyStatus = fc.constantFrom(
  undefined,
  CONNECTED,
  { ...CONNECTED, conditions: [DUPLICATE] },
  { connection: { connected: false, since: SINCE } },
  { connection: { connected: false, since: SINCE, wakeBy: '2030-01-01T00:10:00Z' } },
);
const anyObservation = fc
  .record({
    status: anyStatus,
    claimant: fc.constantFrom('self', 'live', 'dead', 'none'),
    isLeader: fc.boolean(),
    isNewClaim: fc.boolean(),
  })
  .map(({ status, claimant, isLeader, isNewClaim }) => {
    const isSuperseded = isNewClaim && (claimant === 'live' || claimant === 'dead');
    return observed(claimant, { status }, { assignment: { claimant, isLeader }, isSuperseded });
  });
const anyStep = fc.oneof(
  anyObservation,
  fc.constantFrom(0, 300, 1000, 29_000, 200_000, 700_000),
  fc.constantFrom<Step>(
    opened,
    nodeInfo({}, true),
    nodeInfo({ wakeIntervalSeconds: 60 }, true),
    nodeInfo({}),
  ),
  fc.constantFrom(LOST, GOODBYE, REPLACED, SHUTTING_DOWN, FLOODING).map(closed),
  fc.constantFrom<Step>(
    takeover,
    extInfo('boots', '1', 'add'),
    extInfo('boots', 'x'),
    { type: 'gracePeriod' },
    { type: 'eventsTaken' },
    { type: 'worked' },
    { type: 'condition', condition: { type: 'HasPeripherals', status: 'True' } },
    { type: 'failed', cause: LOST },
    { type: 'barred', cause: DISABLED },
  ),
);

/** Keeps to the order that a pipeline gives: a session speaks only while it is open, and closes before what ends it. */
function inOrder(steps: any[]) {
  let isOpen = false;
  return steps.flatMap((step) => {
    if (!isOpen && ['nodeInfo', 'extInfo', 'sessionClosed'].includes(step.type)) return [];
    const endsSession = step === opened || step.isSuperseded || step.type === 'barred';
    const ordered = isOpen && endsSession ? [closed(REPLACED), step] : [step];
    if (endsSession || ['sessionClosed', 'failed'].includes(step.type)) isOpen = step === opened;
    return ordered;
  });
}
const anyLife = fc.array(anyStep, { maxLength: 60, size: 'max' }).map(inOrder);

function frozen<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

test('whatever happens, it changes no earlier snapshot and gives the same result again', () => {
  const property = fc.property(anyLife, (steps) => {
    const conditions = new Map<Snapshot, unknown[]>();
    const first = fold(frozen(steps), (_, after) => conditions.set(frozen(after), [...after.conditions]));
    for (const [snapshot, then] of conditions) assert.equal([...snapshot.conditions], then);
    assert.equal(fold(steps), first);
  });
  fc.assert(property, SEEDED);
});

test('whatever happens, one that is online has a session and our claim, and its owner waits only so long', () => {
  const check: Observer = (_, after, nowMs) => {
    const { presence, ownership } = after;
    if (presence.state === 'online') assert.ok(after.newestSession && isOwnedOrClaiming(ownership));
    if (presence.state === 'away' && isOwned(ownership)) assert.ok(presence.offlineAt < Infinity);
    assert.ok(nextDeadline(after) >= nowMs);
  };
  fc.assert(
    fc.property(anyLife, (steps) => void fold(steps, check)),
    SEEDED,
  );
});

test('whatever happened, a device of ours that stays away ends up not present, with no timer left', () => {
  const property = fc.property(anyLife, (steps) => {
    const state = fold(inOrder([...steps, closed(), 86_400_000]));
    assert.is(nextDeadline(state), Infinity);
    if (isOwned(state.ownership)) assert.match(state.presence.state, /offline|unseen/);
  });
  fc.assert(property, SEEDED);
});

test('however a device reports, controllers hear at most once a second, and of the last report within one', () => {
  const property = fc.property(fc.array(fc.integer({ min: 0, max: 1500 }), { minLength: 1 }), (pauses) => {
    const heard: { nowMs: number; health: unknown }[] = [];
    const reports = pauses.flatMap((pause, index) => [pause, nodeInfo({ health: index })]);
    fold([...ONLINE, ...reports, 1000], (before, after, nowMs, { type }) => {
      if (type !== 'observed' && changesBetween(before, after).includes('status'))
        heard.push({ nowMs, health: after.status.health });
    });
    assert.ok(heard.slice(1).every(({ nowMs }, index) => nowMs - heard[index]!.nowMs >= 1000));
    assert.is(heard.at(-1)!.health, pauses.length - 1);
  });
  fc.assert(property, SEEDED);
});

test.run();
