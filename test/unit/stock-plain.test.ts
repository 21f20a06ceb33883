import * as assert from 'uvu/assert';
import { get, operate, set } from '../../src/stock/commands.ts';
import { Unsupported } from '../../src/stock/errors.ts';
import { definePlain } from '../../src/stock/plain/define.ts';
import { NEVER, Site } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite('plain topics');

const listOf = (byName: object) => Object.entries(byName).map(([name, params]) => ({ name, params }));

function define(site: Site, properties: object, { target = '', operations = {} } = {}) {
  const spec = { target, properties: listOf(properties), operations: listOf(operations) };
  return { host: site.host, thing: definePlain(site.host, 'shed', spec) };
}

test('a path names one value, however it is written, and large integers stay exact', () => {
  const site = new Site([]);
  const paths = [
    '$.a.b[1]',
    'a.b[-1]',
    '{.a.b[0]}',
    "$['c d']",
    '$.id',
    '$.a',
    '$.tiny',
    '$.constructor',
    '$.none',
  ];
  define(site, Object.fromEntries(paths.map((path, at) => [`P_${at}`, { topic: 'x/+', path }])));
  site.publish(
    'x/y',
    '\ufeff{"a":{"b":[1.50,2]},"c d":"007","id":18446744073709551615,"tiny":1e-7,"none":null}',
  );
  assert.equal(site.values(), {
    P_0: '2',
    P_1: '2',
    P_2: '1.5',
    P_3: '007',
    P_4: '18446744073709551615',
    P_5: '{"b":[1.5,2]}',
    P_6: '0.0000001',
    P_8: null,
  });
});

test('a value that came before the Peripheral is read, and a message without the path leaves it', () => {
  const site = new Site([]);
  site.publish('shed/air', { celsius: 4 });
  define(site, { celsius: { topic: 'air', path: 'celsius' } }, { target: 'shed/' });
  site.publish('shed/air', { humidity: 80 });
  site.publish('shed/air', '');
  assert.equal(site.values(), { celsius: '4' });
});

test('bad params and bad payloads cost only their property, and are named until they are mended', () => {
  const site = new Site([]);
  const { thing } = define(site, {
    good: { topic: 'a', type: 'number' },
    typo: { topik: 'a' },
    filter: { topic: 'a/#/b' },
    search: { topic: 'a', path: '$..x' },
    json: { topic: 'b', path: 'x' },
  });
  site.publish('a', ' 21.50\r\n');
  site.publish('b', 'hunter2');
  assert.equal(site.values(), { good: '21.5', json: null });
  assert.equal(
    thing.problems.list.map((each) => each.split(':')[0]),
    ['typo', 'filter', 'search', 'property json'],
  );
  assert.not.match(thing.problems.list.join(), 'hunter2');
  site.publish('a', 'high');
  site.publish('b', { x: 1 });
  assert.equal(site.values(), { good: null, json: '1' });
  assert.match(thing.problems.list.at(-1)!, 'property good: what the device sent is no number');
});

test("a boolean is read and written in the device's words, and set waits for the report", async () => {
  const site = new Site([]);
  const words = { whenTrue: 'open', whenFalse: 'shut', commandPayload: '{"to":{json}}' };
  const target = define(site, { gate: { topic: 'gate', commandTopic: 'gate/set', ...words } });
  site.publish('gate', 'shut');
  const setting = set(target, 'gate', 'true', NEVER);
  site.subscribe('gate/set', (_, payload) => site.publish('gate', JSON.parse(String(payload)).to));
  await setting;
  assert.equal(await get(target, ['gate'], NEVER), [['gate', 'true']]);
  assert.instance(await set(target, 'gate', 'ajar', NEVER).catch((error) => error), Unsupported);
  assert.equal(
    site.sent.map(({ text }) => text),
    ['{"to":"open"}'],
  );
});

test('a retained copy proves no write', async () => {
  const site = new Site([]);
  site.publish('level', '3', { isRetained: true });
  const target = define(site, { level: { topic: 'level', commandTopic: 'set' } });
  const giveUp = new AbortController();
  site.subscribe('set', () => giveUp.abort(new Error('time is up')));
  const error = await set(target, 'level', '3', giveUp.signal).catch((thrown) => thrown);
  assert.is(error?.constructor.name, 'Unconfirmed');
});

test("an operation's data stays text", async () => {
  const site = new Site([]);
  const say = { commandTopic: 'say', commandPayload: '{"text":{json}}' };
  site.subscribe('#');
  await operate(define(site, {}, { operations: { say } }), 'say', '"$& {value}', NEVER);
  assert.equal(JSON.parse(site.sent[0]!.text), { text: '"$& {value}' });
});

test.run();
