import * as assert from 'uvu/assert';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { lower } from '../support/local-broker.ts';
import {
  DEVICE,
  OWN,
  publish,
  startSpaces,
  subscribe,
  willOn,
  type LocalSpaces,
} from '../support/local-spaces.ts';
import { packetHeader } from '../support/mqtt-bytes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { rejection } from '../support/wire-fleet.ts';

const test = suite('the limits of a topic space');
const MIB = 1024 * 1024;
const FAST = { spaceRate: { burst: 1024 * MIB, perSecond: 1024 * MIB } };
const PING = { cmd: 'pingreq' };

const numbered = (count: number, name: (at: number) => string) =>
  Array.from({ length: count }, (_, at) => name(at));

async function retain({ connectRaw }: LocalSpaces, topics: string[], bytes: number) {
  const client = await connectRaw();
  client.write(...topics.map((topic) => publish(topic, Buffer.alloc(bytes), { retain: true })), PING);
  await client.has(1, 'pingresp');
  return client;
}

test('one client too many is refused, while a successor and another login get in', async (context) => {
  const { connect, reasons } = await startSpaces(context);
  const clients = [];
  for (let at = 0; at < BROKER_LIMITS.clientsPerLogin; at++) clients.push(await connect(willOn(`lwt/${at}`)));
  assert.is((await rejection(connect(willOn('lwt/more')))).code, 3);
  const late = await connect();
  late.publish('a', '1');
  await late.closed;
  assert.equal(reasons(), ['TooManyClients', 'TooManyClients']);
  clients[0] = await connect(willOn('lwt/0'));
  clients.push(await connect({ username: 'site/other' }));
  for (const client of clients) assert.equal(await client.drained(), []);
});

const { filters, wildcards, bytes } = BROKER_LIMITS.subscriptions;
for (const [what, fitting, more] of [
  ['filters', numbered(filters, (at) => `esphome/switch/${at}/command`), 'more'],
  ['wildcards', numbered(wildcards, (at) => `${at}/#`), 'more/+'],
  ['bytes', numbered(16, (at) => String(at).padEnd(bytes / 16, 'x')), 'more'],
] as const) {
  test(`a subscription beyond the limit of ${what} fails, until another has ended`, async (context) => {
    const { connectRaw, reasons } = await startSpaces(context);
    const client = await connectRaw();
    const unsubscribe = { cmd: 'unsubscribe', messageId: 2, unsubscriptions: [fitting[0]] };
    client.write(subscribe(...fitting), subscribe(more, fitting[1]!), unsubscribe, subscribe(more));
    await client.has(3, 'suback');
    assert.equal(
      client.all('suback').map(({ granted }) => granted),
      [fitting.map(() => 0), [128, 0], [0]],
    );
    assert.equal(reasons(), ['TooManySubscriptions']);
  });
}

test('the 6,000 configs of a large bridge are retained and replayed, and a live message is not overtaken', async (context) => {
  const local = await startSpaces(context);
  const topics = numbered(6000, (at) => `homeassistant/sensor/${at}/config`);
  await retain(local, topics, 1000);
  const reader = await local.connectRaw();
  reader.write(subscribe('homeassistant/#'), publish(topics[5999]!, 'new', { retain: true }));
  await reader.has(6000, 'publish');
  const received = reader.all('publish');
  assert.equal(
    received.map(({ topic }) => topic),
    topics,
  );
  assert.equal(
    [received[5998].retain, received[5999].retain, String(received[5999].payload)],
    [true, false, 'new'],
  );
  assert.equal(local.reasons(), []);
});

for (const limit of [
  { messages: 2, bytes: MIB },
  { messages: 100, bytes: 2500 },
]) {
  test(`beyond ${limit.messages} retained messages or ${limit.bytes} bytes, a login's are only delivered`, async (context) => {
    lower(context, { retainedByLogin: limit });
    const { connect, spaces, reasons } = await startSpaces(context);
    const client = await connect();
    const kept = () => ['a', 'b', 'c'].filter((topic) => spaces[0]!.retained(topic));
    await client.subscribeAsync('c');
    for (const topic of ['a', 'b', 'c', 'a']) await client.send(topic, Buffer.alloc(1000), true);
    assert.equal(
      [kept(), await client.drained(), reasons()],
      [['a', 'b'], ['c 1000 bytes'], ['TooMuchRetained']],
    );
    await client.send('a', '', true);
    await client.send('c', Buffer.alloc(1000), true);
    assert.equal(kept(), ['b', 'c']);
  });
}

test('a retained message that does not fit still removes the one that it outdates', async (context) => {
  lower(context, { retainedByLogin: { messages: 10, bytes: 1000 } });
  const { connect, spaces } = await startSpaces(context);
  const client = await connect();
  await client.send('a', 'old', true);
  await client.send('a', Buffer.alloc(1000), true);
  assert.is(spaces[0]!.retained('a'), undefined);
});

test("a replica's limit spares what the gateway retains, and a dropped device makes room", async (context) => {
  lower(context, { retainedByReplica: { messages: 2, bytes: MIB } });
  const local = await startSpaces(context);
  await retain(local, ['a', 'b'], 1);
  const other = await local.connect({ username: 'site/other' });
  await other.send('c', '1', true);
  const space = local.spaces[1]!;
  space.publish('STATE', Buffer.from('online'), true);
  assert.equal([space.retained('c'), space.retained('STATE')?.topic], [undefined, 'STATE']);
  assert.match(local.reported[0]!.detail, 'all logins of a replica');
  local.broker.dropRetained(DEVICE);
  await other.send('c', '1', true);
  assert.ok(space.retained('c'));
});

test('a member may publish 8 MiB, even as its first packet, and no more', async (context) => {
  const { connectRaw, events, reported } = await startSpaces(context);
  const largest = BROKER_LIMITS.largePacketBytes - 3;
  const client = await connectRaw();
  client.write(publish('a', Buffer.alloc(largest), { retain: true }), subscribe('a'));
  await client.has(1, 'publish');
  assert.equal([events[1], client.all('publish')[0].payload.length], [`a ${largest} bytes`, largest]);
  client.write(packetHeader(0x30, BROKER_LIMITS.largePacketBytes + 1));
  await client.closed;
  assert.match(reported[0]!.detail, `limit of ${BROKER_LIMITS.largePacketBytes} bytes`);
});

test('a native client, and any packet but a PUBLISH, keep the usual limit', async (context) => {
  const { connectRaw, reported } = await startSpaces(context);
  const tooLarge = BROKER_LIMITS.packetBytes + 1;
  for (const [first, second] of [
    [subscribe(`${OWN}/cmd`), packetHeader(0x30, tooLarge)],
    [PING, publish(`${OWN}/msg`, Buffer.alloc(tooLarge))],
    [subscribe('a'), packetHeader(0x82, tooLarge)],
  ] as const) {
    const client = await connectRaw();
    client.write(first);
    await until('an answer', () => client.received.length === 2);
    client.write(second);
    await client.closed;
  }
  const detail = `a packet is larger than the limit of ${BROKER_LIMITS.packetBytes} bytes`;
  assert.equal(
    reported.map((each) => each.detail),
    [detail, detail, detail],
  );
});

for (const [reason, limits, size] of [
  ['ByteRate', { spaceRate: { burst: 100_000, perSecond: 1 } }, 50_000],
  ['PacketRate', { packetRate: { burst: 3, perSecond: 0.001 } }, 1],
] as const) {
  test(`a login beyond its ${reason} is no longer read, and another is`, async (context) => {
    lower(context, limits);
    const { connect, spaces, events, reasons } = await startSpaces(context);
    const client = await connect();
    while (reasons().length === 0) await client.send('a', Buffer.alloc(size));
    const { received } = spaces[0]!.traffic;
    client.publish('late', '1');
    await until('its bytes', () => spaces[0]!.traffic.received > received);
    await (await connect({ username: 'site/other' })).send('other', '1');
    assert.equal([reasons(), events.includes('late 1'), events.at(-1)], [[reason], false, 'other 1']);
  });
}

test('a client that does not read stays, misses what is beyond the limit, and gets a command first', async (context) => {
  lower(context, { ...FAST, queuedBytes: MIB });
  const local = await startSpaces(context);
  const stalled = await local.connectRaw();
  stalled.write(subscribe('#'));
  await stalled.has(1, 'suback');
  stalled.socket.pause();
  const sender = await local.connect();
  let sent = 0;
  while (local.reasons().length === 0) await sender.send(`a/${sent++}`, Buffer.alloc(64 * 1024));
  stalled.write(PING, publish('still', 'here'));
  await local.hears('still here');
  local.spaces[0]!.publish('command', Buffer.from('on'), false);
  stalled.socket.resume();
  const topics = () => stalled.all('publish').map(({ topic }) => topic as string);
  await until('its backlog', () => topics().includes('still'));
  assert.equal(
    topics().filter((topic) => topic.startsWith('a/')),
    numbered(sent - 1, (at) => `a/${at}`),
  );
  assert.ok(topics().indexOf('command') < topics().indexOf(`a/${sent - 2}`));
  assert.equal([topics().includes('command'), local.reasons()], [true, ['SlowReader']]);
});

test('a replay that is larger than the queue waits for its reader, and ends with the subscription', async (context) => {
  lower(context, { ...FAST, queuedBytes: MIB });
  const local = await startSpaces(context);
  await retain(
    local,
    numbered(480, (at) => `config/${at}`),
    64 * 1024,
  );
  const patient = await local.connectRaw();
  const hasty = await local.connectRaw();
  for (const { socket, write } of [patient, hasty]) {
    socket.pause();
    write(subscribe('config/#'));
  }
  hasty.write(
    { cmd: 'unsubscribe', messageId: 2, unsubscriptions: ['config/#'] },
    subscribe('end'),
    publish('end', '1'),
  );
  await local.hears('end 1');
  for (const { socket } of [patient, hasty]) socket.resume();
  await patient.has(480, 'publish');
  await until('the end', () => hasty.all('publish').at(-1).topic === 'end');
  assert.ok(hasty.all('publish').length < 480);
  assert.equal(local.reasons(), []);
});

test('a client that keeps timing out under its retained messages is let in without them', async (context) => {
  const local = await startSpaces(context);
  await retain(local, ['bridge/devices'], 100_000);
  const replayed = [];
  for (let visit = 0; visit < 4; visit++) {
    const client = await local.connectRaw({ keepalive: 1 });
    client.write(subscribe('bridge/#'), publish('bridge/state', 'online'));
    await client.closed;
    replayed.push(client.all('publish').some(({ retain }) => retain));
  }
  assert.equal([replayed, local.reasons()], [[true, true, false, true], ['SlowReader']]);
});

test.run();
