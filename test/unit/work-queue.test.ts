import * as assert from 'uvu/assert';
import { ApiError } from '../../src/kube/errors.ts';
import { Semaphore, type Priority } from '../../src/kube/semaphore.ts';
import { backoffMs, WorkQueue } from '../../src/kube/work-queue.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('work queue');
const HOUR_MS = 3_600_000;
// Virtual time replaces the global one.
const realSetImmediate = setImmediate;
const settle = () => new Promise(realSetImmediate);

/** Work that lasts until the test ends it. */
function heldWork() {
  const started: string[] = [];
  const endings = new Map<string, (error?: Error) => void>();
  return {
    started,
    begin: (key: string) =>
      new Promise<void>((resolve, reject) => {
        started.push(key);
        endings.set(key, (error) => (error ? reject(error) : resolve()));
      }),
    end: async (key: string, error?: Error) => {
      endings.get(key)!(error);
      await settle();
    },
  };
}

function setUp({ defer }: Context, concurrency = 2) {
  const work = heldWork();
  const { log, lines } = recordingLog();
  const queue = new WorkQueue({ name: 'test', concurrency, log, reconcile: work.begin });
  const stopping = new AbortController();
  defer(() => stopping.abort());
  async function add(...keys: string[]) {
    for (const key of keys) queue.add(key);
    await settle();
  }
  return { ...work, queue, lines, add, stopping, run: () => queue.run(stopping.signal) };
}

test('keys wait for run, merge, and run in order within the concurrency', async (context) => {
  const { add, run, started, end } = setUp(context);
  await add('a', 'b', 'a', 'c', 'd', 'c');
  assert.equal(started, []);
  void run();
  assert.equal(started, ['a', 'b']);
  await end('b');
  assert.equal(started, ['a', 'b', 'c']);
  for (const key of ['a', 'c', 'd']) await end(key);
  assert.equal(started, ['a', 'b', 'c', 'd']);
});

test('a key that is added while it runs runs once more, behind those that wait', async (context) => {
  const { add, run, started, end } = setUp(context, 1);
  void run();
  await add('a');
  await add('a', 'b', 'a');
  for (const key of ['a', 'b', 'a']) await end(key);
  assert.equal(started, ['a', 'b', 'a']);
});

test('a key never runs twice at once, even with workers to spare', async (context) => {
  const { add, run, started } = setUp(context, 8);
  void run();
  await add('a');
  await add('a');
  assert.equal(started, ['a']);
});

test('failures are retried and logged once, and a conflict is not logged', async (context) => {
  const time = virtualTime(context);
  const { add, run, started, end, lines } = setUp(context);
  void run();
  await add('a');
  for (const [index, error] of [new ApiError(409, 'stale'), new Error('one'), new Error('two')].entries()) {
    await end('a', error);
    await time.pass(1000);
    assert.is(started.length, index + 2);
  }
  assert.equal(
    lines.map(({ queue, key, error }) => [queue, key, error]),
    [['test', 'a', 'one']],
  );
});

test('of two delays the earlier holds, and a run cancels it', async (context) => {
  const time = virtualTime(context);
  const { queue, add, run, started, end } = setUp(context, 8);
  void run();
  queue.addAfter('cancelled', 1);
  queue.add('cancelled');
  queue.addAfter('far', 1000 * 24 * HOUR_MS);
  for (const delay of [HOUR_MS, 30, HOUR_MS]) queue.addAfter('soon', delay);
  await add();
  await end('cancelled');
  await time.pass(30);
  assert.equal(started, ['cancelled', 'soon']);
});

test('stopping waits for what runs, and starts nothing more', async (context) => {
  const { add, run, started, end, stopping } = setUp(context, 1);
  let hasStopped = false;
  void run().then(() => (hasStopped = true));
  await add('a', 'b');
  stopping.abort();
  await add('a', 'c');
  assert.not(hasStopped);
  await end('a');
  assert.equal([hasStopped, started], [true, ['a']]);
});

test('the backoff doubles up to its limit, however many failures there were', () => {
  for (const [failures, most] of [
    [1, 20],
    [4, 160],
    [5000, 5000],
  ] as const) {
    const delay = backoffMs(failures, 5000);
    assert.ok(delay >= most / 2 && delay <= most, `${failures}: ${delay}`);
  }
});

function slotsOf(limit: number) {
  const work = heldWork();
  const slots = new Semaphore(limit);
  async function ask(priority: Priority, count: number) {
    for (let index = 0; index < count; index++) {
      slots.use(priority, () => work.begin(`${priority}-${index}`)).catch(() => {});
    }
    await settle();
    return work.started.length;
  }
  return { ...work, ask };
}

test('slots are bounded, and lower priorities leave room for leases', async () => {
  const { ask } = slotsOf(32);
  assert.equal([await ask('background', 99), await ask('normal', 99), await ask('lease', 99)], [24, 28, 32]);
});

test('a freed slot goes to a lease first, then to normal work, also after a failure', async () => {
  const { ask, end, started } = slotsOf(1);
  await ask('background', 2);
  await ask('normal', 2);
  await ask('lease', 1);
  for (let turn = 0; turn < 4; turn++) await end(started.at(-1)!, new Error('failed'));
  assert.equal(started, ['background-0', 'lease-0', 'normal-0', 'normal-1', 'background-1']);
});

test.run();
