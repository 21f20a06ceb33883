import * as assert from 'uvu/assert';
import { control, encode, int32, plant, TestNode } from '../support/stock/sparkplug.ts';
import { suite } from '../support/suite.ts';

const test = suite('Sparkplug: births, deaths and STATE');
const METRICS = [int32('A', 1, 1)];
const SHARED = { isShared: true };
const HOUR = 3_600_000;

test('seq starts anywhere and wraps, across a node and its devices', (context) => {
  const { node, data } = plant(context);
  node.birth([], 200);
  node.publish('DBIRTH', 'Oven', METRICS);
  for (let n = 0; n < 300; n++) {
    data({ alias: 1, int: n });
    node.publish('NDATA');
  }
  assert.is(node.rebirths, 0);
});

const NEEDS: Record<string, (all: ReturnType<typeof plant>) => void> = {
  'a gap': ({ node, data }) => {
    node.seq++;
    data();
  },
  'an unknown alias': ({ data }) => data({ alias: 9, int: 1 }),
  'an unknown metric': ({ data }) => data(int32('B', 1)),
  'an unknown device': ({ node }) => node.publish('DDATA', 'Fan'),
  'data of a dead device': ({ node, data }) => {
    node.publish('DDEATH', 'Oven');
    data();
  },
  'data before a birth': ({ node, data }) => {
    node.connect();
    data({ alias: 1, int: 2 });
  },
  'an unreadable message': ({ site, node }) => site.publish(node.topic('NDATA'), '{"a":1}'),
};
for (const [need, show] of Object.entries(NEEDS))
  test(`${need} gives one Rebirth request, with its datatype`, async (context) => {
    const all = plant(context, METRICS);
    show(all);
    show(all);
    all.births();
    await all.time.pass(2 * HOUR);
    assert.equal(all.node.commands('NCMD'), [{ name: 'Node Control/Rebirth', type: 11, boolean: true }]);
  });

test('the request has the alias that a birth gave it, also in a later session', (context) => {
  const { site, node, data } = plant(context);
  node.controls = [control('Node Control/Next Server', 0), control('Node Control/Rebirth', 1)];
  node.birth();
  site.newSession();
  node.connect();
  data();
  assert.equal(node.commands('NCMD'), [
    { name: 'Node Control/Rebirth', alias: '1', type: 11, boolean: true },
  ]);
});

test('a request waits for the subscription, unless the birth comes first', (context) => {
  const { site, node, data } = plant(context);
  site.newSession();
  data();
  assert.is(node.rebirths, 0);
  node.subscribe();
  assert.is(node.rebirths, 1);
  site.newSession();
  data();
  node.birth();
  node.subscribe();
  assert.is(node.rebirths, 1);
});

test('a broken node is asked ever more rarely, and soon again once it has been well', async (context) => {
  const { time, node, births, data } = plant(context, METRICS);
  const misbehave = async (ms: number) => {
    const before = node.rebirths;
    for (let passed = 0; passed < ms; passed += 5000) {
      const asked = node.rebirths;
      data({ alias: 9 });
      await time.pass(5000);
      if (node.rebirths > asked) births();
    }
    return node.rebirths - before;
  };
  assert.equal([await misbehave(HOUR), await misbehave(HOUR), await misbehave(HOUR)], [10, 1, 1]);
  births();
  await time.pass(HOUR);
  assert.is(await misbehave(5000), 1);
});

test('a need that comes too early is not lost, and an unanswered request is repeated only for new data', async (context) => {
  const { time, node, births, data } = plant(context, METRICS);
  data({ alias: 9 });
  births();
  data({ alias: 9 });
  assert.is(node.rebirths, 1);
  await time.pass(HOUR);
  assert.is(node.rebirths, 2);
  data({ alias: 1, int: 1 });
  assert.is(node.rebirths, 3);
});

test('a death ends the node and its devices, and a stale one does not', (context) => {
  const { site, node, births, line, oven } = plant(context, METRICS, SHARED);
  const stale = node.will;
  node.bdSeq++;
  births();
  site.publish(stale.topic, stale.payload);
  assert.is(line().thing.absence, undefined);
  node.die();
  assert.equal([line().thing.absence, oven().thing.absence], ['it is offline', 'its edge node is offline']);
  births();
  assert.is(oven().thing.absence, undefined);
  site.publish(stale.topic, '');
  assert.is(line().thing.absence, 'it is offline');
});

test("the gateway tells a will by its connection, whatever the node's bdSeq", (context) => {
  const { site, node, births, line } = plant(context);
  const will = (timestamp: number) => ({
    topic: node.topic('NDEATH'),
    payload: encode({ timestamp, metrics: [{ name: 'bdSeq', long: 7 }] }),
  });
  site.join(will(1));
  site.join(will(2));
  births();
  site.publish(will(1).topic, will(1).payload, { isWill: true });
  assert.is(line().thing.absence, undefined);
  site.publish(will(2).topic, will(2).payload, { isWill: true });
  assert.is(line().thing.absence, 'it is offline');
});

test('in a rebirth a device stays available, and one that is not born again goes offline', async (context) => {
  const { site, time, node, births, oven } = plant(context, METRICS);
  node.publish('DBIRTH', 'Fan', METRICS);
  const changes: string[] = [];
  site.host.listener.thingChanged = ({ id }, what) => changes.push(`${id} ${what}`);
  births();
  await time.pass(60_000);
  assert.equal(changes, ['Line1/Fan state']);
  assert.is(site.target('line1-fan').thing.absence, "it was not among its edge node's births");
  assert.is(oven().thing.absence, undefined);
});

test('after an unreadable birth, the old aliases are not believed', (context) => {
  const { site, node, oven, data, values } = plant(context, METRICS);
  site.publish(node.topic('DBIRTH', 'Oven'), 'garbage');
  data({ alias: 1, int: 2 });
  assert.equal([values().a, oven().thing.absence], ['1', 'its birth cannot be read']);
  assert.match(
    site.host.problems.list[0]!,
    '"spBv1.0/Plant/DBIRTH/Line1/Oven": it is no Sparkplug B payload',
  );
});

test('descriptions outlive a session, and neither values nor bdSeq change the memo', (context) => {
  const { site, node, oven, values } = plant(context, METRICS);
  const { description } = oven().thing;
  site.memos.set('sparkplug/Later', '{"version":2}');
  const writes = site.memoWrites;
  site.newSession();
  assert.equal(oven().thing.description, JSON.parse(JSON.stringify(description)));
  assert.equal([values(), oven().thing.absence], [{}, 'it has sent no birth yet']);
  node.bdSeq++;
  node.connect();
  node.birth();
  node.publish('DBIRTH', 'Oven', [int32('A', 5, 77)]);
  assert.equal([values(), oven().thing.absence, site.memoWrites], [{ a: '5' }, undefined, writes]);
});

test('nodes of one name in two groups keep their names, whichever comes first later', (context) => {
  const { site, node } = plant(context, METRICS);
  const other = new TestNode(site, 'Annex');
  const bear = (each: TestNode, value: number) => {
    each.birth();
    each.publish('DBIRTH', 'Oven', [int32('A', value)]);
  };
  bear(other, 2);
  site.newSession();
  bear(other, 3);
  bear(node, 4);
  assert.equal([site.values('annex-line1-oven'), site.values('line1-oven')], [{ a: '3' }, { a: '4' }]);
});

test('500 devices work, and those over the limit are named and cause no rebirth', (context) => {
  const { site, node } = plant(context);
  const metrics = Array.from({ length: 32 }, (_, at) => int32(`M${at}`, 0, at));
  node.birth();
  for (let n = 0; n < 514; n++) node.publish('DBIRTH', `D${n}`, metrics);
  for (let n = 0; n < 514; n++) node.publish('DDATA', `D${n}`, [{ alias: 31, int: n }]);
  assert.equal(
    [site.host.things.values().length, site.values('line1-d499').m31, node.rebirths],
    [513, '499', 0],
  );
  assert.match(site.host.problems.list[0]!, 'D512": it is over the limit of 16384 properties in all');
});

test('STATE answers the subscription of either version, retained', (context) => {
  const { site } = plant(context);
  site.newSession();
  for (const filter of ['spBv1.0/STATE/scada', 'STATE/old', 'spBv1.0/STATE/#', 'spBv1.0/#', 'STATE/a/b'])
    site.subscribe(filter);
  const online = JSON.stringify({ online: true, timestamp: Date.now() });
  assert.equal(
    site.sent.map(({ topic, text, retain }) => [topic, text, retain]),
    [
      ['spBv1.0/STATE/scada', online, true],
      ['STATE/old', 'ONLINE', true],
      ['spBv1.0/STATE/motelet', online, true],
    ],
  );
});

test('a node that has seen a later time, from another replica, is offered STATE until it accepts', async (context) => {
  const { site, time, node, line } = plant(context);
  const lastSeen = Date.now() + 30_000;
  site.subscribe('spBv1.0/STATE/scada', (_, payload) => {
    if (JSON.parse(String(payload)).timestamp >= lastSeen) node.birth();
  });
  await time.pass(24 * HOUR);
  assert.equal([line().thing.absence, site.sent.length], [undefined, 4]);
});

test('STATE is not repeated for ever, nor after the session', async (context) => {
  const { site, time } = plant(context);
  site.subscribe('spBv1.0/STATE/scada');
  await time.pass(24 * HOUR);
  assert.is(site.sent.length, 11);
  site.subscribe('spBv1.0/STATE/scada');
  site.newSession();
  await time.pass(HOUR);
  assert.is(site.sent.length, 12);
});

test("on a site's broker nothing is published while all is well, and another host may ask first", async (context) => {
  const { site, time, node, births, data } = plant(context, METRICS, SHARED);
  site.host.subscribed('spBv1.0/STATE/scada');
  site.publish('spBv1.0/STATE/scada', { online: false, timestamp: 1 });
  site.publish(node.topic('DCMD', 'Oven'), encode({ metrics: [int32('A', 9)] }));
  node.seq++;
  data();
  await time.pass(1000);
  births();
  await time.pass(HOUR);
  assert.equal(site.sent, []);
  data({ alias: 9 });
  await time.pass(HOUR);
  assert.is(node.rebirths, 1);
});

test("on a site's broker a remembered node is asked once, and a retained birth is not believed", async (context) => {
  const { site, time, node } = plant(context, METRICS, SHARED);
  const other = new TestNode(site, 'Plant', 'Line2');
  site.newSession();
  site.publish(other.topic('NBIRTH'), encode({ seq: 0, metrics: METRICS }), { isRetained: true });
  await time.pass(HOUR);
  assert.equal([node.rebirths, other.rebirths, site.host.things.values().length], [1, 1, 2]);
});

test.run();
