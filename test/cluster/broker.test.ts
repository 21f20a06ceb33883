import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import mqtt, { type IClientOptions } from 'mqtt';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { generatePassword } from '../../src/identity/passwords.ts';
import { encodeEnvelope, wire } from '../../src/protocol/envelope.ts';
import { selfSignedCertificate } from '../../src/pki/certificates.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { motelet } from '../support/motelet.ts';
import { condition, isReady } from '../support/objects.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';
import { disconnected, incident, isHeard, online, rejection } from '../support/wire-fleet.ts';

const test = suite('broker');
const NOT_AUTHORIZED = 5;
const SUBSCRIPTION_REFUSED = 128;
const identity = await selfSignedCertificate({ commonName: 'gateway', hosts: ['127.0.0.1'] });
const certFile = join(scratchDirectory(), 'tls.crt');
const urls: Record<string, string> = {};
let fleet: Fleet;

test.before(async (context) => {
  writeFileSync(certFile, identity.cert);
  writeFileSync(`${certFile}.key`, identity.key);
  for (const scheme of ['mqtts', 'ws', 'wss']) urls[scheme] = `${scheme}://127.0.0.1:${await freePort()}`;
  const listen = Object.values(urls).map((url) => `--listen=${url}`);
  fleet = await startFleet(context, {
    gateway: [...listen, `--tls-cert=${certFile}`, `--tls-key=${certFile}.key`],
  });
  urls.mqtt = fleet.url;
});

const ownTopics = (topicNamespace: string) => ({ connectivity: { mqtt: { topicNamespace } } });
const refusal = (key: string, reason: string) => incident(fleet, key, 'lastRefusal', reason);
const deviceAdd = (args: string[], input?: string) =>
  motelet(['device', 'add', ...args], { env: { KUBECONFIG: fleet.plane.kubeconfig }, input });

async function refusalCode(context: Context, login: Login, options?: IClientOptions) {
  return (await rejection(new WireDevice(context, login).connect(options))).code;
}

for (const scheme of ['mqtt', 'mqtts', 'ws', 'wss']) {
  test(`${scheme}: a registered device gets in, and a wrong password does not`, async (context) => {
    const login = { ...(await fleet.addDevice(scheme)), url: urls[scheme]! };
    const ca = identity.cert;
    assert.is(await refusalCode(context, login, { ca, password: 'wrong' }), NOT_AUTHORIZED);
    await new WireDevice(context, login).connect({ ca });
    await fleet.nodeReady(scheme);
    assert.match(await refusal(scheme, 'WrongPassword'), 'passwordHashes');
  });
}

for (const scheme of ['mqtts', 'wss']) {
  test(`${scheme}: our agent connects only if it trusts the certificate, and runs a job`, async (context) => {
    const login = { ...(await fleet.addDevice(`agent-${scheme}`)), url: urls[scheme]! };
    const agent = fleet.startAgent(context, login);
    await until('a complaint', () => agent.logged().some(({ problem }) => /certificate/.test(problem)));
    await agent.stop();
    agent.start([`--ca-file=${certFile}`]);
    await fleet.runPod(`on-${scheme}`, login.name, 'echo over TLS');
    await fleet.podPhase(`on-${scheme}`, 'Succeeded');
    assert.is((await fleet.kubectl(['logs', `on-${scheme}`])).stdout, 'over TLS\n');
  });
}

test('unknown, anonymous and disabled logins, and those with no password, get the same answer', async (context) => {
  const login = await fleet.addDevice('known');
  const disabled = await fleet.addDevice('off', { disabled: true });
  const codes = await Promise.all([
    refusalCode(context, login, { username: 'default/nobody' }),
    refusalCode(context, login, { username: 'known' }),
    refusalCode(context, login, { username: undefined, password: undefined }),
    refusalCode(context, login, { password: undefined }),
    refusalCode(context, disabled),
  ]);
  assert.equal(codes, Array(5).fill(NOT_AUTHORIZED));
  assert.is(await fleet.metric('motelet_bad_input_total', /UnknownDevice/), 3);
  await Promise.all([refusal('known', 'WrongPassword'), refusal('off', 'Disabled')]);
  assert.is((await fleet.get('edgedevices', 'known')).status.phase, 'Pending');
});

test('MQTT 5 is refused, and named as the cause', async (context) => {
  await refusalCode(context, await fleet.addDevice('five'), { protocolVersion: 5 });
  assert.match(await refusal('five', 'UnsupportedProtocol'), /MQTT 5.*3\.1\.1/);
});

test("another device's topics, wildcards and $SYS cannot be subscribed to", async (context) => {
  const other = await online(context, fleet, 'heard');
  const device = await online(context, fleet, 'listener');
  const theirs = other.login.topicNamespace;
  const own = device.login.topicNamespace;
  const topics = [
    `${theirs}/cmd`,
    `${theirs}/msg`,
    `${own}/#`,
    `${own}/msg`,
    'motelet/+/+/cmd',
    '#',
    '$SYS/#',
  ];
  const received: string[] = [];
  device.client.on('message', (topic) => received.push(topic));
  for (const topic of topics) {
    const { packet } = await rejection(device.client.subscribeAsync(topic));
    assert.equal(packet.granted, [SUBSCRIPTION_REFUSED], topic);
  }
  other.drop();
  await isHeard(fleet, await other.connect());
  await isHeard(fleet, device);
  assert.equal(received, []);
  assert.match(await refusal('listener', 'WrongTopic'), `its topics are ${own}/cmd`);
});

test("publishing to another device's topics, a wildcard or $SYS ends only the sender's connection", async (context) => {
  const other = await online(context, fleet, 'target');
  const device = await online(context, fleet, 'sender');
  const theirs = other.login.topicNamespace;
  const own = device.login.topicNamespace;
  const payload = wire.NodeStatusMsg.encode({ capacity: { cpuCount: 99 } }).finish();
  const report = Buffer.from(encodeEnvelope({ kind: Msg.NODE_STATUS, complete: true, payload }));
  const commands = other.commands.length;
  for (const topic of [
    `${theirs}/msg`,
    `${theirs}/cmd`,
    `${own}/cmd`,
    `${own}/msg/x`,
    'motelet/+/+/msg',
    '$SYS/a/new/clients',
  ]) {
    device.client.publish(topic, report);
    await disconnected(device);
    await device.connect();
  }
  assert.is((await isHeard(fleet, other)).status.capacity.cpu, '4');
  assert.is(other.commands.length, commands);
  assert.match(await refusal('sender', 'WrongTopic'), 'may not publish');
});

test('a client id cannot evict another device', async (context) => {
  const first = await new WireDevice(context, await fleet.addDevice('id-1')).connect({ clientId: 'same' });
  const second = await new WireDevice(context, await fleet.addDevice('id-2')).connect({ clientId: 'same' });
  const third = await new WireDevice(context, await fleet.addDevice('id-3')).connect({
    clientId: 'default/id-1',
  });
  await Promise.all([first, second, third].map((device) => isHeard(fleet, device)));
  assert.ok(first.client.connected && second.client.connected);
});

test('the newest connection wins, and a failed login evicts nobody', async (context) => {
  const older = await online(context, fleet, 'twice');
  const { clientId } = older.client.options;
  assert.is(await refusalCode(context, older.login, { clientId, password: 'wrong' }), NOT_AUTHORIZED);
  await isHeard(fleet, older);
  const newer = await new WireDevice(context, older.login).connect();
  await disconnected(older);
  assert.ok(isReady(await isHeard(fleet, newer)));
  assert.is((await fleet.get('edgedevices', 'twice')).status.connection.lastDisconnect, undefined);
});

test('no session, command or retained message is kept for a device that returns', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('sleeper'));
  const persistent = { clean: false, clientId: 'sleeper' };
  await device.connect(persistent);
  await fleet.runPod('once', 'sleeper', 'true');
  await until('the command', () => device.execs.length === 1);
  device.send({ kind: Msg.DATA, sid: device.execs[0]!.sid, complete: true });
  await fleet.podPhase('once', 'Succeeded');
  const payload = wire.NodeStatusMsg.encode({ capacity: { cpuCount: 99 } }).finish();
  const report = Buffer.from(encodeEnvelope({ kind: Msg.NODE_STATUS, complete: true, payload }));
  await device.client.publishAsync(`${device.login.topicNamespace}/status`, report, { qos: 1, retain: true });
  await fleet.when('nodes', 'sleeper', (node) => node.status.capacity.cpu === '99');
  device.drop();
  device.commands.length = 0;
  await device.connect(persistent);
  assert.is((device.client as any).connackPacket.sessionPresent, false);
  await fleet.when('nodes', 'sleeper', (node) => node.status.capacity.cpu === '4');
  assert.is((await isHeard(fleet, device)).status.capacity.cpu, '4');
  assert.equal(
    device.commands.map(({ kind }) => kind),
    [Cmd.NODE_INFO_GET],
  );
});

test('a will is ignored: it is no goodbye, and reaches no other device', async (context) => {
  const other = await online(context, fleet, 'heir');
  const device = new WireDevice(
    context,
    await fleet.addDevice('testator', { connectivity: { offlineAfter: '0s' } }),
  );
  const offline = wire.StateMsg.encode({ kind: wire.StateMsg.Kind.OFFLINE }).finish();
  const payload = Buffer.from(encodeEnvelope({ kind: Msg.STATE, complete: true, payload: offline }));
  const commands = other.commands.length;
  for (const topic of [`${other.login.topicNamespace}/cmd`, `${device.login.topicNamespace}/status`]) {
    await device.connect({ will: { topic, payload, qos: 1, retain: true } });
    await fleet.when('edgedevices', 'testator', ({ status }) => status.phase === 'Running');
    device.drop();
    await fleet.when('edgedevices', 'testator', ({ status }) => status.phase === 'Unknown');
  }
  await isHeard(fleet, other);
  assert.is(other.commands.length, commands);
});

test('a topic namespace goes to one device, and passes on when that one is deleted', async (context) => {
  const holder = await online(context, fleet, 'z-holder', ownTopics('plant/line-1'));
  await fleet.when('edgedevices', 'z-holder', ({ status }) => status.topicNamespace === 'plant/line-1');
  const rival = await fleet.addDevice('a-rival', ownTopics('plant/line-1'));
  assert.is(await refusalCode(context, rival), NOT_AUTHORIZED);
  await fleet.when(
    'edgedevices',
    'a-rival',
    (device) => condition(device, 'Accepted').reason === 'TopicsTaken',
  );
  await isHeard(fleet, holder);
  await fleet.remove('edgedevices', 'z-holder');
  await disconnected(holder);
  await fleet.when('edgedevices', 'a-rival', ({ status }) => status.topicNamespace === 'plant/line-1');
  await isHeard(fleet, await new WireDevice(context, rival).connect());
});

test('topics under motelet/ are reserved, even before their device exists', async (context) => {
  const squatter = await fleet.addDevice('squatter', ownTopics('motelet/default/later'));
  assert.is(await refusalCode(context, squatter), NOT_AUTHORIZED);
  assert.match(await refusal('squatter', 'TopicsReserved'), 'outside motelet/');
  await online(context, fleet, 'later');
});

test('a device whose topic namespace changes is told so, and returns on the new one', async (context) => {
  const device = await online(context, fleet, 'mover');
  await fleet.patch('edgedevices', 'mover', { spec: ownTopics('moved') });
  await disconnected(device);
  assert.match(wire.RejectCmd.decode(device.commands.at(-1)!.payload).message, '"moved"');
  await rejection(device.connect());
  await isHeard(fleet, await new WireDevice(context, { ...device.login, topicNamespace: 'moved' }).connect());
});

test('a password can be rotated: adding one cuts nobody off, and removing one does', async (context) => {
  const device = await online(context, fleet, 'rotated');
  const { password, hash } = generatePassword();
  const setHashes = (passwordHashes: string[]) =>
    fleet.patch('edgedevices', 'rotated', { spec: { auth: { passwordHashes } } });
  await setHashes([hash, ...(await fleet.get('edgedevices', 'rotated')).spec.auth.passwordHashes]);
  await fleet.when('edgedevices', 'rotated', ({ status }) => status.observedGeneration === 2);
  await isHeard(fleet, device);
  await setHashes([hash]);
  await disconnected(device);
  assert.is(await refusalCode(context, device.login), NOT_AUTHORIZED);
  await isHeard(fleet, await device.connect({ password }));
});

test('disabling cuts a device off without waiting for offlineAfter, and enabling lets it back', async (context) => {
  const device = await online(context, fleet, 'switched', { connectivity: { offlineAfter: '1h' } });
  await fleet.patch('edgedevices', 'switched', { spec: { disabled: true } });
  await disconnected(device);
  await fleet.when('nodes', 'switched', (node) => !isReady(node));
  await incident(fleet, 'switched', 'lastDisconnect', 'Disabled');
  assert.is((await fleet.get('edgedevices', 'switched')).status.phase, 'Disabled');
  await fleet.patch('edgedevices', 'switched', { spec: { disabled: false } });
  await device.connect();
  await fleet.nodeReady('switched');
});

test('a device that is disabled between its login and its subscription gets no command', async (context) => {
  const { username, password, topicNamespace } = await fleet.addDevice('lingering');
  const client = await mqtt.connectAsync(fleet.url, { username, password, reconnectPeriod: 0 });
  context.defer(() => client.end(true));
  const received: string[] = [];
  client.on('error', () => {}).on('message', (topic) => received.push(topic));
  await fleet.patch('edgedevices', 'lingering', { spec: { disabled: true } });
  await fleet.when('edgedevices', 'lingering', ({ status }) => status.phase === 'Disabled');
  client.subscribe(`${topicNamespace}/cmd`, () => {});
  await until('the end of the connection', () => !client.connected);
  assert.equal(received, []);
});

test('device add prints a login that works, and stores only its hash', async (context) => {
  const { stdout, code } = await deviceAdd(['added', '--label=site=north', '--node-name=added-node']);
  assert.is(code, 0);
  assert.match(stdout, 'motelet-agent.mjs --url URL --ca-file CA --device default/added');
  const [, username, password, topicNamespace] =
    /username +(\S+)\s+password +(\S+)\s+topic namespace +(\S+)/.exec(stdout)!;
  await new WireDevice(context, { url: fleet.url, username, password, topicNamespace } as Login).connect();
  assert.is((await fleet.nodeReady('added-node')).metadata.labels.site, 'north');
  assert.not.match(JSON.stringify(await fleet.get('edgedevices', 'added')), password!);
});

test('device add -o json prints the login alone, for the namespace and topics asked for', async (context) => {
  await fleet.createNamespace('edge');
  const login = JSON.parse(
    (await deviceAdd(['as-json', '-n', 'edge', '-o', 'json', '--topic-namespace=a/b'])).stdout,
  );
  assert.equal(login, { username: 'edge/as-json', password: login.password, topicNamespace: 'a/b' });
  await new WireDevice(context, { ...login, url: fleet.url }).connect();
  await fleet.nodeReady('as-json');
});

test('device add stores a chosen password as scrypt, and does not print it', async (context) => {
  const { stdout } = await deviceAdd(['chosen', '--password-file=-', '-o', 'json'], 'córrect horse\r\n');
  assert.not.match(stdout, 'horse');
  assert.match((await fleet.get('edgedevices', 'chosen')).spec.auth.passwordHashes[0], /^scrypt:/);
  await new WireDevice(context, {
    ...JSON.parse(stdout),
    url: fleet.url,
    password: 'córrect horse',
  }).connect();
  await fleet.nodeReady('chosen');
});

test('device add refuses an existing name, a missing namespace and reserved topics in one line', async () => {
  await fleet.addDevice('existing');
  const { spec } = await fleet.get('edgedevices', 'existing');
  const cases = [
    [['existing'], /exists already; choose another name/],
    [['new', '-n', 'nowhere'], /kubectl create namespace/],
    [['new', '--topic-namespace=motelet/default/other'], /reserved; choose another/],
  ] as const;
  for (const [args, advice] of cases) {
    const { code, stdout, stderr } = await deviceAdd([...args]);
    assert.equal([code, stdout], [1, '']);
    assert.match(stderr, /^motelet: .*\n$/);
    assert.match(stderr, advice);
  }
  assert.equal((await fleet.get('edgedevices', 'existing')).spec, spec);
});

test.run();
