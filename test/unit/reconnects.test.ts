import * as assert from 'uvu/assert';
import { Backoff, type Attempt } from '../../devices/client/backoff.ts';
import { REPLACED } from '../../src/broker/connection.ts';
import { connectModel, modelledDevice } from '../support/modelled-link.ts';
import { suite, type Context } from '../support/suite.ts';
import { systemClock } from '../../src/node/clock.ts';
import { reduce } from '../../src/node/reducer.ts';
import { retirement } from '../../src/node/session-events.ts';
import { initialSnapshot } from '../../src/node/snapshot.ts';
import { edgeDevice } from '../support/virtual-node.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('reconnects');

/** The last of forty delays. */
function settledDelay(attempt: Attempt) {
  const backoff = new Backoff(() => 1);
  return Array.from({ length: 40 }, () => backoff.delayAfter(attempt)).at(-1);
}

test('a device whose link is cut every 4 s for three minutes is always back within seconds', () => {
  for (const jitter of [0, 0.3, 0.7, 1]) {
    const backoff = new Backoff(() => jitter);
    for (let now = 0; now < 180_000;) {
      const lastedMs = 4000 - (now % 4000);
      const delayMs = backoff.delayAfter({ lastedMs });
      assert.ok(delayMs < 3000, `${delayMs} ms`);
      now += lastedMs + delayMs;
    }
  }
});

test('one that cannot connect, is turned away or is dropped at once backs off to a minute', () => {
  for (const attempt of [{}, { lastedMs: 3000, wasRejected: true }, { lastedMs: 20 }])
    assert.is(settledDelay(attempt), 60_000);
  assert.is(settledDelay({ lastedMs: 6000, wasRejected: true }), 250);
});

/** Replaces a device's connection four times in a minute, and gives the conditions that were shown. */
async function replaceOften(context: Context, isOldOneDead: boolean) {
  const time = virtualTime(context);
  let snapshot = initialSnapshot(edgeDevice(), 0);
  let old = connectModel(modelledDevice());
  for (let turn = 0; turn < 4; turn++) {
    await time.until(old.handshake);
    if (isOldOneDead) old.stall();
    const fresh = connectModel(modelledDevice());
    retirement(old.link, REPLACED, { session: fresh.link, address: '' }).subscribe((event) => {
      snapshot = reduce(snapshot, event, systemClock.now());
    });
    assert.is(old.link.cause, REPLACED);
    await time.pass(10_000);
    assert.ok(old.up.isCut);
    old = fresh;
  }
  return [...snapshot.conditions.values()].map(({ type, status }) => `${type}=${status}`);
}

test('a modem that roams, and leaves dead connections behind, is no clone', async (context) => {
  assert.equal(await replaceOften(context, true), []);
});

test('connections that still answer when they are replaced are clones', async (context) => {
  assert.is((await replaceOften(context, false))[0], 'DuplicateIdentity=True');
});

test.run();
