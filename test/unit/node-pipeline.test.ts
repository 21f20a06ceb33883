import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { REPLACED } from '../../src/broker/connection.ts';
import { recordFor } from '../../src/identity/device-record.ts';
import { VirtualNodes } from '../../src/registry/virtual-nodes.ts';
import { MOVED } from '../../src/sharding/claims.ts';
import { FLOODING } from '../../src/session/flooding.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite } from '../support/suite.ts';
import {
  edgeDevice,
  LOST,
  OFFLINE_AFTER_MS,
  RESTART_GRACE_MS,
  scriptedSession,
  virtualClock,
} from '../support/virtual-node.ts';
import { subscribeOrClose } from '../../src/session/internal-error.ts';

const test = suite("a virtual node's pipeline, in its registry");

const CONDITION = { type: 'HasPeripherals', status: 'True', reason: 'Listed', message: '' } as const;
const claimedBy = (gateway: string, more: object = {}) => ({ connection: { gateway, ...more } });

/** The registry of replica `a`, which owns the devices `one` and `two`. The test plays the watches. */
function startRegistry(spec: object = {}) {
  const clock = virtualClock();
  const { log, lines } = recordingLog();
  const stored = new Map<string, any>();
  const watchers: any[] = [];
  const idle = { onChange() {}, get() {} };
  const replicas = {
    ...idle,
    id: 'a',
    state: 'active',
    isFenced: false,
    isLeader: false,
    isAlive: () => true,
  };
  const registry = new VirtualNodes({
    devices: { onChange: (watcher: any) => watchers.push(watcher), get: (key: string) => stored.get(key) },
    records: { informer: idle, of: (device: any) => recordFor(device, undefined) },
    nodes: idle,
    poolMembers: { onPoolChange() {}, poolOf() {} },
    replicas,
    usesBroker: true,
    telemetry: { log },
    restartGraceMs: RESTART_GRACE_MS,
    clock,
  } as any);
  function store(name: string, device: any) {
    const previous = stored.get(`site/${name}`);
    stored.set(`site/${name}`, device);
    for (const watcher of watchers) watcher(device, previous);
  }
  const put = (name: string, more: object = {}) =>
    store(name, edgeDevice({ name, spec, status: claimedBy('a'), ...more }));
  function open(name: string, more: object = {}) {
    const identity = { device: `site/${name}`, topicNamespace: `motelet/site/${name}`, credential: '' };
    const session = scriptedSession({ identity, transport: 'brokered', ...more });
    registry.admission.connected(session, () => session);
    return session;
  }
  function connect(name: string, more: object = {}) {
    const session = open(name, more);
    session.answer();
    return session;
  }
  for (const name of ['one', 'two']) put(name);
  const heard: string[] = [];
  registry.onChange(({ virtual, what }) => virtual.key === 'site/one' && heard.push(what));
  const one = registry.get('site/one')!;
  const two = registry.get('site/two')!;
  return { registry, replicas, clock, lines, store, put, open, connect, heard, one, two };
}

test('commands have a session from the handshake until it closes, and the timer then runs on the scheduler', async () => {
  const { clock, open, heard, one } = startRegistry();
  const session = open('one');
  assert.equal([one.session, heard], [undefined, []]);
  session.answer();
  assert.is(one.session, session);
  session.close(LOST);
  await clock.pass(OFFLINE_AFTER_MS - 1);
  assert.equal([one.session, one.presence.state], [undefined, 'away']);
  await clock.pass(1);
  assert.equal([one.presence.state, heard], ['offline', ['presence', 'status', 'presence', 'presence']]);
});

test('setting the wall clock moves no deadline', async () => {
  for (const stepMs of [3_600_000, -3_600_000]) {
    const { clock, connect, heard, one } = startRegistry();
    const session = connect('one');
    clock.stepWallClock(stepMs);
    session.report();
    session.close(LOST);
    clock.stepWallClock(stepMs);
    await clock.pass(OFFLINE_AFTER_MS - 1);
    assert.equal([one.presence.state, heard.at(-1)], ['away', 'status']);
    await clock.pass(1);
    assert.is(one.presence.state, 'offline');
  }
});

test('nothing of a virtual node can be assigned', () => {
  const { one } = startRegistry();
  for (const member of ['device', 'status', 'presence', 'isOwned', 'session', 'peripherals'])
    assert.throws(() => Object.assign(one, { [member]: undefined }), /only a getter/);
});

test('a device that does not answer the handshake is closed, and that is shown', async () => {
  const { clock, open, one } = startRegistry();
  const session = open('one', { start: () => Promise.reject(new Error('no answer')) });
  await clock.pass(0);
  assert.equal(session.cause, {
    reason: 'NoStatus',
    message: 'the device did not report its status: no answer',
  });
  assert.equal([one.notices.lastRefusal?.reason, one.presence.state], ['NoStatus', 'unseen']);
});

test('a new session replaces the old, which is no longer heard', () => {
  const { connect, open, one } = startRegistry();
  const old = connect('one');
  const fresh = open('one');
  assert.equal([old.cause, one.session, one.isPresent], [REPLACED, undefined, true]);
  fresh.answer({ health: 'fresh' });
  old.report({ health: 'old' });
  assert.is(one.session, fresh);
  assert.is(one.status.health, 'fresh');
});

test("another replica's claim ends our session before controllers hear that the device is gone", () => {
  const { registry, connect, put, one } = startRegistry();
  const session = connect('one');
  const causes: unknown[] = [];
  registry.onChange(({ what }) => what === 'ownership' && causes.push(session.cause));
  put('one', { status: claimedBy('b', { connected: true, since: '2030-01-01T00:00:00Z' }) });
  assert.equal([causes, one.ownership.state], [[MOVED], 'theirs']);
});

test('a new owner hears of its ownership before anything else', () => {
  const { put, heard, one } = startRegistry();
  put('one', { status: claimedBy('b') });
  heard.length = 0;
  put('one', { status: claimedBy('a', { connected: true, since: '2030-01-01T00:00:00Z' }) });
  assert.equal([heard, one.ownership.hadOtherOwner], [['ownership', 'presence', 'status'], true]);
});

test('a removal is told while the session is open, also where a finalizer keeps the EdgeDevice', () => {
  const deleting = edgeDevice({ status: claimedBy('a') });
  Object.assign(deleting.metadata, { deletionTimestamp: '2030-01-01T00:00:00Z', generation: 2 });
  for (const device of [undefined, deleting]) {
    const { registry, connect, store } = startRegistry();
    const session = connect('one');
    const seen: boolean[] = [];
    registry.onChange(({ virtual, what }) => what === 'removed' && seen.push(virtual.session === session));
    store('one', device);
    assert.equal([seen, session.cause.reason], [[true], 'Deleted']);
  }
});

test('a listener that dispatches reads its own write, and loses neither that nor the event that it heard of', async () => {
  const { registry, clock, connect, one } = startRegistry();
  const read: unknown[] = [];
  registry.onChange(({ virtual, what }) => {
    if (what !== 'presence' || read.length > 0) return;
    virtual.dispatch({ type: 'condition', condition: CONDITION });
    read.push(virtual.conditions.get(CONDITION.type));
    virtual.session?.close(LOST);
  });
  connect('one');
  assert.equal([read, [...one.conditions.values()], one.presence.state], [[CONDITION], [CONDITION], 'away']);
  await clock.pass(OFFLINE_AFTER_MS);
  assert.is(one.presence.state, 'offline');
});

const FAILURES = {
  'its reducer': (session: any) =>
    session.report({
      get health() {
        throw new Error('broken');
      },
    }),
  'a subscriber of its session'(session: any) {
    subscribeOrClose(session, session.work$, () => assert.unreachable());
    session.work$.next();
  },
  'a stream of its session': (session: any) => session.extInfo$.error(new Error('broken')),
};

for (const [where, fail] of Object.entries(FAILURES))
  test(`an error in ${where} costs one device its session, and it can come back`, async () => {
    const { clock, lines, connect, one, two } = startRegistry();
    const session = connect('one');
    const other = connect('two');
    session.report({ health: 'before' });
    fail(session);
    await clock.pass(0);
    assert.equal(
      [session.cause.reason, one.presence.state, one.status.health],
      ['InternalError', 'away', 'before'],
    );
    assert.equal([...new Set(lines.map(({ device }) => device))], ['site/one']);
    other.report({ health: 'after' });
    assert.equal([two.session === other, two.status.health], [true, 'after']);
    connect('one').close(LOST);
    await clock.pass(OFFLINE_AFTER_MS);
    assert.is(one.lastDisconnect?.reason, 'ConnectionLost');
  });

test('a listener that throws costs one device its session, and the other listeners nothing', async () => {
  const { registry, clock, lines, connect, one, two } = startRegistry();
  const later: string[] = [];
  registry.onChange(({ virtual }) => assert.is.not(virtual, one));
  registry.onChange(
    ({ virtual, what }) => what === 'presence' && later.push(`${virtual.key} ${!!virtual.session}`),
  );
  const session = connect('one');
  const other = connect('two');
  await clock.pass(0);
  assert.equal(later, ['site/one true', 'site/two true', 'site/one false']);
  assert.equal([session.cause.reason, two.session === other], ['InternalError', true]);
  assert.equal([...new Set(lines.map(({ device }) => device))], ['site/one']);
});

test('a device is asked for its conditions as often as its spec says, and only while it is online', async () => {
  const every = (forceSyncInterval: string) => ({ node: { timers: { forceSyncInterval } } });
  const { clock, open, put } = startRegistry(every('10s'));
  const session = open('one');
  const askedIn = async (seconds: number) => {
    const before = session.refreshes;
    for (let second = 0; second < seconds; second++) await clock.pass(1000);
    return session.refreshes - before;
  };
  assert.is(await askedIn(20), 0);
  session.answer();
  assert.is(await askedIn(30), 3);
  put('one', { spec: every('1ms') });
  assert.is(await askedIn(5), 5);
  session.close(LOST);
  assert.is(await askedIn(20), 0);
});

test('a list of images crosses once, however many statuses come meanwhile', async () => {
  const { clock, open, one } = startRegistry();
  let lists = 0;
  const session = open('one', { images: { list: async () => (lists++, []) } });
  for (let count = 0; count < 3; count++) session.answer({ engine: { imagesHash: 'a' } });
  await clock.pass(5000);
  assert.equal([lists, one.status.images?.hash], [1, 'a']);
  for (const imagesHash of ['b', 'c', 'd']) session.report({ engine: { imagesHash } });
  await clock.pass(5000);
  assert.equal([lists, one.status.images?.hash], [3, 'd']);
});

test('a list of images that failed is asked for again only with the next report', async () => {
  const { clock, open, one } = startRegistry();
  let lists = 0;
  const images = {
    list: async () => (lists++ === 0 ? Promise.reject(new Error('busy')) : [{ names: ['x'] }]),
  };
  const session = open('one', { images });
  session.answer({ engine: { imagesHash: 'a' } });
  await clock.pass(5000);
  one.dispatch({ type: 'condition', condition: CONDITION });
  assert.is(lists, 1);
  session.report();
  await clock.pass(0);
  assert.equal([lists, one.status.images], [2, { hash: 'a', list: [{ names: ['x'] }] }]);
});

test('work is shown once in ten seconds, and the meter counts open and ended sessions', async () => {
  const { registry, clock, connect, heard, one } = startRegistry();
  connect('two', { traffic: { received: 5, sent: 1 } }).close(LOST);
  const session = connect('one', { traffic: { received: 20, sent: 2 } });
  heard.length = 0;
  for (let count = 0; count < 100; count++) session.work$.next();
  await clock.pass(9999);
  assert.equal(heard, []);
  await clock.pass(1);
  assert.equal([heard, one.traffic.hasWorked], [['status'], true]);
  const { sessions, bytes } = registry.admission.meter;
  assert.equal([sessions, bytes], [2, { received: 25, sent: 3 }]);
});

test('a device that has flooded is kept out for ten seconds', async () => {
  const { clock, connect } = startRegistry();
  connect('one').close(FLOODING);
  await clock.pass(9999);
  assert.is(connect('one').cause, FLOODING);
  await clock.pass(1);
  assert.ok(connect('one').isOpen);
});

test('a fenced replica takes no device through a broker, and does not count that against it', async () => {
  const { replicas, clock, connect, one } = startRegistry();
  connect('one').close(LOST);
  Object.assign(replicas, { state: 'fenced', isFenced: true });
  assert.is(connect('one').cause.reason, 'GatewayCutOff');
  await clock.pass(RESTART_GRACE_MS);
  assert.ok(one.isPresent);
});

test('once the gateway stops, a session that ends changes nothing, but Events are still given out once', async () => {
  const { registry, clock, connect, heard, one } = startRegistry();
  connect('one').close(LOST);
  await clock.pass(OFFLINE_AFTER_MS);
  const session = connect('one');
  connect('two').close(LOST);
  registry.dispose();
  heard.length = 0;
  session.close(LOST);
  assert.equal([heard, one.presence.state, clock.scheduler.actions.length], [[], 'online', 0]);
  assert.equal([one.takeEvents().length, one.takeEvents().length], [2, 0]);
});

test('however sessions come and go, at most the newest is open, and a removal leaves nothing running', async () => {
  const step = fc.constantFrom(
    'open',
    'answer',
    'report',
    'work',
    'close',
    'fail',
    'theirs',
    'ours',
    500,
    40_000,
  );
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
    const { clock, open, put, store, one } = startRegistry({
      node: { timers: { forceSyncInterval: '20s' } },
    });
    const sessions = [open('one')];
    const actions: any = {
      open: () => sessions.unshift(open('one')),
      answer: () => sessions[0].answer(),
      report: () => sessions[0].report(),
      work: () => sessions[0].work$.next(),
      close: () => sessions[0].close(LOST),
      fail: () => FAILURES['its reducer'](sessions[0]),
      theirs: () =>
        put('one', { status: claimedBy('b', { connected: true, since: '2030-01-01T00:00:00Z' }) }),
      ours: () => put('one'),
    };
    for (const each of steps) {
      if (typeof each === 'number') await clock.pass(each);
      else actions[each]();
      assert.ok(sessions.every((session) => session.isOpen === (session === one.newestSession)));
    }
    store('one', undefined);
    assert.not(sessions.some(({ isOpen, nodeInfo$ }) => isOpen || nodeInfo$.observed));
    assert.is(clock.scheduler.actions.length, 0);
  });
  await fc.assert(property, { seed: 23, numRuns: 200 });
});

test.run();
