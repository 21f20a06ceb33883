import * as assert from 'uvu/assert';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { PasswordChecks } from '../../src/identity/password-checks.ts';
import { hashChosenPassword } from '../../src/identity/passwords.ts';
import { lower, PASSWORD, startLocalBroker } from '../support/local-broker.ts';
import { connectPacket, mqttString, packet } from '../support/mqtt-bytes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('broker limits');
const PING = Buffer.of(0xc0, 0);
const PONG = Buffer.of(0xd0, 0);

test('a socket that is silent, stops halfway or never subscribes runs out of time, and one that got in stays', async (context) => {
  const broker = await startLocalBroker(context);
  lower(context, { loginMs: 1500 });
  const prompt = await (await broker.dial()).logIn('a/prompt');
  const silent = await broker.dial();
  const halfway = await broker.dial();
  const unsubscribed = await broker.dial();
  const login = connectPacket({ username: 'a/slow', password: PASSWORD });
  halfway.socket.write(login.subarray(0, -1));
  unsubscribed.socket.write(login);
  await Promise.all([silent.closed, halfway.closed, unsubscribed.closed]);
  assert.equal(
    broker.reported.map(({ kind, sender }) => `${kind} ${sender}`),
    ['LoginTimeout 127.0.0.1', 'LoginTimeout 127.0.0.1', 'LoginTimeout a/slow'],
  );
  assert.match(broker.reported[0]!.detail, /log in and subscribe within \d+ s/);
  assert.ok(await prompt.isServed('a/prompt'));
});

test('one unauthenticated socket too many sends the oldest away, and a device from the same address gets in', async (context) => {
  lower(context, { unauthenticatedSockets: 5 });
  const broker = await startLocalBroker(context);
  const settled = await (await broker.dial()).logIn('a/settled');
  const idle = [];
  for (let count = 0; count < 5; count++) idle.push(await broker.dial());
  assert.ok(await settled.isServed('a/settled'));
  assert.equal(broker.reported, []);

  const late = await (await broker.dial()).logIn('a/late');
  await idle.shift()!.closed;
  assert.ok(await late.isServed('a/late'));
  for (const [index, each] of idle.entries())
    assert.ok(await (await each.logIn(`a/idle-${index}`)).isServed(`a/idle-${index}`));
  assert.ok(await settled.isServed('a/settled'));
  assert.equal(
    broker.reported.map(({ kind }) => kind),
    ['TooManyUnauthenticated'],
  );
  assert.match(broker.reported[0]!.detail, /more than \d+ sockets/);
});

test('one connection too many that a device leaves unsubscribed sends its oldest away, and no other', async (context) => {
  const broker = await startLocalBroker(context);
  const other = await broker.dial();
  const settled = await (await broker.dial()).logIn('a/many');
  await other.ask(connectPacket({ username: 'a/other', password: PASSWORD }));
  const clients = [];
  for (let count = 0; count <= BROKER_LIMITS.unsubscribedConnections; count++) {
    assert.equal(broker.reported, []);
    clients.push(await broker.dial());
    await clients[count]!.ask(connectPacket({ username: 'a/many', password: PASSWORD }));
  }
  await clients.shift()!.closed;
  for (const client of [...clients, other, settled]) assert.equal(await client.ask(PING), PONG);
  assert.equal(
    broker.reported.map(({ kind, sender }) => `${kind} ${sender}`),
    ['TooManyConnections a/many'],
  );
});

test('a device does not get a new burst of packets by reconnecting, and another has its own', async (context) => {
  lower(context, { packetRate: { burst: 3, perSecond: 0.001 } });
  const broker = await startLocalBroker(context);
  const first = await (await broker.dial()).logIn('a/hasty');
  await first.ask(PING);
  first.socket.end();
  await first.closed;
  const second = await (await broker.dial()).logIn('a/hasty');
  await (await (await broker.dial()).logIn('a/other')).ask(PING);
  assert.equal(broker.reported, []);
  await second.ask(PING);
  assert.equal(
    broker.reported.map(({ kind, sender }) => `${kind} ${sender}`),
    ['PacketRate a/hasty'],
  );
});

test('packets of mixed sizes that come in one write all arrive, in order', async (context) => {
  const broker = await startLocalBroker(context);
  const { socket } = await (await broker.dial()).logIn('a/b');
  const payloads = Array.from({ length: 3000 }, (_, index) =>
    Buffer.alloc([1, 999, 1, 5000][index % 4]!, index),
  );
  const expected = Buffer.concat(payloads.map((each) => packet(0x30, mqttString('a/b/cmd'), each)));
  const echoes: Buffer[] = [];
  socket.on('data', (chunk) => echoes.push(chunk));
  socket.write(Buffer.concat(payloads.map((each) => packet(0x30, mqttString('a/b/msg'), each))));
  await until('every echo', () => Buffer.concat(echoes).equals(expected), { timeoutMs: 10_000 });
});

test("another device's chosen password waits for one of many guesses, not for all", async () => {
  const hashes = [await hashChosenPassword(PASSWORD)];
  const checks = new PasswordChecks();
  let answered = 0;
  const check = (device: string, password: string) =>
    checks.matching(device, Buffer.from(password), hashes, () => true);
  const guesses = Array.from({ length: 8 }, (_, index) =>
    check('besieged', `${index}`).then(() => answered++),
  );
  assert.is(await check('other', PASSWORD), hashes[0]);
  assert.is(answered, 1);
  await Promise.all(guesses);
});

test.run();
