import * as assert from 'uvu/assert';
import { set } from '../../src/stock/commands.ts';
import { NEVER } from '../support/stock/site.ts';
import { tasmotaSite, within } from '../support/stock/tasmota.ts';
import { suite } from '../support/suite.ts';

const test = suite('Tasmota: finding devices');

const RETAINED = { isRetained: true };
const ALL_OFF = { power: 'false', 'wifi-signal': '-61' };

const configOf = (t: string, more = {}) => ({
  mac: 'A4CF12C0FFEE',
  t,
  ft: '%prefix%/%topic%/',
  tp: ['cmnd', 'stat', 'tele'],
  dn: 'Till',
  md: 'Sonoff Basic',
  sw: '12.5.0',
  ...more,
});

for (const isShared of [false, true]) {
  const where = isShared ? "on a site's broker" : 'in a login';

  test(`${where}, a plug is known within a second and without discovery, in one memo write`, async (context) => {
    const { site, plug, time } = tasmotaSite(context, { isShared });
    const { commands } = await plug({ name: 'Till', hasDiscovery: false }, 1000);
    const { thing } = site.target('tasmota-c0ffee');
    assert.is(thing.title, 'Till (Simulated plug)');
    assert.is(thing.description.version, '14.3.0');
    assert.is(site.values().power, 'false');
    assert.is(thing.properties.get('energy-voltage')?.description.unit, 'V');
    assert.equal([...thing.operations.keys()], ['toggle']);
    assert.is(site.memoWrites, 1);
    await time.pass(3_600_000);
    assert.equal(commands, ['Status 5', 'Status 11', 'Status 10', 'DeepSleepTime', 'Status']);
    // Only the periodic report has ENERGY.Period.
    assert.is(site.memoWrites, 2);
  });

  test(`${where}, an LWT makes it unavailable, and a change while it was away is fetched`, async (context) => {
    const { site, plug, time } = tasmotaSite(context, { isShared });
    const { firmware } = await plug();
    const writes = site.memoWrites;
    firmware.loseLink();
    firmware.pressButton();
    await time.pass(1000);
    assert.is(site.target().thing.absence, 'its LWT says that it is offline');
    await time.pass(15_000);
    assert.is(site.target().thing.absence, undefined);
    assert.is(site.values().power, 'true');
    assert.is(site.memoWrites, writes);
  });

  test(`${where}, a plug keeps its thing under a new topic, whose old name goes to nobody else`, async (context) => {
    const { site, plug, passThrough, time } = tasmotaSite(context, { isShared });
    await plug({ topic: 'hall' });
    await passThrough('Topic kitchen');
    await time.pass(30_000);
    assert.equal([...site.host.things.discovered().keys()], ['hall']);
    assert.is((await time.until(set(site.target('hall'), 'power', 'true', NEVER))).error, undefined);
    assert.is(site.sent.at(-1)?.topic, 'cmnd/kitchen/Power');
    await plug({ topic: 'hall', mac: 'A4CF12000002' });
    assert.equal([...site.host.things.discovered().keys()], ['hall', 'hall-2']);
    assert.equal([site.values('hall').power, site.values('hall-2').power], ['true', 'false']);
  });

  test(`${where}, new hardware under the same topic is the same thing`, async (context) => {
    const { site, plug } = tasmotaSite(context, { isShared });
    (await plug({ topic: 'hall' })).firmware.powerOff();
    await plug({ topic: 'hall', mac: 'A4CF12000002', model: 'Sonoff Dual', relays: 2, hasMeter: false });
    assert.equal([...site.host.things.discovered().keys()], ['hall']);
    assert.is(site.target().thing.product, 'Sonoff Dual');
    assert.equal([...site.target().thing.operations.keys()], ['toggle1', 'toggle2']);
    assert.is(site.values()['energy-power'], null);
  });

  const LAYOUTS: [string, object, string][] = [
    ['reordered', { fullTopic: 'shop/%topic%/%prefix%/' }, 'shop/hall/cmnd/Power'],
    ['by host name', { fullTopic: '%prefix%/%hostname%/%id%' }, 'cmnd/hall-8174/C0FFEE/Power'],
    ['without a prefix', { fullTopic: 'shop/%topic%/' }, 'shop/hall/cmnd/Power'],
    ['all renamed', { prefixes: ['do', 'done', 'news'] }, 'do/hall/Power'],
    ['one renamed', { prefixes: ['do', 'stat', 'tele'] }, 'do/hall/Power'],
    ['replies renamed', { prefixes: ['cmnd', 'done', 'tele'] }, 'cmnd/hall/Power'],
  ];
  for (const [layout, options, topic] of LAYOUTS)
    test(`${where}, it is found with its topics ${layout}`, async (context) => {
      const { site, plug, time } = tasmotaSite(context, { isShared });
      // A site's broker shows no subscriptions, so other prefixes take discovery.
      await plug({ topic: 'hall', hasMeter: false, hasDiscovery: isShared, ...options }, 40_000);
      assert.equal(site.values(), ALL_OFF);
      assert.is((await time.until(set(site.target(), 'power', 'true', NEVER))).error, undefined);
      assert.is(site.sent.at(-1)?.topic, topic);
      assert.is(site.host.things.values().length, 1);
      assert.equal(site.host.problems.list, []);
    });

  test(`${where}, a sleeping device stays available, and a value waits for its wake`, async (context) => {
    const { site, plug, time } = tasmotaSite(context, { isShared });
    const { firmware, commands } = await plug({ deepSleepSeconds: 600 }, 100_000);
    assert.not.ok(firmware.isConnected);
    assert.is(site.target().thing.description.wakeIntervalSeconds, 600);
    assert.is(site.target().thing.absence, undefined);
    commands.length = 0;
    assert.is((await time.until(set(site.target(), 'power', 'true', within(700_000)))).error, undefined);
    assert.equal(firmware.state.power, [true]);
    assert.equal(
      commands.filter((each) => each.startsWith('Power')),
      ['Power 1'],
    );
    await time.pass(100_000);
    firmware.powerOff();
    await time.pass(1_300_000);
    assert.is(site.target().thing.absence, 'it has not woken from deep sleep');
  });
}

test('a later session describes it from the memo, and asks only for values and the version', async (context) => {
  const { site, plug, time } = tasmotaSite(context);
  const linked = await plug();
  const { description } = site.target().thing;
  const writes = site.memoWrites;
  linked.firmware.loseLink();
  await time.pass(1000);
  site.newSession();
  assert.equal(
    JSON.parse(JSON.stringify(site.target().thing.description)),
    JSON.parse(JSON.stringify(description)),
  );
  linked.commands.length = 0;
  await time.pass(20_000);
  assert.equal(linked.commands, ['Status 11', 'Status 10', 'Status 2']);
  assert.is(site.memoWrites, writes);
});

test("a login's replacement plug stands for the Node, and the old one is unavailable", async (context) => {
  const { site, plug, time } = tasmotaSite(context);
  (await plug()).firmware.powerOff();
  await time.pass(1000);
  site.newSession();
  await plug({ mac: 'A4CF12000002' });
  site.newSession();
  const things = site.host.things.values();
  assert.equal(
    things.map(({ id, absence, description }) => [id, Boolean(absence), Boolean(description.isBridged)]),
    [
      ['tasmota_C0FFEE', true, true],
      ['tasmota_000002', false, false],
    ],
  );
});

test("the owner's words for on and off are asked for once", async (context) => {
  const { site, plug, time } = tasmotaSite(context);
  const { commands } = await plug({ stateTexts: ['zu', 'auf'], hasDiscovery: false, hasMeter: false });
  assert.equal(site.values(), ALL_OFF);
  assert.is((await time.until(set(site.target(), 'power', 'true', NEVER))).error, undefined);
  assert.equal(
    commands.filter((each) => each.startsWith('StateText')),
    ['StateText1', 'StateText2'],
  );
});

test('questions that got no answer are repeated when the device is heard again, and not for ever', async (context) => {
  const { site, plug, time } = tasmotaSite(context);
  const linked = await plug({ name: 'Till', hasDiscovery: false, telePeriodMs: 60_000 }, 0);
  linked.isDeaf = true;
  await time.pass(3_600_000);
  assert.is(site.sent.filter(({ topic }) => topic.endsWith('/DeepSleepTime')).length, 2);
  const { length } = site.sent;
  await time.pass(3_600_000);
  assert.is(site.sent.length, length);
  assert.is(site.values().power, 'false');
  linked.isDeaf = false;
  linked.firmware.loseLink();
  await time.pass(20_000);
  assert.is(site.target().thing.description.name, 'Till');
});

test('many plugs on one broker are told apart, and no group topic is ever used', async (context) => {
  const { site, plug, time } = tasmotaSite(context, { isShared: true });
  const plugs = [];
  for (let at = 10; at < 30; at++) plugs.push(await plug({ mac: `A4CF120000${at}` }, 0));
  await plug({ topic: 'tasmotas' });
  await time.until(set(site.target('tasmota-000012'), 'power', 'true', NEVER));
  assert.is(site.host.things.values().length, 20);
  assert.equal(
    plugs.flatMap(({ firmware }, at) => (firmware.state.power[0] ? [at] : [])),
    [2],
  );
  assert.equal(
    site.sent.filter(({ topic }) => topic.includes('tasmotas')),
    [],
  );
  assert.match(site.host.problems.list.join(), "its topic is Tasmota's group topic");
});

test('stored discovery describes an offline device, and a stored will alone does not', async (context) => {
  const { site, time } = tasmotaSite(context, { isShared: true });
  site.publish('tele/gone/LWT', 'Offline', RETAINED);
  site.publish('tasmota/discovery/A4CF12C0FFEE/config', configOf('till'), RETAINED);
  site.publish('tele/till/LWT', 'Offline', RETAINED);
  await time.pass(60_000);
  assert.equal([...site.host.things.discovered().keys()], ['till']);
  assert.is(site.target().thing.title, 'Till (Sonoff Basic)');
  assert.ok(site.target().thing.absence);
  assert.equal(site.sent, []);
  // Turning discovery off says nothing of the device. Clearing its will does.
  site.publish('tasmota/discovery/A4CF12C0FFEE/config', '');
  assert.is(site.host.things.values().length, 1);
  site.publish('tele/till/LWT', '');
  assert.equal([site.host.things.values(), [...site.memos.entries]], [[], []]);
});

test('stale stored discovery neither moves a device nor takes its version back', async (context) => {
  const { site, plug } = tasmotaSite(context, { isShared: true });
  await plug({ topic: 'hall' });
  site.newSession();
  for (const topic of ['before', 'hall'])
    site.publish('tasmota/discovery/A4CF12C0FFEE/config', configOf(topic), RETAINED);
  assert.equal([...site.host.things.discovered().keys()], ['hall']);
  assert.is(site.target().thing.description.version, '14.3.0');
});

test('a bad discovery message is named, and subscribes to nothing', (context) => {
  const { site } = tasmotaSite(context, { isShared: true });
  const listened = site.listened.size;
  site.publish('tasmota/discovery/A4CF12C0FFEE/config', configOf('#'));
  site.publish('tasmota/discovery/A4CF12000002/config', { tp: 7 });
  assert.equal(site.host.problems.list, [
    '"tasmota/discovery/A4CF12C0FFEE/config": its topics must have no wildcard, and at most 200 characters',
    '"tasmota/discovery/A4CF12000002/config": the discovery message lacks a valid mac, t, ft or tp',
  ]);
  assert.is(site.listened.size, listened);
});

test('another firmware with a topic named LWT is left alone', async (context) => {
  const { site, time } = tasmotaSite(context);
  for (const [will, birth] of [
    ['offline', 'online'],
    ['Offline', 'Online'],
  ]) {
    site.join({ topic: 'home/gateway/LWT', payload: will });
    assert.is(site.publish('home/gateway/LWT', birth), false);
    site.subscribe('home/gateway/commands/#');
    await time.pass(60_000);
  }
  assert.equal([site.host.things.values(), site.sent], [[], []]);
});

test.run();
