import * as assert from 'uvu/assert';
import { set } from '../../src/stock/commands.ts';
import { DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { recordingOf } from '../support/stock/recording.ts';
import { NEVER } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite('Home Assistant discovery: recordings');
const ESPHOME = recordingOf('esphome');
const between = (from: number, to: number) => ESPHOME.filter(({ ms }) => ms >= from && ms < to);

test('ESPHome is one thing, with its entities as properties and its button as an operation', () => {
  const site = new DiscoverySite();
  site.play(between(0, 400));
  const { thing } = site.target('020000abcdef');
  assert.equal(site.things, ['020000abcdef']);
  assert.is(thing.title, 'Boiler room (Host host)');
  assert.is(thing.description.version, 'dev (Jan  1 2026, 00:00:00)');
  assert.equal(site.values(), { temperature: '21.5', door: 'false', pump: 'false', setpoint: '20' });
  assert.equal([...thing.operations.keys()], ['restart']);
  assert.is(site.described('temperature').unit, '°C');
  site.play(between(400, 900));
  assert.is(site.values().temperature, null);
  assert.equal(site.problems, []);
});

test("ESPHome's writes are sent as recorded, and confirmed by its states", async () => {
  const site = new DiscoverySite();
  site.play(between(0, 3000));
  const writes = [set(site.target(), 'pump', 'true', NEVER), set(site.target(), 'setpoint', '21.5', NEVER)];
  site.play(between(3000, 4200));
  await Promise.all(writes);
  assert.is(await failureOf(site.write('setpoint', '99')), 'Unsupported: setpoint takes at most 30, not 99');
  assert.equal(site.commands, [
    'boiler-room/switch/pump/command ON',
    'boiler-room/number/setpoint/command 21.5',
  ]);
});

test('ESPHome is unavailable from its will to its birth, and its repeated configs change nothing', () => {
  const site = new DiscoverySite();
  site.play(between(0, 5691));
  const { thing } = site.target();
  const { description } = thing;
  const { memoWrites } = site;
  assert.is(thing.absence, 'boiler-room/status says that it is offline');
  site.play(between(5691, 6000));
  assert.is(thing.absence, undefined);
  assert.is(thing.description, description);
  assert.is(site.memoWrites, memoWrites);
});

test("rtl_433's first readings are kept, though they come before the script's configs", () => {
  const site = new DiscoverySite();
  site.play(recordingOf('rtl_433').filter(({ ms }) => ms < 6000));
  assert.equal(site.things, ['prologue-th-9-1-165']);
  assert.equal(site.values(), {
    'prologue-th-9-1-165-utc': '2026-12-31 08:18:22',
    'prologue-th-9-1-165-b': '100',
    'prologue-th-9-1-165-t': '21.5',
    'prologue-th-9-1-165-h': '45',
  });
  assert.equal(site.problems, []);
  assert.is(site.memos.entries.size, 4, 'its triggers are not stored');
});

test("rtl_433's readings are understood in a later session, with no config", () => {
  const site = new DiscoverySite();
  const events = recordingOf('rtl_433');
  site.play(events.filter(({ ms }) => ms < 6000));
  site.newSession();
  site.play(events.filter(({ ms }) => ms >= 6000));
  assert.is(site.values()['prologue-th-9-1-165-utc'], '2026-12-31 08:18:24');
});

test.run();
