import * as assert from 'uvu/assert';
import { get, set } from '../../src/stock/commands.ts';
import { NotSent } from '../../src/stock/errors.ts';
import { MethodError } from '../support/stock/shelly-methods.ts';
import { cover, relay, thermometer } from '../support/stock/shelly-models.ts';
import { shellySite } from '../support/stock/shelly-site.ts';
import { NEVER } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite('Shellies that come, go and sleep');

const HOUR = 3_600_000;

test('a device that does not answer, or refuses, is named and asked ever more rarely', async (context) => {
  const { site, time, join, problems } = shellySite(context);
  const plug = await join(relay(), (each) => (each.meddle = () => 'lose'));
  await time.pass(HOUR);
  assert.match(problems().join(), 'the Shelly at shops/17/Plus1PM: it does not answer');
  assert.is(site.sent.length, 16);
  plug.meddle = () => new MethodError(401, '{"nonce":1}');
  await time.pass(HOUR);
  assert.match(problems().join(), 'the device asks for its own password');
  plug.meddle = () => undefined;
  await time.pass(HOUR);
  assert.equal([problems(), site.values()['switch-0-output']], [[], 'false']);
});

test('a device that is gone can be forgotten, until it connects again', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  plug.disconnect();
  site.host.interpreters.get('shelly')!.forget!(plug.model.id);
  assert.equal([site.host.things.values(), site.memos.entries.size], [[], 0]);
  plug.connect();
  await time.pass(10);
  assert.equal([site.target().thing.properties.size, site.values()['switch-0-apower']], [10, '0']);
});

test('a device keeps its thing under a new prefix', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  const { thing } = site.target();
  plug.disconnect();
  plug.prefix = 'moved';
  plug.connect();
  await time.pass(10);
  await set(site.target(), 'switch-0-output', 'true', NEVER);
  assert.equal([site.host.things.values().length, site.target().thing === thing], [1, true]);
  assert.match(site.memos.entries.get(`shelly/${thing.id}`)!, '"prefix":"moved"');
});

for (const prefix of ['shops/17/Plus1PM', 'another'])
  test(`a replacement at ${prefix} takes the old device's place, and none of its commands`, async (context) => {
    const { site, time, join, add } = shellySite(context);
    (await join(relay())).disconnect();
    site.newSession();
    const written = set(site.target(), 'switch-0-output', 'true', site.host.afterSilence(20_000));
    const spare = add(relay('shellyplus1pm-ffffffffffff'), prefix).connect();
    assert.instance((await time.until(written)).error, NotSent);
    assert.equal([...site.host.things.discovered().keys()], [spare.model.id]);
    assert.equal([...site.memos.entries.keys()], [`shelly/${spare.model.id}`]);
    assert.is(site.values()['switch-0-output'], 'false');
  });

test('a battery device is asked for nothing at an ordinary wake, and is told when it may sleep', async (context) => {
  const { site, time, join } = shellySite(context);
  const sensor = await join(thermometer());
  assert.is(site.target().thing.description.wakeIntervalSeconds, 7200);
  assert.equal(sensor.methods, ['Shelly.GetDeviceInfo']);
  await time.pass(2000);
  assert.equal([sensor.isConnected, site.target().thing.absence], [false, undefined]);

  assert.equal(await get(site.target(), ['temperature-0-tc'], NEVER), [['temperature-0-tc', '4.5']]);

  const { memoWrites } = site;
  site.newSession();
  sensor.requests.length = 0;
  sensor.statusOf('temperature:0')!.tC = 5.1;
  const got = get(site.target(), ['temperature-0-tc'], NEVER);
  // On a slow link its first message comes long after its CONNECT.
  site.join({ topic: `${sensor.prefix}/online`, payload: 'false' });
  site.subscribe(`${sensor.prefix}/rpc`);
  const { length: sent } = site.sent;
  await time.pass(3000);
  assert.is(site.sent.length, sent);
  sensor.wake();
  assert.equal(await got, [['temperature-0-tc', '5.1']]);
  await time.pass(10);
  site.allowSleep!();
  await time.pass(10);
  assert.equal(
    [sensor.methods, sensor.isConnected, site.memoWrites],
    [['Mqtt.EndOfQueue'], false, memoWrites],
  );
});

test('a battery device is asked for its version once its offer of an update has gone', async (context) => {
  const { site, time, join } = shellySite(context);
  const sensor = await join(thermometer(), (each) => (each.offers = { stable: { version: '1.5.0' } }));
  assert.is(site.values()['sys-available-updates'], '1.5.0');
  await time.pass(HOUR);
  Object.assign(sensor, { version: '1.5.0', offers: {} }).wake();
  await time.pass(10);
  assert.is(site.target().thing.description.version, '1.5.0');
});

test('a battery device shows although no request reaches it in time, or it does not notify', async (context) => {
  const { site, time, join } = shellySite(context);
  const sensor = await join(thermometer(), (each) => (each.meddle = () => 'lose'));
  assert.is(site.values()['humidity-0-rh'], '48.5');
  await time.pass(HOUR);
  sensor.meddle = () => undefined;
  sensor.mqtt.rpc_ntf = false;
  sensor.statusOf('humidity:0')!.rh = 50;
  sensor.wake();
  await time.pass(2000);
  assert.equal([site.values()['humidity-0-rh'], site.target().thing.description.version], ['50', '1.4.4']);
});

test('on a shared broker each Shelly is found, and nobody else is addressed', async (context) => {
  const { site, time, add, problems } = shellySite(context, { isShared: true });
  const quiet = add(relay(), 'a/b/c/d/quiet');
  quiet.mqtt.rpc_ntf = false;
  const deaf = add(cover());
  deaf.mqtt.enable_control = false;
  for (const each of [quiet, deaf]) each.connect();
  for (const prefix of ['pump', 'shellies/shelly1-b9cc01']) site.publish(`${prefix}/online`, 'true');
  site.publish('shellies/shelly1-b9cc01/announce', { id: 'shelly1-b9cc01' });
  await time.pass(HOUR);
  assert.equal([...site.host.things.discovered().keys()], [deaf.model.id, quiet.model.id]);
  const others = site.sent.filter(
    ({ topic }) => ![quiet, deaf].some(({ prefix }) => topic === `${prefix}/rpc`),
  );
  assert.equal(
    others.map(({ topic, text }) => `${topic} ${text}`),
    ['shellies/command announce'],
  );
  await set(site.target(quiet.model.id), 'switch-0-output', 'true', NEVER);
  assert.equal(problems(), []);

  deaf.disconnect();
  assert.is(site.target(deaf.model.id).thing.absence, 'it is offline');
  site.publish(`${deaf.prefix}/online`, '');
  assert.equal([...site.memos.entries.keys()], [`shelly/${quiet.model.id}`]);
});

test('on a shared broker a command waits for the wake, and no EndOfQueue is sent', async (context) => {
  const { site, time, join } = shellySite(context, { isShared: true });
  const sensor = await join(thermometer());
  await time.pass(HOUR);
  const sent = site.sent.length;
  const reply = site.host.interpreters.get('shelly')!.passThrough!(
    sensor.model.id,
    ['Humidity.GetStatus', '{"id":0}'],
    NEVER,
  );
  await time.pass(HOUR);
  assert.equal([site.sent.length, site.target().thing.absence], [sent, undefined]);
  sensor.wake();
  assert.is(await reply, '{"id":0,"rh":48.5}');
  await time.pass(4 * HOUR + 120_000);
  assert.is(site.target().thing.absence, 'it has missed two wakes');
  sensor.wake();
  assert.is(site.target().thing.absence, undefined);
  assert.not(site.allowSleep ?? sensor.methods.includes('Mqtt.EndOfQueue'));
});

test('on a shared broker a second birth is a new connection, also without a will between', async (context) => {
  const { site, time, join } = shellySite(context, { isShared: true });
  const plug = await join(relay());
  plug.version = '1.5.0';
  plug.connect();
  await time.pass(10);
  assert.is(site.target().thing.description.version, '1.5.0');
});

test('two devices with one prefix get no command', async (context) => {
  const { site, time, join } = shellySite(context, { isShared: true });
  await join(relay());
  await join(relay('shellyplus1pm-ffffffffffff'));
  const { error } = await time.until(set(site.target(), 'switch-0-output', 'true', NEVER));
  assert.instance(error, NotSent);
  assert.match(error.message, 'has the same topic prefix');
});

test.run();
