import { once } from 'node:events';
import { connect } from 'node:net';
import * as assert from 'uvu/assert';
import { WebSocket } from 'ws';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { hashChosenPassword } from '../../src/identity/passwords.ts';
import { encodeEnvelope } from '../../src/protocol/envelope.ts';
import { ENROL_USER } from '../../src/protocol/join-token.ts';
import type { Login } from '../support/fleet.ts';
import { clockStopper } from '../support/inspector.ts';
import { run } from '../support/motelet.ts';
import { connectPacket, mqttString, packet, sendUntilClosed } from '../support/mqtt-bytes.ts';
import { requirePrograms } from '../support/programs.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';
import { incident, isHeard, online, rejection } from '../support/wire-fleet.ts';
import { FLOOD_LIMITS } from '../../src/session/flooding.ts';

const test = suite('stated limits');
const ACCEPTED = Buffer.of(0x20, 2, 0, 0);
let fleet: SecureFleet;
let bystander: WireDevice;
let ca: string;
let whileClockStands: Awaited<ReturnType<typeof clockStopper>>;

test.before(async (context) => {
  requirePrograms('mosquitto_sub', 'mosquitto_pub');
  fleet = await startSecureFleet(context);
  whileClockStands = await clockStopper(fleet);
  ca = await fleet.outputOf('ca', 'show');
  bystander = await online(context, fleet, 'bystander');
});

test.afterEach(() => isHeard(fleet, bystander));

const counted = (kind: string) => fleet.metric('motelet_bad_input_total', new RegExp(`"${kind}"`));
const refusal = (key: string, reason: string) => incident(fleet, key, 'lastRefusal', reason);
const lastRefusal = async (key: string) =>
  (await fleet.get('edgedevices', key)).status.connection?.lastRefusal;
const complaint = async (kind: string, sender: string): Promise<string> =>
  (
    await until(`${kind} in the log`, () =>
      fleet.gateway.logged().find((line) => line.kind === kind && line.sender === sender),
    )
  ).detail;

/** Resolves to the sending's result. On a busy machine the gateway reads no faster than a budget refills. */
async function overdraw<T>(kind: string, send: () => Promise<T>) {
  const before = await counted(kind);
  let sending!: Promise<T>;
  await whileClockStands(() => {
    sending = send();
    sending.catch(() => {});
    return until(`${kind} to be counted`, async () => (await counted(kind)) > before);
  });
  return sending;
}

function dialFrom({ defer }: Context, localAddress: string) {
  const socket = connect({ host: '127.0.0.1', port: fleet.ports.mqtt, localAddress }).on('error', () => {});
  defer(() => socket.destroy());
  return socket;
}

const mosquitto = ({ username, password }: Login) => [
  '-h',
  '127.0.0.1',
  '-p',
  String(fleet.ports.mqtt),
  '-u',
  username,
  '-P',
  password,
];
const guess = (username: string, times: number) =>
  Promise.all(
    Array.from({ length: times }, (_, index) =>
      sendUntilClosed(fleet.ports.mqtt, connectPacket({ username, password: `guess-${index}` })),
    ),
  );

async function withChosenPassword(name: string): Promise<Login> {
  const login = await fleet.addDevice(name);
  const password = `chosen for ${name}`;
  const auth = { passwordHashes: [await hashChosenPassword(password)] };
  const { metadata } = await fleet.patch('edgedevices', name, { spec: { auth } });
  await fleet.when('edgedevices', name, ({ status }) => status.observedGeneration === metadata.generation);
  return { ...login, password };
}

test("mosquitto's packet of the largest size is taken, and one byte more is refused by name", async () => {
  const login = await fleet.addDevice('bulky');
  const topic = `${login.topicNamespace}/msg`;
  const largest = BROKER_LIMITS.packetBytes - mqttString(topic).length - 2;
  const publish = (bytes: number) =>
    run('mosquitto_pub', [...mosquitto(login), '-q', '1', '-t', topic, '-s'], { input: Buffer.alloc(bytes) });
  assert.is((await publish(largest)).code, 0);
  assert.is(await counted('PacketTooLarge'), 0);
  assert.is.not((await publish(largest + 1)).code, 0);
  assert.match(await refusal('bulky', 'PacketTooLarge'), `limit of ${BROKER_LIMITS.packetBytes} bytes`);
});

test("mosquitto's CONNECT may be nearly as large as its limit, and a larger one is refused by name", async () => {
  const login = await fleet.addDevice('wordy');
  const withWill = (bytes: number) =>
    run('mosquitto_pub', [
      ...mosquitto(login),
      '--will-topic',
      'w',
      '--will-payload',
      'x'.repeat(bytes),
      '-t',
      `${login.topicNamespace}/msg`,
      '-n',
    ]);
  const before = await counted('PacketTooLarge');
  assert.is((await withWill(BROKER_LIMITS.connectPacketBytes - 200)).code, 0);
  assert.is.not((await withWill(BROKER_LIMITS.connectPacketBytes)).code, 0);
  assert.is(await counted('PacketTooLarge'), before + 1);
});

test('a WebSocket message is cut off unfinished at the limit of bytes before the login, and one under it is served', async (context) => {
  const login = await fleet.addDevice('eager');
  async function open(localAddress: string) {
    const socket = new WebSocket(fleet.urls.wss, 'mqtt', { ca, localAddress }).on('error', () => {});
    context.defer(() => socket.terminate());
    await once(socket, 'open');
    return socket;
  }
  const opening = (bytes: number) =>
    Buffer.concat([
      connectPacket(login),
      packet(0x30, mqttString(`${login.topicNamespace}/msg`), Buffer.alloc(bytes)),
    ]);
  const modest = await open('127.0.0.1');
  modest.send(opening(BROKER_LIMITS.unauthenticatedBytes - 500));
  assert.equal((await once(modest, 'message'))[0], ACCEPTED);
  // The log names a kind of fault once for each address.
  const greedy = await open('127.0.0.2');
  greedy.send(opening(BROKER_LIMITS.unauthenticatedBytes), { fin: false });
  await new Promise((resolve) => greedy.once('close', resolve));
  assert.match(
    await complaint('PacketTooLarge', '127.0.0.2'),
    `${BROKER_LIMITS.unauthenticatedBytes} bytes came before the login`,
  );
});

test('one who only enrols is served up to the limit of bytes before the login, and cut off at the next', async (context) => {
  const socket = dialFrom(context, '127.0.0.3');
  const opening = connectPacket({ username: ENROL_USER, password: 'x' });
  const unsubscribe = (bytes: number) => packet(0xa2, Buffer.of(0, 1), mqttString('x'.repeat(bytes)));
  const room = BROKER_LIMITS.unauthenticatedBytes - opening.length;
  const overhead = unsubscribe(room).length - room;
  socket.write(opening);
  assert.equal((await once(socket, 'data'))[0], ACCEPTED);
  socket.write(unsubscribe(room - overhead));
  assert.equal((await once(socket, 'data'))[0], packet(0xb0, Buffer.of(0, 1)));
  socket.write(Buffer.of(0xc0));
  await new Promise((resolve) => socket.once('close', resolve));
  assert.match(
    await complaint('PacketTooLarge', '127.0.0.3'),
    `${BROKER_LIMITS.unauthenticatedBytes} bytes came before the login`,
  );
});

// Nothing is read while a login is decided, so whether these bytes reach their limit depends on when they arrive.
test('a refused login with more than the limit of bytes behind it is named, and its connection closed', async (context) => {
  const socket = dialFrom(context, '127.0.0.4');
  socket.write(
    Buffer.concat([
      connectPacket({ username: 'nobody', password: 'x' }),
      packet(0x30, mqttString('t'), Buffer.alloc(4 * BROKER_LIMITS.unauthenticatedBytes)),
    ]),
  );
  await new Promise((resolve) => socket.resume().once('close', resolve));
  assert.match(await complaint('UnknownDevice', '127.0.0.4'), 'no EdgeDevice');
});

test('failed logins past their limit are named, and a generated password still gets in from that address', async (context) => {
  const login = await fleet.addDevice('generated');
  await guess(login.username, 20);
  assert.is(await counted('TooManyFailedLogins'), 0);
  await guess(login.username, 60);
  assert.match(await complaint('TooManyFailedLogins', login.username), 'over 20 logins have failed');
  await Promise.all([guess(login.username, 60), new WireDevice(context, login).connect()]);
  await fleet.nodeReady('generated');
});

test('failed logins under its name do not keep out a device with a certificate', async (context) => {
  const agent = await fleet.join(context, 'certified');
  await agent.stop();
  await guess('default/certified', 60);
  await complaint('TooManyFailedLogins', 'default/certified');
  const { key, certificate: cert } = agent.identity();
  const login = { url: fleet.urls.mqtts, topicNamespace: 'motelet/default/certified' } as Login;
  const [device] = await Promise.all([
    new WireDevice(context, login).connect({ ca, key, cert }),
    guess('default/certified', 60),
  ]);
  await isHeard(fleet, device, 'certified');
});

test('guesses at a chosen password keep out neither that device nor another with one', async (context) => {
  const besieged = await withChosenPassword('besieged');
  const other = await withChosenPassword('neighbour');
  const guesses = guess(besieged.username, 45);
  await Promise.all([besieged, other].map((login) => new WireDevice(context, login).connect()));
  await guesses;
  await guess(besieged.username, 45);
  await complaint('TooManyFailedLogins', besieged.username);
  await Promise.all([new WireDevice(context, besieged).connect(), guess(besieged.username, 45)]);
  await Promise.all(['besieged', 'neighbour'].map(fleet.nodeReady));
});

test('packets past their rate are slowed and named, and none is lost', async (context) => {
  const device = await online(context, fleet, 'chatty');
  const stray = Buffer.from(encodeEnvelope({ kind: Msg.DATA, sid: 7 }));
  const one = packet(0x30, mqttString(`${device.login.topicNamespace}/msg`), stray);
  const { burst, perSecond } = BROKER_LIMITS.packetRate;
  const before = await counted('UnknownStream');
  async function send(count: number) {
    device.client.stream.write(Buffer.concat(Array(count).fill(one)));
    await isHeard(fleet, device);
  }
  await send(burst - 1000);
  assert.is(await counted('PacketRate'), 0);
  await overdraw('PacketRate', () => send(2 * burst));
  assert.match(await refusal('chatty', 'PacketRate'), `limit of ${perSecond} small packets a second`);
  assert.is(await counted('UnknownStream'), before + 3 * burst - 1000);
});

test('unasked messages just under their limit are all served', async (context) => {
  const device = await online(context, fleet, 'talkative');
  for (let sent = 1; sent < FLOOD_LIMITS.unaskedRate.burst; sent++)
    device.report({ capacity: { cpuCount: sent } });
  const { status } = await isHeard(fleet, device);
  assert.ok(device.client.connected && status.capacity.cpu === '1999');
  assert.not(await lastRefusal('talkative'));
});

test('mosquitto is slowed by name when it publishes too fast, and the log says that it has not subscribed', async () => {
  const login = await fleet.addDevice('hasty');
  const count = 2 * BROKER_LIMITS.packetRate.burst;
  const before = await counted('NotSubscribed');
  const flags = ['-t', `${login.topicNamespace}/msg`, '-l'];
  const publish = () => run('mosquitto_pub', [...mosquitto(login), ...flags], { input: 'x\n'.repeat(count) });
  assert.is((await overdraw('PacketRate', publish)).code, 0);
  assert.match(await refusal('hasty', 'PacketRate'), 'packets a second');
  assert.match(
    await complaint('NotSubscribed', login.username),
    `only ${BROKER_LIMITS.earlyMessages} messages`,
  );
  const beyond = count - BROKER_LIMITS.earlyMessages;
  await until('all of them to be read', async () => (await counted('NotSubscribed')) === before + beyond);
});

for (const [name, kind] of [
  ['stray', Msg.DATA],
  ['padded', Msg.CREDIT],
] as const) {
  test(`${name} bytes that nobody listens to are served up to their limit, then slowed and named`, async (context) => {
    const device = await online(context, fleet, name);
    async function send(bytes: number) {
      for (let sent = 0; sent < bytes; sent += 2 ** 19)
        device.send({ kind, sid: 7, payload: Buffer.alloc(2 ** 19) });
      await isHeard(fleet, device);
    }
    await send(BROKER_LIMITS.strayRate.burst - 2 ** 20);
    assert.not(await lastRefusal(name));
    await overdraw('StrayRate', () => send(BROKER_LIMITS.strayRate.burst + 2 ** 20));
    assert.match(
      await refusal(name, 'StrayRate'),
      `limit of ${BROKER_LIMITS.strayRate.perSecond} bytes a second`,
    );
  });
}

test('a device that floods its link is cut off by name and kept out for a while, and others are not', async (context) => {
  const device = await online(context, fleet, 'babbling');
  const { login } = device;
  const closed = new Promise<void>((resolve) => device.client.once('close', resolve));
  for (let sent = 0; sent < 5 * FLOOD_LIMITS.unaskedRate.burst; sent++)
    device.send({ kind: Msg.USAGE, complete: true }, 0);
  await closed;
  const subscribe = () =>
    run('mosquitto_sub', [...mosquitto(login), '-t', `${login.topicNamespace}/cmd`, '-C', '1', '-W', '20']);
  assert.match((await subscribe()).stderr, 'not authorised');
  assert.is((await rejection(new WireDevice(context, login).connect())).code, 5);
  assert.match(
    await refusal('babbling', 'MessageRate'),
    `limit of ${FLOOD_LIMITS.unaskedRate.perSecond} unasked messages a second`,
  );
  await online(context, fleet, 'newcomer');
  await until('it to be let in again', async () => (await subscribe()).code === 0, { timeoutMs: 40_000 });
});

test("a device's Events past their limit are dropped and named, and another device's are still recorded", async (context) => {
  const device = await online(context, fleet, 'eventful');
  const cause = (sender: WireDevice, keys: string[]) => {
    for (const targetKey of keys) sender.report({ extInfo: [{ targetKey, value: 'x' }] });
    return isHeard(fleet, sender);
  };
  await cause(device, Array(295).fill('early key'));
  assert.match((await fleet.event('eventful', 'ExtInfoRejected')).message, 'early key');
  assert.not(await lastRefusal('eventful'));
  await cause(device, [...Array(30).fill('early key'), 'late key']);
  assert.match(await refusal('eventful', 'TooManyEvents'), 'limit of 300');
  await cause(bystander, ['other key']);
  await fleet.event('bystander', 'ExtInfoRejected');
  assert.not.match((await fleet.kubectl(['get', 'events'])).stdout, 'late key');
});

test.run();
