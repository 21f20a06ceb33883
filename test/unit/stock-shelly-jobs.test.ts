import * as assert from 'uvu/assert';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../../src/stock/errors.ts';
import type { Checkpoint, UpdateTarget } from '../../src/stock/interpreter.ts';
import { MethodError } from '../support/stock/shelly-methods.ts';
import { relay, thermometer } from '../support/stock/shelly-models.ts';
import { shellySite } from '../support/stock/shelly-site.ts';
import type { Shelly } from '../support/stock/shelly.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite("Shelly's restarts and updates");

const DEADLINE_MS = 300_000;
const URL = 'http://firmware.example/plus1pm.zip';
const offer = (version: string) => (device: Shelly) => (device.offers = { stable: { version } });

async function setUp(
  context: Context,
  prepare: (device: Shelly) => unknown = () => {},
  { model = relay(), isShared = false } = {},
) {
  const { site, time, join } = shellySite(context, { isShared });
  const device = await join(model, prepare);
  const interpreter = () => site.host.interpreters.get('shelly')!;
  const start = (run: (job: ReturnType<typeof site.job>) => Promise<void>) => {
    const job = site.job(site.host.afterSilence(DEADLINE_MS));
    const done = run(job);
    done.catch(() => {});
    return { job, end: async () => ({ ...(await time.until(done)), log: job.lines.join('\n') }) };
  };
  return {
    site,
    time,
    device,
    count: (method: string) => device.methods.filter((each) => each === method).length,
    restart: () => start((job) => interpreter().restart!(model.id, job)),
    update: (target: UpdateTarget = {}) => start((job) => interpreter().update!(model.id, target, job)),
    /** In a new session, before the device has connected. */
    resume: (checkpoint: Checkpoint | undefined) => {
      site.newSession();
      return start((job) => interpreter().resume!(model.id, checkpoint!, job));
    },
  };
}

/** As a replica would have stored it whose wall clock differs. */
const elsewhere = (checkpoint: Checkpoint | undefined, skewMs: number) => ({
  ...checkpoint,
  clock: 'another',
  monotonicMs: -1e9,
  wallMs: Number(checkpoint!.wallMs) + skewMs,
});

for (const isShared of [false, true])
  test(`a restart is proved by the uptime, ${isShared ? 'on a shared broker' : 'in one session'}`, async (context) => {
    const { device, restart, count } = await setUp(context, undefined, { isShared });
    const { error, log, ms } = await restart().end();
    assert.not(error);
    assert.match(log, /^restarted: its uptime is 0 s, and was 8640\d s$/);
    assert.equal([device.boots, count('Shelly.Reboot'), ms], [1, 1, 4000]);
    // It has only just booted, and is as young again afterwards.
    assert.not((await restart().end()).error);
    assert.is(device.boots, 2);
  });

test('a dropped link is no proof of a restart', async (context) => {
  const { device, time, restart, count } = await setUp(context, (each) => (each.ignoresReboot = true));
  const running = restart();
  await time.pass(1000);
  device.disconnect();
  await time.pass(5000);
  device.connect();
  assert.instance((await running.end()).error, Unconfirmed);
  assert.is(count('Shelly.Reboot'), 1);
});

test('a restart whose reply is lost is proved all the same, and one that is refused fails', async (context) => {
  const { device, restart } = await setUp(context);
  device.meddle = (method) => (method === 'Shelly.Reboot' ? 'lose-reply' : undefined);
  assert.not((await restart().end()).error);
  device.meddle = (method) => (method === 'Shelly.Reboot' ? new MethodError(-109, 'Not now') : undefined);
  assert.instance((await restart().end()).error, Refused);
  assert.is(device.boots, 1);
});

test('nothing is sent without the evidence or the checkpoint', async (context) => {
  const { site, device, time, restart, count } = await setUp(context);
  const job = { ...site.job(), checkpoint: () => Promise.reject(new NotSent('no cluster')) };
  const unstored = site.host.interpreters.get('shelly')!.restart!(device.model.id, job);
  assert.instance((await time.until(unstored)).error, NotSent);
  device.meddle = (method) => (method === 'Sys.GetStatus' ? 'lose' : undefined);
  assert.instance((await restart().end()).error, NotSent);
  assert.is(count('Shelly.Reboot'), 0);
});

for (const hasClock of [true, false])
  for (const doesRestart of [true, false])
    test(`a replica with another clock tells ${doesRestart ? 'a' : 'no'} restart of a young device ${hasClock ? 'with' : 'without'} a clock`, async (context) => {
      const { device, time, restart, resume, count } = await setUp(context, (each) =>
        Object.assign(each, { hasClock, ignoresReboot: !doesRestart }),
      );
      // Its uptime has long passed the earlier one when it is next seen.
      device.bootedAt = performance.now() - (hasClock ? 10_000 : 600_000);
      const { job } = restart();
      await time.pass(500);
      resume(job.saved);
      device.powerOff();
      if (doesRestart) device.bootedAt = performance.now() + 3000;
      await time.pass(900_000);
      const resumed = resume(elsewhere(job.saved, doesRestart ? 120_000 : -120_000));
      device.connect();
      const { error } = await resumed.end();
      assert.is(error?.constructor, doesRestart ? undefined : Unconfirmed);
      assert.is(count('Shelly.Reboot'), 1);
    });

test('a battery device is proved to have restarted by the cause of its boot, and not by a wake', async (context) => {
  const { device, time, restart } = await setUp(context, undefined, { model: thermometer() });
  await time.pass(60_000);
  const first = restart();
  device.wake();
  assert.not((await first.end()).error);
  await time.pass(60_000);
  device.ignoresReboot = true;
  const second = restart();
  for (let wakes = 0; wakes < 3; wakes++) {
    device.wake();
    await time.pass(60_000);
  }
  assert.instance((await second.end()).error, Unconfirmed);
  assert.is(device.boots, 1);
});

test('an update to the stable release is proved by the new version', async (context) => {
  const { site, time, update, count } = await setUp(context, offer('1.10.0'));
  const { error, log } = await update().end();
  await time.pass(10);
  assert.equal([error, log], [undefined, 'downloaded 50%\ndownloaded 90%\nupdated from 1.4.4 to 1.10.0']);
  assert.equal(
    [site.target().thing.description.version, site.values()['sys-available-updates']],
    ['1.10.0', 'none'],
  );
  assert.is((await update({ version: '1.10.0' }).end()).log, 'it has 1.10.0 already');
  assert.is(count('Shelly.Update'), 1);
});

test('a battery device takes the update that its status offers', async (context) => {
  const { update, count } = await setUp(context, offer('1.5.0'), { model: thermometer() });
  assert.match((await update().end()).log, 'updated from 1.4.4 to 1.5.0');
  assert.is(count('Shelly.CheckForUpdate'), 0);
});

test('an update from a URL must bring the version that was asked for', async (context) => {
  const { device, update } = await setUp(context, ({ images }) => images.set(URL, '1.5.0'));
  const { error } = await update({ url: URL, version: '1.6.0' }).end();
  assert.instance(error, Refused);
  assert.is(error.message, 'it now has 1.5.0, not 1.6.0');
  device.images.set(URL, '1.6.0');
  assert.not((await update({ url: URL, version: '1.6.0' }).end()).error);
});

test('with nothing newer on offer it says so, and steps back or to a beta only by name', async (context) => {
  const { device, update, count } = await setUp(context);
  for (const offers of [{}, { stable: { version: '1.4.4' } }, { stable: { version: '1.3.3' } }]) {
    device.offers = { ...offers, beta: { version: '1.5.0-beta1' } };
    const { error, log } = await update().end();
    assert.equal([error, log], [undefined, 'not updated: it has 1.4.4, and finds no newer stable firmware']);
  }
  assert.instance((await update({ version: '1.9.0' }).end()).error, Unsupported);
  assert.is(count('Shelly.Update'), 0);
  assert.match((await update({ version: '1.5.0-beta1' }).end()).log, 'updated from 1.4.4 to 1.5.0-beta1');
});

test('an ota_error fails an update, and not the next; a rollback fails it too', async (context) => {
  const { device, update } = await setUp(context, offer('1.5.0'));
  const causes = {
    error: 'the update has failed: Invalid HTTP response',
    rollback: 'it has started again, and still has 1.4.4',
  };
  for (const [otaFault, message] of Object.entries(causes)) {
    Object.assign(device, { otaFault });
    const { error } = await update().end();
    assert.equal([error.constructor, error.message], [Refused, message]);
  }
  device.otaFault = undefined;
  assert.not((await update().end()).error);
});

for (const otaFault of [undefined, 'error', 'rollback'] as const)
  test(`an update goes on in a later session, ${otaFault ? `to its ${otaFault}` : 'to its end'}`, async (context) => {
    const { device, time, update, resume, count } = await setUp(context, offer('1.5.0'));
    device.otaFault = otaFault;
    const { job } = update();
    await time.pass(3000);
    assert.ok(JSON.stringify(job.saved).length < 1024);
    device.disconnect();
    const resumed = resume(elsewhere(job.saved, -120_000));
    device.connect();
    const { error } = await resumed.end();
    assert.equal([error?.constructor, count('Shelly.Update')], [otaFault && Refused, 1]);
  });

test('a checkpoint that cannot be read proves nothing', async (context) => {
  const { resume } = await setUp(context);
  assert.instance((await resume({ version: 2, job: 'restart' }).end()).error, Unconfirmed);
});

test.run();
