// Real packets against the real aedes, over in-memory sockets. Each test pins something that src/broker/aedes
// relies on and that aedes does not promise, so run these first after an upgrade.
import { createRequire } from 'node:module';
import { duplexPair } from 'node:stream';
import { setImmediate as nextIteration } from 'node:timers/promises';
import FakeTimers from '@sinonjs/fake-timers';
import mqttPacket, { type Packet } from 'mqtt-packet';
import * as assert from 'uvu/assert';
import type { ConnectedClient, PacketHandler } from '../../src/broker/aedes/contract.ts';
import { AedesServer } from '../../src/broker/aedes/server.ts';
import { packetHeader } from '../support/mqtt-bytes.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('what we rely on in aedes');
const LIMITS = { connectPacketBytes: 1024, packetBytes: 256 * 1024, largePacketBytes: 512 * 1024 };

const encode = (...packets: object[]) =>
  Buffer.concat(packets.map((each) => mqttPacket.generate(each as Packet)));
const connect = (fields = {}) => ({ cmd: 'connect', clientId: 'id', keepalive: 0, ...fields });
const subscribe = (...topics: string[]) => ({
  cmd: 'subscribe',
  messageId: 1,
  subscriptions: topics.map((topic) => ({ topic, qos: 1 })),
});
const publish = (payload: string, fields = {}) => ({
  cmd: 'publish',
  topic: 'up',
  payload,
  messageId: 1,
  ...fields,
});

/** Nothing here waits for the system, so a fixed number of iterations of the event loop finishes all that can be done. */
async function settle() {
  for (let count = 0; count < 200; count++) await nextIteration();
}

async function startServer({ defer }: Context) {
  const clock = FakeTimers.install({ toFake: ['setTimeout', 'clearTimeout'], shouldClearNativeTimers: true });
  const server = new AedesServer(LIMITS, 60_000);
  defer(() => server.close().finally(() => clock.uninstall()));
  await server.start();

  /** A client whose handler allows everything but the topic "denied", unless it is overridden. */
  function dial(overrides: Partial<PacketHandler> = {}) {
    const [ours, stream] = duplexPair();
    const heard = { events: [] as string[], published: [] as any[], subscribed: [] as string[], small: 0 };
    const received: any[] = [];
    let client!: ConnectedClient;
    server.accept({ stream, socket: stream }, (accepted) => {
      client = accepted;
      return {
        connect() {},
        authenticate: async () => 'accepted',
        maySubscribe: (topic) => topic !== 'denied',
        subscribed: (granted) => heard.subscribed.push(...granted.map(({ topic, qos }) => `${topic}:${qos}`)),
        unsubscribed: (topics) => heard.events.push(`unsubscribed ${topics.join()}`),
        publish: (packet) => heard.published.push(packet) > 0 && packet.topic !== 'denied',
        acknowledged: () => heard.events.push('acknowledged'),
        maySendLargePacket: () => false,
        smallPacketsRead: (count) => (heard.small += count),
        unacceptable(reason) {
          heard.events.push(reason);
          client.close();
        },
        failed: (kind) => heard.events.push(`failed ${kind}`),
        closed: (isGraceful) => heard.events.push(isGraceful ? 'disconnected' : 'lost'),
        ...overrides,
      };
    });
    defer(() => client.close());
    const parser = mqttPacket.parser().on('packet', (packet) => received.push(packet));
    ours.on('data', (bytes) => parser.parse(bytes));
    const write = (bytes: Buffer) => (ours.write(bytes), settle());
    return {
      client,
      ours,
      stream,
      heard,
      received,
      write,
      send: (...packets: object[]) => write(encode(...packets)),
      payloads: () => heard.published.map(({ payload }) => String(payload)),
      commands: () => received.map(({ cmd }) => cmd),
    };
  }
  async function logIn(fields = {}, overrides: Partial<PacketHandler> = {}) {
    const device = dial(overrides);
    await device.send(connect(fields));
    assert.is(device.received.shift().returnCode, 0);
    return device;
  }
  return { clock, dial, logIn };
}

test('a login gets the return code that its handler chose, and a refused one is closed', async (context) => {
  const { dial } = await startServer(context);
  for (const [result, code] of [
    ['accepted', 0],
    ['serverUnavailable', 3],
    ['notAuthorized', 5],
  ] as const) {
    const seen: unknown[] = [];
    const device = dial({
      connect: (request) => seen.push(request),
      authenticate: async (password) => (seen.push(String(password)), result),
    });
    await device.send(connect({ username: 'name', password: 'secret', keepalive: 7 }));
    const request = { username: 'name', keepaliveSeconds: 7, protocolVersion: 4, clientId: 'id' };
    assert.equal(seen, [{ ...request, will: undefined }, 'secret']);
    assert.equal([device.received[0].returnCode, device.client.isClosed], [code, code !== 0]);
  }
});

test('MQTT 5 is shown to the handler, and then refused without a login', async (context) => {
  const seen: unknown[] = [];
  const device = (await startServer(context)).dial({
    connect: ({ protocolVersion }) => seen.push(protocolVersion),
    authenticate: async () => (seen.push('login'), 'accepted'),
  });
  await device.send(connect({ protocolVersion: 5 }));
  assert.equal([seen, device.received[0].returnCode, device.client.isClosed], [[5], 1, true]);
});

test('packets that follow a CONNECT wait for the login, and are dropped with a refusal', async (context) => {
  const { dial } = await startServer(context);
  for (const [result, expected] of [
    ['accepted', ['first', 'second']],
    ['notAuthorized', []],
  ] as const) {
    let decide!: (result: any) => void;
    const device = dial({ authenticate: () => new Promise((resolve) => (decide = resolve)) });
    await device.send(connect(), publish('first'));
    await device.send(publish('second'));
    assert.equal(device.payloads(), []);
    decide(result);
    await settle();
    assert.equal(device.payloads(), expected);
  }
});

test('clients that chose one id do not replace each other', async (context) => {
  const { logIn } = await startServer(context);
  const devices = [await logIn(), await logIn()];
  assert.equal(
    devices.map(({ client }) => client.isClosed),
    [false, false],
  );
});

test('a session is clean whatever the client asked, so commands of mixed QoS all arrive, in order', async (context) => {
  const device = await (await startServer(context)).logIn({ clean: false });
  await device.send(subscribe('down'));
  const sent = ['0', '1', '2', '3', '4', '5'];
  for (const text of sent)
    device.client.publish('down', Buffer.from(text), Number(text) % 2 ? 0 : 1, () => {});
  await settle();
  assert.equal(
    device.received.slice(1).map(({ payload }) => String(payload)),
    sent,
  );
});

test('no will is published, and no message is retained', async (context) => {
  const { logIn } = await startServer(context);
  const leaver = await logIn({ will: { topic: 'up', payload: 'will', retain: true } });
  await leaver.send(publish('retained', { retain: true }));
  leaver.stream.destroy();
  const later = await logIn();
  await later.send(subscribe('up'));
  assert.equal([leaver.payloads(), later.commands()], [['retained'], ['suback']]);
});

test('a denied subscription fails beside a granted one', async (context) => {
  const device = await (await startServer(context)).logIn();
  await device.send(subscribe('denied', 'down'));
  assert.equal([device.received.shift().granted, device.heard.subscribed], [[128, 1], ['down:1']]);
});

test('what a client publishes reaches no subscriber, not even itself', async (context) => {
  const { logIn } = await startServer(context);
  const sender = await logIn();
  const listener = await logIn();
  for (const device of [sender, listener]) await device.send(subscribe('up', '#'));
  await sender.send(publish('x'), publish('y', { qos: 1 }));
  assert.equal([sender.commands(), listener.commands()], [['suback', 'puback'], ['suback']]);
});

test('aedes keeps none of the filters, and no payload that awaits its PUBREL', async (context) => {
  const device = await (await startServer(context)).logIn();
  const deep = 'level/'.repeat(200);
  await device.send(subscribe('a', '#', deep), publish('x', { topic: deep, qos: 2 }));
  const { client } = device.stream as any;
  const stored = await client.broker.persistence.incomingGetPacket(client, { messageId: 1 });
  assert.equal([Object.keys(client.subscriptions), stored.payload.length], [['\0/#'], 0]);
  assert.equal([device.heard.subscribed.length, device.heard.published[0].length], [3, deep.length + 5]);
});

test('a command that is published as soon as a client has subscribed follows the SUBACK', async (context) => {
  const subscribed = () => device.client.publish('down', Buffer.from('x'), 1, () => {});
  const device = await (await startServer(context)).logIn({}, { subscribed });
  await device.send(subscribe('down'));
  assert.equal(device.commands(), ['suback', 'publish']);
});

test('an UNSUBSCRIBE is reported, and the end of a connection is not taken for one', async (context) => {
  const device = await (await startServer(context)).logIn();
  await device.send(subscribe('a', 'b'));
  await device.send({ cmd: 'unsubscribe', messageId: 2, unsubscriptions: ['a'] });
  device.client.close();
  await settle();
  assert.equal(device.heard.events, ['unsubscribed a', 'lost']);
});

test('messages of mixed QoS reach the handler in the order of the wire', async (context) => {
  const device = await (await startServer(context)).logIn();
  const sent = ['2', '1', '0', '5', '4', '3'];
  await device.send(...sent.map((text, at) => publish(text, { qos: Number(text) % 3, messageId: at + 1 })));
  assert.equal(device.payloads(), sent);
});

test('a promise holds the PUBACK back, and a denied message ends the connection without one', async (context) => {
  const { logIn } = await startServer(context);
  let finish!: () => void;
  const patient = await logIn({}, { publish: () => new Promise((resolve) => (finish = resolve)) });
  await patient.send(publish('x', { qos: 1 }));
  assert.equal(patient.commands(), []);
  finish();
  const denied = await logIn();
  await denied.send(publish('x', { qos: 1, topic: 'denied' }));
  assert.equal([patient.commands(), denied.commands(), denied.client.isClosed], [['puback'], [], true]);
});

test('a QoS 2 id is unreleased from its PUBLISH until its PUBREL', async (context) => {
  const device = await (await startServer(context)).logIn();
  const message = publish('x', { qos: 2 });
  for (const packet of [
    message,
    message,
    { ...message, messageId: 2 },
    { cmd: 'pubrel', messageId: 1 },
    message,
  ])
    await device.send(packet);
  assert.equal(
    device.heard.published.map(({ isUnreleased }) => isUnreleased),
    [false, true, false, false],
  );
});

test('each PUBACK is reported, though a clean session stores no command', async (context) => {
  const device = await (await startServer(context)).logIn();
  let written = 0;
  for (const text of ['a', 'b']) device.client.publish('down', Buffer.from(text), 1, () => written++);
  await settle();
  assert.equal([written, device.heard.events], [2, []]);
  await device.send(...device.received.map(({ messageId }) => ({ cmd: 'puback', messageId })));
  assert.equal(device.heard.events, ['acknowledged', 'acknowledged']);
});

test('a client that stops reading is kept, holds up no other, and its writes end when it is closed', async (context) => {
  const { clock, logIn } = await startServer(context);
  const stalled = await logIn();
  const other = await logIn();
  stalled.ours.pause();
  let written = 0;
  // More than aedes's shared queue takes at once, and than the listeners that it allows a stream.
  for (let count = 0; count < 300; count++)
    stalled.client.publish('down', Buffer.alloc(128 * 1024), 1, () => written++);
  other.client.publish('down', Buffer.from('x'), 1, () => {});
  await settle();
  clock.tick(3_600_000);
  await settle();
  assert.equal([other.commands(), stalled.client.isClosed, written], [['publish'], false, 0]);
  assert.is(stalled.stream.getMaxListeners(), 0);
  stalled.client.close();
  await settle();
  assert.is(written, 300);
});

test('any byte restarts the keepalive, and silence ends it', async (context) => {
  const { clock, logIn } = await startServer(context);
  const device = await logIn({ keepalive: 10 });
  for (const byte of encode(publish('slow'))) {
    clock.tick(14_000);
    await device.write(Buffer.of(byte));
  }
  assert.equal([device.payloads(), device.heard.events], [['slow'], []]);
  clock.tick(15_001);
  await settle();
  assert.equal(device.heard.events, ['failed keepalive', 'lost']);
});

test('a DISCONNECT, a hang-up, a reset and a malformed packet are told apart', async (context) => {
  const { logIn } = await startServer(context);
  const endings: [(device: Awaited<ReturnType<typeof logIn>>) => unknown, string[]][] = [
    [({ send }) => send({ cmd: 'disconnect' }), ['disconnected']],
    [({ ours }) => ours.end(), ['lost']],
    [
      ({ stream }) => stream.destroy(Object.assign(new Error('reset'), { code: 'ECONNRESET' })),
      ['failed transport', 'lost'],
    ],
    [({ write }) => write(Buffer.of(0x36, 0)), ['failed protocol', 'lost']],
  ];
  for (const [end, expected] of endings) {
    const device = await logIn();
    await end(device);
    await settle();
    assert.equal(device.heard.events, expected);
  }
});

test('a write to a client that has just closed ends, and is no breach of the protocol', async (context) => {
  const kinds = new Set<string>();
  const device = await (await startServer(context)).logIn({}, { failed: (kind) => kinds.add(kind) });
  let written = 0;
  for (const qos of [0, 1] as const) device.client.publish('down', Buffer.from('x'), qos, () => written++);
  // Its stream stays open, so that the handler still hears of the failed writes.
  const destroy = device.stream.destroy.bind(device.stream);
  device.stream.destroy = () => device.stream;
  device.client.close();
  await settle();
  destroy();
  assert.equal([written, [...kinds]], [2, ['transport']]);
});

test('bytes are inspected before they are parsed', async (context) => {
  const { dial, logIn } = await startServer(context);
  const stranger = dial();
  await stranger.write(Buffer.from('POST / HTTP/1.1'));
  const large = await logIn();
  await large.write(Buffer.concat([encode(publish('x')), packetHeader(0x30, LIMITS.packetBytes + 1)]));
  assert.equal(stranger.heard.events, ['MalformedPacket', 'lost']);
  assert.equal([large.heard.events, large.payloads()], [['PacketTooLarge', 'lost'], []]);
});

test('a paused client is not read until every pause has ended, and loses nothing', async (context) => {
  const device = await (await startServer(context)).logIn();
  const resumes = [device.client.pause(), device.client.pause()];
  await device.send(publish('a'), publish('b', { qos: 1 }));
  for (const resume of resumes) {
    assert.equal(device.payloads(), []);
    resume();
    await settle();
  }
  await device.send(publish('c'));
  assert.equal(device.payloads(), ['a', 'b', 'c']);
});

test('a chunk of many small packets is spread over the event loop, in order, and each counts once', async (context) => {
  const device = await (await startServer(context)).logIn();
  const sent = Array.from({ length: 5000 }, (_, at) => String(at));
  device.ours.write(encode(...sent.map((text) => publish(text))));
  let largestStep = 0;
  for (let count = 0; count < 1000; count++) {
    const before = device.heard.published.length;
    await nextIteration();
    largestStep = Math.max(largestStep, device.heard.published.length - before);
  }
  assert.equal([device.payloads(), device.heard.small], [sent, sent.length + 1]);
  assert.ok(largestStep < 1000, `${largestStep} packets in one iteration`);
});

test('aedes writes with the copy of mqtt-packet whose cache we turn off', () => {
  const ours = createRequire(import.meta.url);
  assert.is(createRequire(ours.resolve('aedes')).resolve('mqtt-packet'), ours.resolve('mqtt-packet'));
});

test.run();
