import * as assert from 'uvu/assert';
import { withPass, withStart, type Stored } from '../../devices/agent/upgrade/succession.ts';
import { sendBundle } from '../../src/admin/upgrade/send-bundle.ts';
import { ApiError } from '../../src/kube/errors.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('which agent starts, and how a bundle is sent');
const UPGRADED: Stored = { version: 1, installed: 'installed', current: 'new', upgrades: ['new', 'old'] };

/** Starts that each end without a word, in these boots. */
function startIn(boots: string, stored = UPGRADED) {
  return boots.split('').map((bootId) => (stored = withStart(stored, { id: '', bootId })));
}

test('each agent has three starts, and when all fail the newest is tried again', () => {
  const records = startIn('aaaaaaaaaa');
  assert.equal(
    records.map(({ current = 'installed', rollback }) => current + (rollback ? '!' : '')).join(' '),
    'new new new old! old! old! installed! installed! installed! new',
  );
});

test('power cuts are no failures, and a start that passes forgives the ones before it', () => {
  assert.is(startIn('abcdefg').at(-1)!.current, 'new');
  assert.is(startIn('aaa', withPass(startIn('aaa').at(-1)!)).at(-1)!.current, 'new');
});

test('once the earlier agent has passed, the failing one is given up', () => {
  const { upgrades, current, rollback } = withPass(startIn('aaaa').at(-1)!);
  assert.equal([upgrades, current, Boolean(rollback)], [['old'], 'old', true]);
});

test('the record of an agent that keeps only one upgrade falls back to the installed one', () => {
  assert.is(
    startIn('aaaa', { version: 1, installed: 'installed', current: 'new' }).at(-1)!.current,
    undefined,
  );
});

async function send(context: Context, exec: (command: string[], input?: Buffer) => Promise<string>) {
  const bundle = { checksum: 'c', packed: Buffer.from('0123456789') };
  const delivery = { bundle, attempt: 'a', trialMs: 1000, isDecided: () => false, stalledMs: 1500 };
  const { value, error } = await virtualTime(context).until(
    sendBundle({ ...delivery, exec: async (...args) => Buffer.from(await exec(...args)) }),
  );
  if (error) throw error;
  return value;
}

test('a device that stays away is passed over', async (context) => {
  assert.is(
    (await send(context, () => Promise.reject(new Error('the device is offline'))))?.result,
    'PassedOver',
  );
});

test('a lack of permissions is a failure', async (context) => {
  assert.is((await send(context, () => Promise.reject(new ApiError(403, 'forbidden'))))?.result, 'Failed');
});

test('a transfer goes on past the limit while it gets further', async (context) => {
  let received = '';
  const setback = await send(context, async (_, input) => {
    if (!input) return String(received.length);
    received += String(input.subarray(0, 3));
    if (received.length < 10) throw new Error('the link was lost');
    return '';
  });
  assert.equal([setback, received], [undefined, '0123456789']);
});

test('an agent that cannot resume is sent the bundle only once', async (context) => {
  let sent = 0;
  const setback = await send(context, async (_, input) => {
    if (input) sent++;
    throw new Error(input ? 'the link was lost' : 'not an upgrade; use "motelet upgrade"');
  });
  assert.equal(
    [setback, sent],
    [{ result: 'PassedOver', message: 'it did not take the bundle: the link was lost' }, 1],
  );
});

test.run();
