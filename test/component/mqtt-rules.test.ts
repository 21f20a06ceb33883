import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { install } from '@sinonjs/fake-timers';
import mqttPacket, { type IPublishPacket, type Packet } from 'mqtt-packet';
import * as assert from 'uvu/assert';
import { dial } from '../../devices/client/dial.ts';
import { BrokerClient } from '../../src/broker/external/broker-client.ts';
import { ExternalBroker } from '../../src/broker/external/external-broker.ts';
import { encodeBody, encodeEnvelope, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { PASSWORD, recordingFaults, startLocalBroker, subscribePacket } from '../support/local-broker.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { BUILT_IN_DIALECTS } from '../../src/gateway/dialects.ts';

const test = suite("MQTT's rules on a slow link");

const publish = (payload: string | Buffer, more: Partial<IPublishPacket> = {}) =>
  mqttPacket.generate({
    cmd: 'publish',
    topic: 'a/b/msg',
    payload,
    qos: 0,
    dup: false,
    retain: false,
    ...more,
  });

/** Gathers the packets that come from a socket. */
function packetsFrom(socket: Socket, protocolVersion = 4) {
  const packets: Packet[] = [];
  const parser = mqttPacket.parser({ protocolVersion }).on('packet', (packet) => packets.push(packet));
  socket.on('data', (bytes) => parser.parse(bytes)).on('error', () => {});
  const published = () => packets.filter((packet) => packet.cmd === 'publish');
  return { packets, published, payloads: () => published().map(({ payload }) => String(payload)) };
}

/** A broker that accepts one client with this CONNACK, and leaves the rest to the test. */
async function startBareBroker({ defer }: Context, protocolVersion: number, properties = {}) {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  const accepted = once(server, 'connection').then(async ([socket]: Socket[]) => {
    defer(() => socket!.destroy());
    const send = (packet: object) =>
      socket!.write(mqttPacket.generate(packet as Packet, { protocolVersion }));
    const client = { socket: socket!, send, ...packetsFrom(socket!, protocolVersion) };
    await until('its CONNECT', () => client.packets.length > 0);
    send({ cmd: 'connack', returnCode: 0, reasonCode: 0, sessionPresent: false, properties });
    return client;
  });
  return { url: `mqtt://127.0.0.1:${(server.address() as AddressInfo).port}`, accepted };
}

async function gatewayAt(context: Context, properties: object) {
  const { url, accepted } = await startBareBroker(context, 5, properties);
  const settings = { url, protocolVersion: 5 as const, credentials: () => ({}), stallMs: Infinity };
  const client = new BrokerClient(settings, { connected() {}, lost() {}, message() {} }, {
    info() {},
    warn() {},
  } as any);
  const stopping = new AbortController();
  const running = client.run(stopping.signal);
  context.defer(() => (stopping.abort(), running));
  await until('a connection', () => client.isConnected);
  return { client, broker: await accepted };
}

async function trickle(socket: Socket, bytes: Buffer) {
  for (const byte of bytes) {
    socket.write(Buffer.of(byte));
    await sleep(100);
  }
}

for (const qos of [1, 2] as const) {
  test(`a packet that is sent again at QoS ${qos} counts once, also on the next connection`, async (context) => {
    const broker = await startLocalBroker(context);
    const first = await (await broker.dial()).logIn('a/b');
    const echoes = packetsFrom(first.socket);
    const line = (messageId: number, dup: boolean) => publish('line', { qos, messageId, dup });
    first.socket.write(Buffer.concat([line(1, false), line(1, true)]));
    await until('both acknowledgements', () => echoes.packets.length === 3);
    // The first try of the third was lost.
    first.socket.write(Buffer.concat([line(1, true), line(2, false), line(3, true), publish('end')]));
    await until('the end', () => echoes.payloads().includes('end'));
    assert.equal(echoes.payloads(), ['line', 'line', 'line', 'end']);

    const second = await (await broker.dial()).logIn('a/b');
    const later = packetsFrom(second.socket);
    second.socket.write(Buffer.concat([line(3, true), publish('end')]));
    await until('the end', () => later.payloads().includes('end'));
    assert.equal(later.payloads(), ['end']);
  });
}

test('a QoS 2 id stands for one message until it is released, and then for the next', async (context) => {
  const device = await (await (await startLocalBroker(context)).dial()).logIn('a/b');
  const echoes = packetsFrom(device.socket);
  const line = publish('line', { qos: 2, messageId: 9 });
  for (const [bytes, count] of [
    [line, 2],
    [line, 3],
    [mqttPacket.generate({ cmd: 'pubrel', messageId: 9 }), 4],
    [line, 6],
  ] as const) {
    device.socket.write(bytes);
    await until('its answers', () => echoes.packets.length === count);
  }
  assert.equal(echoes.payloads(), ['line', 'line']);
});

test('the broker keeps a device whose one packet takes longer than its keepalive', async (context) => {
  const broker = await startLocalBroker(context);
  const device = await broker.dial();
  await device.ask(
    mqttPacket.generate({
      cmd: 'connect',
      clientId: 'id',
      keepalive: 1,
      username: 'a/b',
      password: Buffer.from(PASSWORD),
    }),
  );
  await device.ask(subscribePacket('a/b'));
  const echoes = packetsFrom(device.socket);
  await trickle(device.socket, publish('twenty bytes of text'));
  await until('the echo', () => echoes.payloads().length > 0 || broker.connections.closed.length > 0);
  assert.equal(echoes.payloads(), ['twenty bytes of text']);
  await device.closed;
  assert.is(broker.connections.closed[0]?.reason, 'KeepaliveTimeout');
});

test("the agent keeps a link on which its ping's answer waits behind other bytes, and not a silent one", async (context) => {
  const { url, accepted } = await startBareBroker(context, 4);
  const client = await dial({ url }, { keepalive: 1 }, new AbortController().signal);
  context.defer(() => client.end(true));
  const events: string[] = [];
  client
    .on('message', (_, payload) => events.push(String(payload)))
    .on('error', ({ message }) => events.push(message));
  const broker = await accepted;
  await trickle(broker.socket, publish('twenty bytes of text'));
  await until('it to give up', () => events.includes('Keepalive timeout'));
  assert.equal(events, ['twenty bytes of text', 'Keepalive timeout']);
  assert.ok(broker.packets.filter(({ cmd }) => cmd === 'pingreq').length > 1);
});

test("the gateway keeps within a broker's Receive Maximum, and control messages pass", async (context) => {
  const { client, broker } = await gatewayAt(context, { receiveMaximum: 10 });
  const numbers = Array.from({ length: 25 }, (_, index) => String(index));
  let acknowledged = 0;
  for (const number of numbers) client.publish('t', Buffer.from(number), () => acknowledged++);
  const bulk = () => broker.published().filter(({ qos }) => qos === 1);
  for (let answered = 0; answered < numbers.length; answered++) {
    client.publish('t', Buffer.from(`after ${answered}`));
    await until('the control message', () => broker.payloads().includes(`after ${answered}`));
    assert.is(bulk().length, Math.min(25, answered + 10));
    broker.send({ cmd: 'puback', messageId: bulk()[answered]!.messageId, reasonCode: 0 });
    await until('its acknowledgement', () => acknowledged > answered);
  }
  assert.equal(
    bulk().map(({ payload }) => String(payload)),
    numbers,
  );
});

test("the gateway keeps to a broker's largest packet and QoS, and gives its own largest", async (context) => {
  const { client, broker } = await gatewayAt(context, { maximumPacketSize: 8192, maximumQoS: 0 });
  await new Promise<void>((resolve) => client.publish('t', Buffer.from('bulk'), resolve));
  await until('the packet', () => broker.published().length > 0);
  assert.equal([broker.published()[0]!.qos, client.maxPacketBytes], [0, 8191]);
  assert.is((broker.packets[0] as any).properties.maximumPacketSize, 2 * 1024 * 1024);
});

const state = (kind: number) =>
  encodeEnvelope({ kind: MsgKind.STATE, complete: true, payload: encodeBody(wire.StateMsg, { kind }) });

/** By what a device floods with: each is the ending of its topic, a payload, and how often it comes. */
const FLOODS: Record<string, [string, Uint8Array, number]> = {
  announcements: ['status', state(wire.StateMsg.Kind.ONLINE), 1000],
  wills: ['status', state(wire.StateMsg.Kind.OFFLINE), 40_000],
  'messages that are too large': ['msg', Buffer.alloc(1_090_000), 40],
  'empty messages': ['msg', Buffer.alloc(0), 40_000],
  'credit for no stream': ['msg', encodeEnvelope({ kind: MsgKind.CREDIT, sid: 7, credit: 1 }), 40_000],
  'empty output of no stream': ['msg', encodeEnvelope({ kind: MsgKind.DATA, sid: 7 }), 40_000],
};

for (const [name, [ending, payload, count]] of Object.entries(FLOODS)) {
  test(`through a broker, the gateway stops listening to a flood of ${name}`, async (context) => {
    // No budget refills, however slow this machine is.
    const clock = install({ toFake: ['performance'] });
    context.defer(() => clock.uninstall());
    const { url, accepted } = await startBareBroker(context, 4);
    const { faults } = recordingFaults();
    const dialects = BUILT_IN_DIALECTS.map((create) => create({ faults } as any));
    const gateway = new ExternalBroker(
      { url, protocolVersion: 4, credentials: () => ({}), stallMs: Infinity },
      {
        schemes: dialects.map(({ topics }) => topics),
        connected: (connection, scheme) => dialects.find(({ topics }) => topics === scheme)!.open(connection),
        reachesBroker() {},
      },
      { faults, log: { info() {}, warn() {} } } as any,
    );
    const stopping = new AbortController();
    const running = gateway.client.run(stopping.signal);
    context.defer(() => (stopping.abort(), running));
    gateway.want('a/b', 'a/b');
    const { socket, packets } = await accepted;
    const has = (wanted: string) => () => packets.some(({ cmd }) => cmd === wanted);
    await until('its subscription', has('subscribe'));
    socket.write(Buffer.concat(Array(count).fill(publish(Buffer.from(payload), { topic: `a/b/${ending}` }))));
    await until('it to unsubscribe', has('unsubscribe'), { timeoutMs: 10_000 });
    assert.ok(gateway.client.isConnected);
  });
}

test.run();
