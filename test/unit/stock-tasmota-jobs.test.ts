import * as assert from 'uvu/assert';
import type { FirmwareOptions } from '../../devices/simulator/tasmota/options.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../../src/stock/errors.ts';
import type { UpdateTarget } from '../../src/stock/interpreter.ts';
import { tasmotaSite, within } from '../support/stock/tasmota.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('Tasmota: restarts and updates');

const URL = 'http://ota.example/release-15.0.1/tasmota.bin.gz';
const MODES = ['one session', 'a session for each connection', "a site's broker"] as const;

async function setUp(
  context: Context,
  mode: (typeof MODES)[number],
  options: Partial<FirmwareOptions> = {},
  ms = 20_000,
) {
  const { site, time, plug, on } = tasmotaSite(context, { isShared: mode === "a site's broker" });
  const linked = await plug(options, ms);
  if (mode === 'a session for each connection') linked.onConnect = () => site.newSession();
  /** Without a target it is a restart. It is resumed in each new session, as the gateway does. */
  async function run(target?: UpdateTarget) {
    const job = site.job(within(600_000));
    let { host } = site;
    const [interpreter, id] = on();
    let running = target ? interpreter.update!(id, target, job) : interpreter.restart!(id, job);
    for (;;) {
      const error = await running.catch((thrown: unknown) => thrown);
      if (site.host === host || !job.saved) return { error: error as any, lines: job.lines };
      host = site.host;
      running = on()[0].resume!(id, job.saved, job);
    }
  }
  return {
    site,
    time,
    linked,
    state: linked.firmware.state,
    run: async (target?: UpdateTarget) => (await time.until(run(target))).value!,
    count: (command: string) => linked.commands.filter((each) => each === command).length,
  };
}

for (const mode of MODES) {
  for (const missesInfo of [false, true]) {
    const how = `in ${mode}${missesInfo ? ', with its INFO messages missed' : ''}`;
    const loses = (topic: string) => missesInfo && topic.includes('INFO');

    for (const uptimeMs of [1000, 20_000])
      test(`a restart after ${uptimeMs / 1000} s is proved ${how}`, async (context) => {
        const { linked, state, run, count } = await setUp(context, mode, {}, uptimeMs);
        linked.loses = loses;
        assert.equal(await run(), { error: undefined, lines: ['Tasmota has booted again.'] });
        assert.equal([state.bootReason, count('Restart 1')], ['Software/System restart', 1]);
      });

    test(`an update goes through the minimal image ${how}`, async (context) => {
      const { site, linked, state, run, count } = await setUp(context, mode);
      linked.loses = loses;
      const { error, lines } = await run({ url: URL, version: '15.0.1' });
      assert.equal([error, lines.at(-1)], [undefined, 'It now runs 15.0.1(release-tasmota).']);
      assert.equal([state.isMinimal, count('Upgrade 1')], [false, 1]);
      assert.is(site.target().thing.description.version, '15.0.1');
      assert.ok(site.target().thing.properties.has('power'));
    });

    test(`an update to the same version says so ${how}`, async (context) => {
      const { linked, run } = await setUp(context, mode, { version: '14.4.1' });
      linked.loses = loses;
      const { error } = await run({});
      assert.instance(error, Refused);
      assert.is(error.message, 'the device has restarted, and still runs 14.4.1(release-tasmota)');
    });
  }

  test(`a reconnect and a boot count that catches up prove no restart in ${mode}`, async (context) => {
    const { linked, state, run } = await setUp(context, mode, {}, 1000);
    linked.firmware.restart = () => linked.firmware.loseLink();
    const { bootCount } = state;
    const { error } = await run();
    assert.is(state.bootCount, bootCount + 1);
    assert.instance(error, Unconfirmed);
    assert.is(error.message, 'a new boot did not come: the deadline has passed');
  });

  test(`a wake from deep sleep proves no restart in ${mode}`, async (context) => {
    const { linked, run } = await setUp(context, mode, { deepSleepSeconds: 60 });
    linked.firmware.restart = () => {};
    assert.instance((await run()).error, Unconfirmed);
  });

  test(`a device that is left with the minimal image has failed, and can be updated again, in ${mode}`, async (context) => {
    const { site, time, state, run } = await setUp(context, mode);
    const { versionAt } = state.settings;
    state.settings.versionAt = (url) => (state.isMinimal ? undefined : versionAt(url));
    const { error } = await run({ url: URL });
    assert.instance(error, Refused);
    assert.match(error.message, /Failed File Not Found \(404\).*left with the minimal image/);
    assert.is(site.target().thing.description.version, '15.0.1(minimal)');
    state.settings.versionAt = versionAt;
    assert.is((await run({ version: '15.0.1' })).error, undefined);
    await time.pass(1000);
    assert.is(site.values().power, 'false');
  });
}

test('the boot count proves a restart to a host that was away for longer than the earlier boot', async (context) => {
  const { site, time, plug, on } = tasmotaSite(context, { isShared: true });
  await plug({ topic: 'hall' });
  const [interpreter, id] = on();
  const checkpoint = { job: 'restart', bootCount: 7, uptimeSeconds: 15 };
  assert.is((await time.until(interpreter.resume!(id, checkpoint, site.job(within(5000))))).error, undefined);
});

test('a restart and an update of a sleeping device wait for its wake', async (context) => {
  const { time, linked, state, run } = await setUp(
    context,
    "a site's broker",
    { deepSleepSeconds: 120, needsMinimalImage: false },
    80_000,
  );
  assert.not.ok(linked.firmware.isConnected);
  assert.is((await run()).error, undefined);
  await time.pass(80_000);
  assert.not.ok(linked.firmware.isConnected);
  assert.is((await run({})).error, undefined);
  assert.is(state.settings.version, '14.4.1');
});

test('an update ends in its own way for each outcome', async (context) => {
  const { run, count } = await setUp(context, 'one session');
  assert.equal(await run({ version: 'v14.3.0' }), {
    error: undefined,
    lines: ['It already runs 14.3.0(release-tasmota).'],
  });
  assert.instance((await run({ url: '1' })).error, Unsupported);
  assert.match((await run({ url: URL + 'x'.repeat(200) })).error.message, 'the device did not keep the URL');
  assert.is(count('Upgrade 1'), 0);
  assert.is(
    (await run({ url: 'http://ota.example/none.bin' })).error.message,
    'the device says "Failed File Not Found (404)"',
  );
  assert.is(
    (await run({ url: URL, version: '16.0.0' })).error.message,
    'the device now runs 15.0.1(release-tasmota), not 16.0.0',
  );
});

test('nothing acts without the evidence and the checkpoint', async (context) => {
  const { site, time, linked, run, count } = await setUp(context, 'one session');
  const job = { ...site.job(), checkpoint: () => Promise.reject(new NotSent('the API server is away')) };
  const interpreter = site.host.interpreters.get('tasmota')!;
  assert.instance((await time.until(interpreter.restart!('tasmota_C0FFEE', job))).error, NotSent);
  linked.loses = () => true;
  assert.instance((await run()).error, NotSent);
  assert.is(count('Restart 1'), 0);
});

test('a boot before the command has left is not taken for its proof', async (context) => {
  const { site, time, linked, count } = await setUp(context, 'one session');
  const checkpoint = async () => {
    linked.firmware.powerOn();
    await new Promise((resolve) => setTimeout(resolve, 1000));
  };
  const restarting = site.host.interpreters.get('tasmota')!.restart!('tasmota_C0FFEE', {
    ...site.job(),
    checkpoint,
  });
  assert.instance((await time.until(restarting)).error, NotSent);
  assert.is(count('Restart 1'), 0);
});

test.run();
