import * as assert from 'uvu/assert';
import { lower } from '../support/local-broker.ts';
import { DEVICE, OWN, publish, startSpaces, subscribe, willOn } from '../support/local-spaces.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { rejection } from '../support/wire-fleet.ts';

const test = suite('which clients join a topic space');
const TYPO = 'motelet/site/plgu';

test('a client joins at its login by a will of its own choosing, and else at its first such topic', async (context) => {
  const { connect, events } = await startSpaces(context);
  await connect(willOn('tele/LWT'));
  const later = [await connect(), await connect(), await connect(willOn(`${OWN}/status`))];
  assert.equal(events, ['joined tele/LWT']);
  await later[0]!.send('a', '1');
  await later[1]!.subscribeAsync('b');
  assert.equal(events.slice(1), ['joined', 'a 1', 'joined', 'subscribed b']);
});

test('with a named stock dialect it joins at its login, and our topics are like any other', async (context) => {
  const { connect, events, expected, connections } = await startSpaces(context);
  expected.set(DEVICE, 'stock');
  const client = await connect();
  assert.equal(events, ['joined']);
  await client.subscribeAsync(`${OWN}/cmd`);
  await client.send(`${OWN}/msg`, '1');
  assert.equal([events.slice(1), connections.opened], [[`subscribed ${OWN}/cmd`, `${OWN}/msg 1`], 0]);
});

test('a silent client joins after a while and outlasts the time for a login, unless it may well be native', async (context) => {
  lower(context, { silenceMs: 100, loginMs: 3000 });
  const { connect, spaces, expected, reported } = await startSpaces(context);
  const radio = await connect();
  const others = [await connect({ username: 'site/willed', ...willOn('motelet/site/willed/status') })];
  for (const dialect of ['motelet', 'lastNative', 'openNative'] as const) {
    expected.set(`site/${dialect.toLowerCase()}`, dialect);
    others.push(await connect({ username: `site/${dialect.toLowerCase()}` }));
  }
  await Promise.all(others.map(({ closed }) => closed));
  assert.equal(
    spaces.map(({ identity }) => identity.device),
    [DEVICE],
  );
  assert.equal(
    reported.map(({ kind }) => kind),
    Array(4).fill('LoginTimeout'),
  );
  assert.equal(await radio.drained(), []);
});

test('one that was taken for stock ends up native once it subscribes to its commands', async (context) => {
  lower(context, { silenceMs: 50 });
  const { connect, spaces, events, connections } = await startSpaces(context);
  const silent = await connect();
  await until('it to join', () => events.length === 1);
  const willed = await connect(willOn('lwt'));
  const curious = await connect();
  await curious.subscribeAsync('extra');
  for (const client of [silent, willed, curious]) {
    await client.subscribeAsync(`${OWN}/cmd`);
    await client.send(`${OWN}/msg`, 'native');
    await until('its command', () => client.heard.includes(`${OWN}/cmd native`));
  }
  assert.not(spaces[0]!.hasSubscriber('extra'));
  willed.stream.destroy();
  await until('the loss', () => connections.closed.length === 1);
  assert.equal(events, ['joined', 'joined lwt', 'joined', 'subscribed extra', 'emptied Replaced']);
});

test('a native client opens no space by a further filter, or by its will if it has been here before', async (context) => {
  const { connect, expected, spaces, connections } = await startSpaces(context);
  await (await connect()).subscribeAsync(['extra', `${OWN}/cmd`]);
  for (const dialect of ['lastNative', 'openNative'] as const) {
    expected.set(DEVICE, dialect);
    await (await connect(willOn('lwt'))).subscribeAsync(`${OWN}/cmd`);
  }
  assert.equal([connections.opened, spaces], [3, []]);
});

test('a device that was native and now uses other topics joins, with its will', async (context) => {
  const { connect, expected, events } = await startSpaces(context);
  expected.set(DEVICE, 'lastNative');
  await (await connect(willOn('lwt'))).send('a', '1');
  assert.equal(events, ['joined lwt', 'a 1']);
});

for (const [dialect, reason] of [
  ['motelet', 'WrongTopic'],
  ['openNative', 'LoginInUse'],
] as const) {
  test(`other topics are refused as ${reason} where the device is ${dialect}`, async (context) => {
    const { connect, expected, spaces, reported } = await startSpaces(context);
    expected.set(DEVICE, dialect);
    const client = await connect(willOn('lwt'));
    assert.equal((await rejection(client.subscribeAsync('#'))).packet.granted, [128]);
    client.publish('a', '1');
    await client.closed;
    assert.equal([reported.map(({ kind }) => kind), spaces], [[reason, reason], []]);
    assert.match(reported[1]!.detail, `may not publish to "a"; its topics are ${OWN}/cmd`);
  });
}

test('a client that has published on its native topic may use no other', async (context) => {
  const { connectRaw, reasons, spaces } = await startSpaces(context);
  const client = await connectRaw();
  client.write(publish(`${OWN}/msg`, '1'), publish('a', '2'));
  await client.closed;
  assert.equal([reasons(), spaces], [['WrongTopic'], []]);
});

test("another device's native topics are granted, open no space, and end with the hint", async (context) => {
  lower(context, { silenceMs: 100, loginMs: 3000 });
  const { connect, spaces, reported } = await startSpaces(context);
  const client = await connect(willOn(`${TYPO}/status`));
  await client.subscribeAsync([`${TYPO}/cmd`, `${TYPO}/json/cmd`]);
  await client.send(`${TYPO}/cmd`, '1');
  await client.closed;
  assert.equal(
    [spaces, client.heard, reported.map(({ kind }) => kind)],
    [[], [], ['WrongTopic', 'WrongTopic']],
  );
  for (const { detail } of reported) assert.match(detail, `its topics are ${OWN}/cmd`);
});

test('such a filter holds in the space once the client uses another topic too', async (context) => {
  const { connectRaw, events } = await startSpaces(context);
  const client = await connectRaw();
  client.write(subscribe(`${TYPO}/cmd`), subscribe('a'), publish(`${TYPO}/cmd`, '1'));
  await client.has(1, 'publish');
  assert.equal(events, ['joined', `subscribed ${TYPO}/cmd`, 'subscribed a', `${TYPO}/cmd 1`]);
});

test('a client that enrols has no space', async (context) => {
  const reply = { topicNamespace: 'enrol', payload: Buffer.from('reply') };
  const { connect, spaces } = await startSpaces(context, { login: async () => reply });
  const client = await connect(willOn('lwt'));
  client.publish('a', '1');
  await client.closed;
  assert.equal(spaces, []);
});

test.run();
