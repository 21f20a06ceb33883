import { setImmediate as turn } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import type { UpdateTarget } from '../../src/stock/interpreter.ts';
import { BRIDGE_STATE, bridgeConfigs } from '../support/stock/bridge.ts';
import { DEVICE, DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { recordingOf } from '../support/stock/recording.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('Home Assistant discovery: jobs');
const ESPHOME = recordingOf('esphome');
const between = (from: number, to: number) => ESPHOME.filter(({ ms }) => ms >= from && ms < to);
const RECORDED = {
  boot: between(0, 400),
  cut: between(5690, 5691),
  reconnect: between(5691, 6000),
  goodbye: between(6800, 9000),
};
const PRESS = 'boiler-room/button/restart/command PRESS';

/** `outcome` is undefined while it runs. */
function start(
  site: DiscoverySite,
  run: (thing: string, job: ReturnType<DiscoverySite['job']>) => Promise<void>,
) {
  const job = site.job();
  let outcome: string | undefined;
  void failureOf(run(site.target().thing.id, job)).then(
    (each) => (outcome = each.replace('no failure', 'done')),
  );
  return { job, outcome: () => turn().then(() => outcome) };
}

const restart = (site: DiscoverySite) => start(site, (thing, job) => site.interpreter.restart(thing, job));
const update = (site: DiscoverySite, target: UpdateTarget = {}) =>
  start(site, (thing, job) => site.interpreter.update(thing, target, job));

function resume(site: DiscoverySite, { job: { saved } }: ReturnType<typeof start>) {
  site.newSession();
  return start(site, (thing, job) => site.interpreter.resume(thing, saved!, job));
}

async function restartingEsphome(options?: { isShared: boolean }) {
  const site = new DiscoverySite(options);
  site.play(RECORDED.boot);
  const run = restart(site);
  assert.is(await run.outcome(), undefined);
  return { site, run };
}

for (const isShared of [false, true])
  test(`ESPHome's restart is its goodbye and then its birth${isShared ? ', on a shared broker too' : ''}`, async (context) => {
    const time = virtualTime(context);
    const site = new DiscoverySite({ isShared });
    site.play(RECORDED.boot);
    const job = site.job();
    const restarted = site.interpreter.restart('020000abcdef', job);
    await time.pass(100);
    site.play(RECORDED.goodbye);
    await time.pass(60_000);
    assert.equal(job.lines, ['It has gone offline.']);
    site.play(RECORDED.reconnect);
    await restarted;
    assert.equal(site.commands, [PRESS]);
  });

test('a goodbye and a birth on one connection are no restart', async () => {
  const { site, run } = await restartingEsphome();
  for (const word of ['offline', 'online']) site.publish('boiler-room/status', word);
  assert.is(await run.outcome(), undefined);
});

test('a dropped link leaves a restart unconfirmed', async () => {
  const { site, run } = await restartingEsphome();
  site.play([...RECORDED.cut, ...RECORDED.reconnect]);
  assert.match(await run.outcome(), /^Unconfirmed: .*only a lost connection/);
});

test('on a shared broker, an offline that comes late may be a will', async (context) => {
  const time = virtualTime(context);
  const site = new DiscoverySite({ isShared: true });
  site.play(RECORDED.boot);
  const failure = failureOf(site.interpreter.restart('020000abcdef', site.job()));
  await time.pass(22_000);
  for (const word of ['offline', 'online']) site.publish('boiler-room/status', word);
  assert.match(await failure, /^Unconfirmed/);
});

test('a later session proves a restart whose goodbye was seen, and no other, and sends nothing', async () => {
  for (const [ending, outcome] of [
    [RECORDED.goodbye, /^done/],
    [RECORDED.cut, /^Unconfirmed/],
  ] as const) {
    const { site, run } = await restartingEsphome();
    site.play(ending);
    const resumed = resume(site, run);
    site.publish('boiler-room/status', 'online', { isRetained: true });
    assert.is(await resumed.outcome(), undefined);
    site.play(RECORDED.reconnect);
    assert.match(await resumed.outcome(), outcome);
    assert.equal(site.commands, [PRESS]);
  }
});

test('a device that says no goodbye proves its restart by its uptime', async () => {
  for (const [uptime, outcome] of [
    ['12', /^done/],
    ['960', /^Unconfirmed/],
  ] as const) {
    const site = new DiscoverySite();
    site.subscribe('c');
    site.config('button/a1-restart', { dev_cla: 'restart', cmd_t: 'c', avty_t: 'LWT' });
    site.config('sensor/a1-uptime', { stat_t: 'up', unit_of_meas: 's' });
    site.publish('up', '900');
    const run = restart(site);
    await run.outcome();
    const resumed = resume(site, run);
    site.join();
    site.publish('LWT', 'online');
    assert.is(await resumed.outcome(), undefined);
    site.publish('up', uptime);
    assert.match(await resumed.outcome(), outcome);
  }
});

test('a restart never presses a factory reset, and is unconfirmed if nothing could show it', async () => {
  const site = new DiscoverySite();
  site.subscribe('#');
  site.config('button/factory_reset', { dev_cla: 'restart', cmd_t: 'wipe' });
  site.config('button/neu', { dev_cla: 'restart', ic: 'mdi:restart-alert', cmd_t: 'wipe' });
  assert.match(await restart(site).outcome(), /^Unsupported: it has no button/);
  site.config('button/radar_restart', { dev_cla: 'restart', cmd_t: 'radar' });
  site.config('button/board_restart', { dev_cla: 'restart', cmd_t: 'board' });
  assert.match(await restart(site).outcome(), /^Unsupported: it has several/);
  site.config('button/restart', { dev_cla: 'restart', cmd_t: 'own' });
  assert.match(await restart(site).outcome(), /^Unconfirmed: its button was pressed/);
  assert.equal(site.commands, ['own PRESS']);
});

function respond(site: DiscoverySite, response: object) {
  const { topic, text } = site.sent.at(-1)!;
  site.publish(topic.replace('request', 'response'), {
    transaction: JSON.parse(text).transaction,
    ...response,
  });
}

test("on a shared broker, Zigbee2MQTT's restart needs its response before it goes offline", async () => {
  for (const [response, outcome] of [
    [{ status: 'ok' }, /^done/],
    [{ status: 'ok', transaction: "another host's" }, /^Unconfirmed/],
    [{ status: 'error', error: 'busy' }, /^Refused: .*busy/],
  ] as const) {
    const site = new DiscoverySite({ isShared: true });
    for (const { topic, payload } of bridgeConfigs(1)) site.publish(topic, payload);
    const run = restart(site);
    await run.outcome();
    // As it does half a minute after a host's announcement.
    site.publish(BRIDGE_STATE, { state: 'online' });
    respond(site, response);
    for (const state of ['offline', 'online']) site.publish(BRIDGE_STATE, { state });
    assert.match(await run.outcome(), outcome);
  }
});

const versions = (installed: string, latest: string) => ({
  installed_version: installed,
  latest_version: latest,
});

function updatable(state?: object, config: object = {}) {
  const site = new DiscoverySite();
  site.subscribe('#');
  site.config('update/firmware', { stat_t: 's', cmd_t: 'c', pl_inst: 'INSTALL', ...config });
  if (state) site.publish('s', state);
  return site;
}

test('an update waits for the versions, installs once, and is proved in a later session', async () => {
  const site = updatable();
  const run = update(site);
  await run.outcome();
  assert.equal(site.commands, []);
  site.publish('s', versions('1.0', '1.1'));
  await run.outcome();
  const resumed = resume(site, run);
  site.publish('s', versions('0.9', '1.1'), { isRetained: true });
  site.publish('s', versions('1.0', '1.1'));
  assert.is(await resumed.outcome(), undefined);
  site.publish('s', versions('1.1', '1.1'));
  assert.is(await resumed.outcome(), 'done');
  assert.equal([site.commands, resumed.job.lines], [['c INSTALL'], ['It now has version 1.1.']]);
});

test('an update sends nothing if the device has the version, or cannot get it', async () => {
  const site = updatable(versions('1.1', '1.1'));
  assert.is(await update(site).outcome(), 'done');
  site.publish('s', versions('1.1', '1.2'));
  assert.is(await update(site, { version: '1.1' }).outcome(), 'done');
  assert.is(await update(site, { version: '2' }).outcome(), 'Unsupported: it can install only version 1.2');
  assert.match(await update(site, { url: 'http://example.com/f.bin' }).outcome(), /^Unsupported/);
  site.config('update/firmware', { stat_t: 's' });
  assert.match(await update(site).outcome(), /^Unsupported: it has no update entity/);
  assert.equal(site.commands, []);
});

test('an update fails if another version than the wanted one comes', async () => {
  const site = updatable(versions('1.0', '1.1'));
  const run = update(site, { version: '1.1' });
  await run.outcome();
  site.publish('s', versions('1.2', '1.2'));
  assert.is(await run.outcome(), 'Refused: it now has version 1.2, not 1.1');
});

test('a new version in the configs proves an update too', async () => {
  const site = updatable(versions('1.0', '1.1'), { dev: { ...DEVICE, sw: '1.0 (ESPHome 2025.1)' } });
  const run = update(site, { version: '1.1' });
  await run.outcome();
  site.config('sensor/a', { stat_t: 'a', dev: { ...DEVICE, sw: '1.1 (ESPHome 2025.1)' } });
  assert.is(await run.outcome(), 'done');
});

test("Zigbee2MQTT's versions of -1 are not the latest, and its refusal fails the update in any session", async () => {
  const cmd_t = 'zigbee2mqtt/bridge/request/device/ota_update/update';
  const site = updatable(versions('-1', '-1'), { cmd_t, pl_inst: '{"id": "0x01"}' });
  const run = update(site);
  assert.is(await run.outcome(), undefined);
  assert.is(JSON.parse(site.sent[0]!.text).id, '0x01');
  const resumed = resume(site, run);
  respond(site, { status: 'error', error: 'no image' });
  assert.is(await resumed.outcome(), 'Refused: Zigbee2MQTT has refused: no image');
});

test.run();
