import * as assert from 'uvu/assert';
import { set } from '../../src/stock/commands.ts';
import { DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { NEVER } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('Home Assistant discovery: states');

test('an unreadable state costs only its entity, and is named until one can be read', () => {
  const site = new DiscoverySite();
  site.config('sensor/a', { stat_t: 's', unit_of_meas: 'W', val_tpl: '{{ value_json.a }}' });
  site.config('switch/b', { stat_t: 's', cmd_t: 'c', val_tpl: '{{ value_json.b }}' });
  site.config('sensor/raw', { stat_t: 's', val_tpl: '{{ value[:4] }}' });
  site.publish('s', { a: 'many', b: 'ON' });
  assert.equal(site.values(), { b: 'true', raw: '{"a"' });
  assert.equal(site.problems, ['sensor a: its state "many" is not a number']);
  site.publish('s', { a: 1, b: 'DIM' });
  assert.equal(site.problems, ['switch b: its state "DIM" is not ON or OFF']);
  site.publish('s', { a: 1, b: 'OFF' });
  site.publish('s', 'oops');
  assert.equal(site.values(), { a: null, b: null, raw: 'oops' });
  assert.equal(site.problems, ['sensor a: its state is not JSON', 'switch b: its state is not JSON']);
});

test('a template that runs away costs only its entity', () => {
  const site = new DiscoverySite();
  site.config('sensor/greedy', { stat_t: 's', val_tpl: '{{ value * 1000000000 }}' });
  site.config('sensor/modest', { stat_t: 's' });
  site.publish('s', 'abc');
  assert.equal(site.values(), { modest: 'abc' });
  assert.match(site.problems.join(), /^sensor greedy: .*steps$/);
});

test('costly templates are held to a rate, and leave the cheap ones alone', async (context) => {
  const time = virtualTime(context);
  const site = new DiscoverySite();
  site.config('sensor/costly', { stat_t: 's', val_tpl: '{{ (value * 10000) | length }}' });
  site.config('sensor/cheap', { stat_t: 's' });
  for (let count = 0; count < 1000; count++) site.publish('s', 'ab');
  site.publish('s', 'c');
  assert.equal(site.values(), { costly: null, cheap: 'c' });
  assert.match(site.problems.join(), /^sensor costly: .*steps a second$/);
  await time.pass(1000);
  site.publish('s', 'c');
  assert.equal([site.values().costly, site.problems], ['10000', []]);
});

test('many entities on one topic are held to a rate too', async (context) => {
  const time = virtualTime(context);
  const site = new DiscoverySite();
  const cmps = Object.fromEntries(
    Array.from({ length: 500 }, (_, at) => [`s${at}`, { p: 'sensor', qos: 0 }]),
  );
  site.config('device/box', { stat_t: 's', cmps });
  for (let count = 0; count < 100; count++) site.publish('s', 'x'.repeat(1000));
  assert.equal(site.problems, []);
  for (let count = 0; count < 200; count++) site.publish('s', 'x'.repeat(1000));
  assert.match(site.problems[0]!, 'steps a second');
  await time.pass(1000);
  site.publish('s', 'calm');
  assert.equal([site.values().s499, site.problems], ['calm', []]);
});

test('a write to an entity without a state is sent, and never confirmed', async () => {
  const site = new DiscoverySite();
  site.subscribe('c');
  site.config('switch/a', { cmd_t: 'c', ret: true });
  assert.match(await failureOf(set(site.target(), 'a', 'true', NEVER)), /^Unconfirmed/);
  assert.equal([site.commands, site.sent[0]!.retain], [['c ON'], false]);
});

test('a value expires, and one that is on turns off, unless it is reported again', async (context) => {
  const time = virtualTime(context);
  const site = new DiscoverySite();
  site.config('sensor/a', { stat_t: 's', exp_aft: 60 });
  site.config('binary_sensor/b', { stat_t: 's', off_dly: 30 });
  for (let round = 0; round < 2; round++) {
    site.publish('s', 'ON');
    await time.pass(20_000);
    site.publish('s', 'ON');
    await time.pass(29_000);
    assert.equal(site.values(), { a: 'ON', b: 'true' });
    await time.pass(30_000);
    assert.equal(site.values(), { a: 'ON', b: 'false' });
    await time.pass(2000);
    assert.equal(site.values(), { a: null, b: 'false' });
  }
});

test('an expiry outlasts a changed config, and ends with its session', async (context) => {
  const time = virtualTime(context);
  const site = new DiscoverySite();
  site.config('sensor/a', { stat_t: 's', exp_aft: 60 });
  site.publish('s', '1');
  site.config('sensor/a', { stat_t: 's', exp_aft: 10 });
  await time.pass(11_000);
  assert.equal(site.values(), { a: null });
  site.publish('s', '2');
  site.host.close('the test says so');
  await time.pass(61_000);
  assert.equal(site.values(), { a: '2' });
});

test('each availability mode has its rule, and a topic that has not been seen makes nothing unavailable', () => {
  const site = new DiscoverySite();
  const avty = [{ t: '~/one' }, { topic: 'is/two', value_template: '{{ value_json.state }}' }];
  for (const mode of ['all', 'any', 'latest'])
    site.config(`sensor/${mode}`, { '~': 'is', stat_t: 's', avty, avty_mode: mode, dev: { ids: mode } });
  const absent = () => site.things.filter((name) => site.target(name).thing.absence).join();
  assert.is(absent(), '');
  site.publish('is/one', 'offline');
  assert.is(absent(), 'all,latest');
  site.publish('is/two', { state: 'online' });
  assert.is(absent(), 'all');
  site.publish('is/one', 'offline');
  assert.is(absent(), 'all,latest');
  site.publish('is/two', { state: 'offline' });
  assert.is(absent(), 'all,any,latest');
  site.publish('is/one', 'online');
  assert.is(absent(), 'all');
});

test("one unavailable entity's value is unknown, and it takes no command", async () => {
  const site = new DiscoverySite();
  site.subscribe('c');
  site.config('switch/probe', { stat_t: 's', cmd_t: 'c', avty_t: 'probe' });
  site.config('sensor/other', { stat_t: 's' });
  site.publish('s', 'ON');
  site.publish('probe', 'offline');
  assert.equal([site.values(), site.target().thing.absence], [{ probe: null, other: 'ON' }, undefined]);
  assert.is(await failureOf(site.write('probe', 'true')), 'NotSent: probe says that it is offline');
  site.publish('probe', 'online');
  assert.equal(site.values(), { probe: 'true', other: 'ON' });
});

test('a sensor of the availability topic does not keep its thing available, and later configs know what it said', () => {
  const site = new DiscoverySite();
  site.publish('status', 'offline');
  site.config('binary_sensor/link', { stat_t: 'status', pl_on: 'online', pl_off: 'offline' });
  site.config('sensor/a', { stat_t: 's', avty_t: 'status' });
  assert.equal([site.values(), Boolean(site.target().thing.absence)], [{ link: 'false' }, true]);
  site.publish('status', 'offline');
  site.config('sensor/b', { stat_t: 's', avty_t: 'status', dev: { ids: 'later' } });
  assert.ok(site.target('later').thing.absence);
});

test.run();
