import { NEVER } from 'rxjs';
import * as assert from 'uvu/assert';
import type { Device } from '../../devices/client/device.ts';
import { DeviceClock } from '../../src/dialects/motelet/channel/device-clock.ts';
import type { MoteletSession } from '../../src/dialects/motelet/session.ts';
import { signalProcess } from '../../src/dialects/motelet/exec/remote-process.ts';
import { runStream } from '../../src/dialects/motelet/exec/stream.ts';
import { CmdKind, MsgKind } from '../../src/protocol/envelope.ts';
import { connectModel, modelledDevice, type ModelOptions, operate } from '../support/modelled-link.ts';
import { seededBytes } from '../support/seeded-bytes.ts';
import { suite, type Context } from '../support/suite.ts';
import { nextStreamId } from '../../src/session/stream-id.ts';
import { MoteletPods } from '../../src/dialects/motelet/pods/pods-facet.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('commands that act, in virtual time');

const NOT_RUN = 'it did not run: the device did not answer within 30 s';
const UNKNOWN = 'outcome unknown: the device did not answer within 30 s';

/** Its operations first wait for `busyMs`, as behind a slow bus. */
async function startLink(context: Context, options: ModelOptions = {}, busyMs = 0) {
  const time = virtualTime(context);
  const acted: string[] = [];
  const device: Device = {
    calls: {
      async [CmdKind.PERIPHERAL_OPERATE](_, { requireUnexpired }) {
        await new Promise((resolve) => setTimeout(resolve, busyMs));
        requireUnexpired();
        acted.push('dose');
        return { kind: MsgKind.PERIPHERAL_OPERATION_RESULT };
      },
      [CmdKind.POD_START]: () => (acted.push('start'), { kind: MsgKind.POD_REPORTS }),
    },
    streams: {
      async [CmdKind.EXEC](_, stream) {
        acted.push('exec');
        stream.start();
        await new Promise((resolve) => setTimeout(resolve, 5000));
      },
    },
  };
  const model = connectModel(modelledDevice(device, options));
  await time.until(model.handshake);
  return { ...model, time, acted };
}

const exec = (link: MoteletSession, payload?: Buffer, signal = new AbortController().signal) =>
  runStream(link, { sid: nextStreamId(), command: { kind: CmdKind.EXEC, payload } }, signal);

for (const [name, options] of Object.entries({
  'our agent': {},
  'a device that knows no expiry': { capabilities: [], givesUptime: false },
})) {
  test(`on a stalled link to ${name}, two doses and an exec did not run, and never do`, async (context) => {
    const { time, link, stall, resume, acted } = await startLink(context, options);
    await time.pass(61_000);
    stall();
    for (const attempt of [
      () => operate(link, 'pump', 'dose'),
      () => operate(link, 'pump', 'dose'),
      () => exec(link),
    ])
      assert.is((await time.until<unknown>(attempt())).error.message, NOT_RUN);
    resume();
    await time.pass(60_000);
    assert.equal(acted, []);
    assert.not((await time.until(operate(link, 'pump', 'dose'))).error);
    assert.equal(acted, ['dose']);
  });
}

test('a command that has left when the link stalls has an unknown outcome, and does not act afterwards', async (context) => {
  const { time, link, stall, resume, acted, kinds } = await startLink(context);
  const attempts = [exec(link), operate(link, 'pump', 'dose')].map((each) =>
    each.catch(({ message }) => message),
  );
  stall();
  assert.equal((await time.until(Promise.all(attempts))).value, [UNKNOWN, NOT_RUN]);
  resume();
  await time.pass(5000);
  const dose = operate(link, 'pump', 'dose');
  while (!kinds.includes(CmdKind.PERIPHERAL_OPERATE)) await time.pass(10);
  stall();
  assert.is((await time.until(dose)).error.message, UNKNOWN);
  resume();
  await time.pass(60_000);
  assert.equal(acted, []);
});

test('a command that arrives too late is answered as not run', async (context) => {
  const { time, link, stall, resume, acted } = await startLink(context);
  stall();
  const attempts = [exec(link), new MoteletPods(link, NEVER, NEVER).start('uid', { onReport() {} })];
  setTimeout(resume, 25_000);
  const { value } = await time.until(
    Promise.all(attempts.map((each) => each.catch(({ message }) => message))),
  );
  assert.equal(value, Array(2).fill('it did not run: the command expired before the device could begin it'));
  assert.equal(acted, []);
});

test('an operation that has waited too long on the device does not act', async (context) => {
  const { time, link, acted } = await startLink(context, {}, 40_000);
  assert.is((await time.until(operate(link, 'pump', 'dose'))).error.message, UNKNOWN);
  await time.pass(60_000);
  assert.equal(acted, []);
});

test('a lost link tells a command that had left from one that had not', async (context) => {
  const { time, link, cut } = await startLink(context);
  const attempts = [exec(link), operate(link, 'pump', 'dose')].map((each) =>
    each.catch(({ message }) => message),
  );
  await time.pass(100);
  cut();
  assert.equal(await Promise.all(attempts), [
    'outcome unknown: the link to the device was lost: cut',
    'it did not run: the link to the device was lost: cut',
  ]);
});

test('a long command expires from when its last slice has crossed', async (context) => {
  const { time, link, acted } = await startLink(context);
  const { error, ms } = await time.until(exec(link, seededBytes(500_000)));
  assert.equal([error, acted, ms > 60_000], [undefined, ['exec'], true]);
});

test('a long command that goes in one packet does not expire while it crosses, nor act after an error', async (context) => {
  const { time, link, acted, stall, resume } = await startLink(context, { capabilities: [] });
  const both = Promise.all([exec(link, seededBytes(200_000)), exec(link, seededBytes(5000))]);
  assert.equal([(await time.until(both)).error, acted], [undefined, ['exec', 'exec']]);
  stall();
  assert.is((await time.until(exec(link, seededBytes(200_000)))).error.message, UNKNOWN);
  resume();
  await time.pass(60_000);
  assert.is(acted.length, 2);
});

test('a command whose caller has gone before it left is never sent', async (context) => {
  const { time, link, acted } = await startLink(context);
  await time.pass(61_000);
  const caller = new AbortController();
  const attempts = [
    exec(link, undefined, caller.signal),
    operate(link, 'pump', 'dose', { signal: caller.signal }),
  ];
  caller.abort();
  const messages = await Promise.all(attempts.map((each) => each.catch(({ message }) => message)));
  assert.equal(messages, Array(2).fill('it did not run: it was taken back'));
  await time.pass(60_000);
  assert.equal(acted, []);
});

test('behind a broker, an exec that a busy script leaves unanswered does not end its link, as a status request does', async (context) => {
  const time = virtualTime(context);
  const { link, handshake, stall } = connectModel(
    modelledDevice({}, { capabilities: [], givesUptime: false }),
    undefined,
    true,
  );
  await time.until(handshake);
  stall();
  assert.equal([(await time.until(exec(link))).error.message, link.channel.isOpen], [NOT_RUN, true]);
  await time.until(link.refresh());
  assert.not(link.channel.isOpen);
});

test('a signal does not overtake the command that it is for', async (context) => {
  const { time, link } = await startLink(context);
  const sid = nextStreamId();
  link.channel.send(sid, { kind: CmdKind.EXEC, payload: seededBytes(50_000) });
  assert.is((await time.until(signalProcess(link, sid, 'NONE'))).value, 'alive');
});

test("the device's clock is never overestimated, and a reading that was held up does not set it back", async (context) => {
  const time = virtualTime(context);
  const clock = new DeviceClock();
  assert.is(clock.after(20), undefined);
  clock.note(500_000);
  await time.pass(10_000);
  clock.note(501_000);
  assert.is(clock.after(20), 510_020);
  // It has booted again.
  clock.note(3000);
  assert.is(clock.after(20), 3020);
  await time.pass(60_000);
  assert.not(clock.isFresh);
});

test.run();
