import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { WebSocket } from 'ws';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { freePort } from '../../src/dev/ports.ts';
import { selfSignedCertificate } from '../../src/pki/certificates.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { connectPacket, mqttString, packet, packetHeader, sendUntilClosed } from '../support/mqtt-bytes.ts';
import { hostContainer } from '../support/objects.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';
import { disconnected, incident, isHeard, online, rejection } from '../support/wire-fleet.ts';

const test = suite('bad input');
const MIB = 1024 * 1024;
const AT_ONCE = { connectivity: { offlineAfter: '0s' } };
const ports = { ws: await freePort(), mqtts: await freePort() };
let fleet: Fleet;
let bystander: WireDevice;

test.before(async (context) => {
  const { cert, key } = await selfSignedCertificate({ commonName: 'gateway', hosts: ['127.0.0.1'] });
  const pem = join(scratchDirectory(), 'tls.pem');
  writeFileSync(pem, `${cert}\n${key}`);
  const listen = Object.entries(ports).map(([scheme, port]) => `--listen=${scheme}://127.0.0.1:${port}`);
  fleet = await startFleet(context, { gateway: [...listen, `--tls-cert=${pem}`, `--tls-key=${pem}`] });
  bystander = await online(context, fleet, 'bystander');
});

test.afterEach(async () => {
  await isHeard(fleet, bystander);
  for (const line of fleet.gateway.logText().trimEnd().split('\n')) assert.match(line, /^\{.{1,700}\}$/);
});

const complaints = (kind: string, sender: string) =>
  fleet.gateway.logged().filter((line) => line.kind === kind && line.sender === sender);
const reportOf = (cpuCount: number) => wire.NodeStatusMsg.encode({ capacity: { cpuCount } }).finish();

/** Does it, and waits until faults of this kind have been counted so many times more. */
async function counted(kind: string, times: number, action: () => unknown) {
  const count = () => fleet.metric('motelet_bad_input_total', new RegExp(`"${kind}"`));
  const before = await count();
  await action();
  await until(`${times} of ${kind}`, async () => (await count()) >= before + times);
  assert.is(await count(), before + times);
}

async function sendFrameUntilClosed(bytes: Buffer) {
  const socket = new WebSocket(`ws://127.0.0.1:${ports.ws}`, 'mqtt');
  await once(socket, 'open');
  socket.send(bytes);
  await new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));
}

test('what is not MQTT, or comes before the login, closes the connection', async () => {
  const inputs = [
    Buffer.alloc(64),
    packet(0x10, mqttString('HTTP'), Buffer.alloc(8)),
    packet(0x30, mqttString(`${bystander.login.topicNamespace}/msg`)),
  ];
  for (const bytes of inputs)
    await counted('MalformedPacket', 1, () => sendUntilClosed(fleet.ports.mqtt, bytes));
  await counted('MalformedPacket', 1, () => sendFrameUntilClosed(Buffer.alloc(64)));
  assert.is(complaints('MalformedPacket', '127.0.0.1').length, 1);
});

test('plain MQTT on a TLS or WebSocket port is counted, and the log names the mismatch', async () => {
  const login = connectPacket({ username: 'default/lost', password: 'secret' });
  await counted('TlsHandshake', 1, () => sendUntilClosed(ports.mqtts, login));
  await counted('NotWebSocket', 1, () => sendUntilClosed(ports.ws, login));
  assert.match(complaints('TlsHandshake', '127.0.0.1')[0].detail, 'TLS');
  assert.match(complaints('NotWebSocket', '127.0.0.1')[0].detail, 'WebSocket');
  assert.match(await (await fetch(`http://127.0.0.1:${ports.ws}`)).text(), 'MQTT over WebSocket');
});

test('before the login, an oversized packet is refused on its header', async () => {
  const header = packetHeader(0x10, BROKER_LIMITS.connectPacketBytes + 1);
  await counted('PacketTooLarge', 1, () => sendUntilClosed(fleet.ports.mqtt, header));
  await counted('PacketTooLarge', 1, () => sendFrameUntilClosed(header));
  await counted('PacketTooLarge', 1, () => sendFrameUntilClosed(Buffer.alloc(3 * MIB)));
});

for (const scheme of ['mqtt', 'ws'] as const) {
  test(`${scheme}: after the login, a large packet passes and an oversized one is named`, async (context) => {
    const login = await fleet.addDevice(`large-${scheme}`, AT_ONCE);
    const url = scheme === 'ws' ? `ws://127.0.0.1:${ports.ws}` : fleet.url;
    const device = await new WireDevice(context, { ...login, url }).connect();
    await fleet.nodeReady(login.name);
    device.report({ systemInfo: { osImage: 'x'.repeat(MIB - 1000) } });
    await fleet.when('nodes', login.name, (node) => node.status.nodeInfo.osImage === 'x'.repeat(256));
    await counted('PacketTooLarge', 1, () => device.send({ payload: Buffer.alloc(3 * MIB) }));
    await disconnected(device);
    assert.match(await incident(fleet, login.name, 'lastDisconnect', 'PacketTooLarge'), 'limit');
  });
}

test('a malformed packet is named as the cause, also after a refused subscription', async (context) => {
  const device = await online(context, fleet, 'malformed', AT_ONCE);
  await rejection(device.client.subscribeAsync('#'));
  await counted('MalformedPacket', 1, () => device.client.stream.write(Buffer.alloc(2)));
  await incident(fleet, 'malformed', 'lastDisconnect', 'MalformedPacket');
});

test('arbitrary packets, before and after a login, cost only their connection', async () => {
  const login = connectPacket(await fleet.addDevice('noisy'));
  const firstBytes = fc.oneof(
    fc.nat(255),
    fc.constantFrom(0x10, 0x32, 0x34, 0x40, 0x50, 0x62, 0x70, 0x82, 0xa2),
  );
  const bodies = fc.array(fc.oneof(fc.nat(3), fc.nat(255)));
  const packets = fc.sample(fc.tuple(firstBytes, bodies), { seed: 1, numRuns: 200 });
  const goodbye = packet(0xe0);
  for (const [firstByte, body] of packets) {
    const bytes = Buffer.concat([packet(firstByte, Buffer.from(body)), goodbye]);
    await sendUntilClosed(fleet.ports.mqtt, bytes);
    await sendUntilClosed(fleet.ports.mqtt, Buffer.concat([login, bytes]));
  }
  assert.ok(complaints('MalformedPacket', 'default/noisy').length > 0);
});

test('a flood of garbage payloads is counted in full and logged once, and the device stays', async (context) => {
  const device = await online(context, fleet, 'garbage');
  await counted('BadEnvelope', 500, () => {
    for (let sent = 0; sent < 500; sent++)
      device.client.publish(`${device.login.topicNamespace}/msg`, Buffer.alloc(999, 0xff));
  });
  await counted('BadMessage', 1, () =>
    device.send({ kind: Msg.NODE_STATUS, complete: true, payload: Buffer.of(0xff) }),
  );
  await counted('UnexpectedMessage', 2, () => [9999, Msg.DATA].map((kind) => device.send({ kind })));
  await isHeard(fleet, device);
  assert.is(complaints('BadEnvelope', 'default/garbage').length, 1);
});

test('a sliced report is joined whatever the order, duplicates and QoS of its slices', async (context) => {
  const device = await online(context, fleet, 'sliced');
  const slices = [...reportOf(12)].map((byte, seq) => ({
    kind: Msg.NODE_STATUS,
    seq,
    complete: seq === 3,
    payload: Buffer.of(byte),
  }));
  assert.is(slices.length, 4);
  for (const [turn, seq] of [3, 1, 3, 0, 1, 2].entries()) device.send(slices[seq]!, (turn % 3) as 0 | 1 | 2);
  await fleet.when('nodes', 'sliced', (node) => node.status.capacity.cpu === '12');
});

test('slices that never add up are dropped, and the next report counts', async (context) => {
  for (const first of [1, 0]) {
    const device = await online(context, fleet, `gappy-${first}`);
    const send = (seq: number, bytes: number) =>
      device.send({ kind: Msg.NODE_STATUS, seq, payload: Buffer.alloc(bytes) });
    await counted('BadMessage', 1, () => [0, 1, 2, 3, 4].map((index) => send(first + index, 900_000)));
    send(7, 1);
    await isHeard(fleet, device);
  }
});

test("a message for another device's stream does not reach that job", async (context) => {
  const worker = await online(context, fleet, 'worker');
  const stranger = await online(context, fleet, 'stranger');
  await fleet.runPod('addressed', 'worker', 'true');
  const { sid } = await until('the command', () => worker.execs[0]);
  await counted('UnknownStream', 2, () => {
    stranger.send({ kind: Msg.DATA, sid, payload: Buffer.from('misaddressed\n') });
    stranger.fail(sid, { code: 3 }, 1);
  });
  worker.send({ kind: Msg.DATA, sid, complete: true, payload: Buffer.from('its own\n') });
  await fleet.podPhase('addressed', 'Succeeded');
  assert.is((await fleet.kubectl(['logs', 'addressed'])).stdout, 'its own\n');
});

test('a device that stops reading is cut off, and holds up no other', async (context) => {
  const stalled = await online(context, fleet, 'stalled', { ...AT_ONCE, pod: { allocatable: 500 } });
  const reading = await online(context, fleet, 'reading');
  const data = Object.fromEntries(['A', 'B', 'C', 'D'].map((key) => [key, 'x'.repeat(100_000)]));
  await fleet.create('configmaps', 'bulk', { data });
  const containers = [hostContainer('true', { envFrom: [{ configMapRef: { name: 'bulk' } }] })];
  stalled.client.stream.unpipe();
  stalled.client.stream.pause();
  let pods = 0;
  async function addPods(count: number) {
    for (let added = 0; added < count; added++)
      await fleet.runPod(`bulk-${pods++}`, 'stalled', '', { containers });
  }
  await addPods(18);
  await fleet.runPod('meanwhile', 'reading', 'true');
  const { sid } = await until('the command', () => reading.execs[0]);
  reading.send({ kind: Msg.DATA, sid, complete: true });
  await fleet.podPhase('meanwhile', 'Succeeded');
  await counted('NotReading', 1, () =>
    until('the device to be cut off', async () => {
      await addPods(5);
      return !(await fleet.get('edgedevices', 'stalled')).status.connection.connected;
    }),
  );
  await incident(fleet, 'stalled', 'lastDisconnect', 'NotReading');
});

test('a device that stops pinging is given up, with that reason', async (context) => {
  const device = await new WireDevice(context, await fleet.addDevice('mute', AT_ONCE)).connect({
    keepalive: 1,
  });
  await fleet.nodeReady('mute');
  device.client.keepaliveManager.destroy();
  await incident(fleet, 'mute', 'lastDisconnect', 'KeepaliveTimeout');
});

test('logins under ever new, long names cannot fill the log', async () => {
  const names = Array.from({ length: 150 }, (_, index) => `${index}\n\u001b${'\u0001x'.repeat(4000)}`);
  const logins = names.map((username) => connectPacket({ username, password: 'not-for-the-log' }));
  await counted('UnknownDevice', 150, () =>
    Promise.all(logins.map((bytes) => sendUntilClosed(fleet.ports.mqtt, bytes))),
  );
  // Two windows' worth, because one may end meanwhile.
  const lines = fleet.gateway.logged().filter(({ kind }) => kind === 'UnknownDevice').length;
  assert.ok(lines > 0 && lines <= 120, `${lines} lines`);
  assert.not.match(fleet.gateway.logText(), 'not-for-the-log');
});

test.run();
