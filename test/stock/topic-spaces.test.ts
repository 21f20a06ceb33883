import * as assert from 'uvu/assert';
import type { MqttClient } from 'mqtt';
import { generatePassword } from '../../src/identity/passwords.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { startReplica } from '../support/replicas.ts';
import { connectAs } from '../support/stock/fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';
import { incident, isHeard, online, rejection } from '../support/wire-fleet.ts';

const test = suite("a login's topic space and its EdgeDevice");
const GONE_AT_ONCE = { connectivity: { offlineAfter: '0s' } };
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const isStock = ({ status }: any) => status.agent.capabilities.includes('stock');
const disconnected = (client: MqttClient) => until('the client to be disconnected', () => !client.connected);

/** Connects, and retains a message. */
async function stockDevice(context: Context, login: Login) {
  const client = await connectAs(context, login);
  await client.publishAsync('kept', login.url, { qos: 1, retain: true });
  await fleet.when('edgedevices', login.name, isStock);
  return client;
}

async function retainedFor(context: Context, login: Login) {
  const client = await connectAs(context, login);
  const heard: string[] = [];
  client.on('message', (topic) => heard.push(topic));
  await client.subscribeAsync(['kept', 'end']);
  client.publish('end', '');
  await until('the end', () => heard.includes('end'));
  return heard.slice(0, -1);
}

test("a stock client cannot take a native session's place, and a native device takes a stock one's", async (context) => {
  const device = await online(context, fleet, 'agent');
  const curious = await connectAs(context, device.login);
  await rejection(curious.subscribeAsync('#'));
  assert.match(await incident(fleet, 'agent', 'lastRefusal', 'LoginInUse'), 'a login of its own');
  await isHeard(fleet, device);

  const login = await fleet.addDevice('reflashed');
  const before = await stockDevice(context, login);
  await isHeard(fleet, await new WireDevice(context, login).connect());
  await disconnected(before);
});

test('a native device with a typo in its topics gets the hint, and no session', async (context) => {
  const client = await connectAs(context, await fleet.addDevice('typo'));
  await client.subscribeAsync('motelet/default/tpyo/cmd');
  assert.match(await incident(fleet, 'typo', 'lastRefusal', 'WrongTopic'), 'motelet/default/typo/cmd');
  assert.is((await fleet.get('edgedevices', 'typo')).status.phase, 'Pending');
});

test('a new dialect ends the session, and "motelet" or a topic namespace allows no other topics', async (context) => {
  const login = await fleet.addDevice('named', GONE_AT_ONCE);
  const client = await stockDevice(context, login);
  await fleet.patch('edgedevices', 'named', { spec: { connectivity: { mqtt: { dialect: 'motelet' } } } });
  await disconnected(client);
  assert.match(await incident(fleet, 'named', 'lastDisconnect', 'DialectChanged'), '"motelet"');
  const placed = await fleet.addDevice('placed', { connectivity: { mqtt: { topicNamespace: 'plant/1' } } });
  for (const each of [login, placed]) {
    await rejection((await connectAs(context, each)).subscribeAsync('#'));
    await incident(fleet, each.name, 'lastRefusal', 'WrongTopic');
  }
});

test('removing the password disconnects all its clients', async (context) => {
  const login = await fleet.addDevice('revoked', GONE_AT_ONCE);
  const clients = [await stockDevice(context, login), await stockDevice(context, login)];
  await fleet.patch('edgedevices', 'revoked', {
    spec: { auth: { passwordHashes: [generatePassword().hash] } },
  });
  await Promise.all(clients.map(disconnected));
  await incident(fleet, 'revoked', 'lastDisconnect', 'PasswordRemoved');
});

test('retained messages outlast a session, and not the EdgeDevice', async (context) => {
  const login = await fleet.addDevice('deleted', GONE_AT_ONCE);
  await (await stockDevice(context, login)).endAsync();
  await incident(fleet, 'deleted', 'lastDisconnect', 'Goodbye');
  assert.equal(await retainedFor(context, login), ['kept']);
  await fleet.kubectl(['delete', 'edgedevice', 'deleted']);
  assert.equal(await retainedFor(context, await fleet.addDevice('deleted')), []);
});

test('another replica refuses a stock client beside a native session, and a move drops retained messages', async (context) => {
  const { url } = await startReplica(context, fleet);
  const device = await online(context, fleet, 'elsewhere');
  await fleet.when('edgedevices', 'elsewhere', ({ status }) => status.connection.connected);
  const login = await fleet.addDevice('mover');
  const left = await stockDevice(context, login);
  await stockDevice(context, { ...login, url });
  await disconnected(left);
  // That replica has seen the later EdgeDevice, and so this one's status.
  await rejection((await connectAs(context, { ...device.login, url })).subscribeAsync('#'));
  await isHeard(fleet, device);
  assert.equal(await retainedFor(context, login), []);
});

test.run();
