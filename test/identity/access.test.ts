import { spawn } from 'node:child_process';
import { createPublicKey } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { newCa } from '../../src/identity/ca-secret.ts';
import { CertificateAuthority } from '../../src/identity/ca.ts';
import { run } from '../support/motelet.ts';
import { condition, isReady } from '../support/objects.ts';
import { requirePrograms } from '../support/programs.ts';
import { startSecureFleet, type JoinedAgent, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('who gets in');
let fleet: SecureFleet;
let caFile: string;

test.before(async (context) => {
  requirePrograms('mosquitto_sub', 'mosquitto_pub');
  fleet = await startSecureFleet(context);
  caFile = join(fleet.directory, 'ca.crt');
  writeFileSync(caFile, await fleet.outputOf('ca', 'show'));
});

const address = (url = fleet.urls.mqtts) => ['-h', 'localhost', '-p', new URL(url).port, '--cafile', caFile];
const withCertificate = (agent: JoinedAgent) => ['--cert', agent.files().cert, '--key', agent.files().key];
/** Subscribes, and prints the first command that comes. */
const subscribe = (device: string, login: string[], url?: string) =>
  run('mosquitto_sub', [
    ...address(url),
    ...login,
    '-t',
    `motelet/${device}/cmd`,
    '-C',
    '1',
    '-F',
    '%t',
    '-W',
    '20',
  ]);

async function assertRefused(...args: Parameters<typeof subscribe>) {
  const { stdout, stderr } = await subscribe(...args);
  assert.equal([stdout, /not authorised/.test(stderr)], ['', true], stderr);
}

async function enrolled(context: Context, name: string, token?: string) {
  const agent = await fleet.join(context, name, token);
  await agent.stop();
  return agent;
}

test("mosquitto's client logs in with a certificate alone, or with a password, and trusts the gateway's own CA", async (context) => {
  const agent = await enrolled(context, 'certified');
  const login = await fleet.addDevice('worded');
  assert.is(
    (await subscribe('default/certified', withCertificate(agent))).stdout,
    'motelet/default/certified/cmd\n',
  );
  assert.is(
    (await subscribe('default/worded', ['-u', login.username, '-P', login.password])).stdout,
    'motelet/default/worded/cmd\n',
  );
  await assertRefused('default/worded', ['-u', login.username, '-P', 'wrong']);
  await assertRefused('default/worded', [...withCertificate(agent), '-u', login.username]);
  await assertRefused('default/certified', ['-u', 'default/certified']);
});

test('a certificate from another CA is worth nothing, though it has the right name and key', async (context) => {
  const agent = await enrolled(context, 'imitated');
  const other = await CertificateAuthority.load({ ...(await newCa()), links: [], retired: [] });
  const flags = withCertificate(agent);
  writeFileSync(
    flags[1]!,
    await other.deviceCertificate('default/imitated', createPublicKey(agent.identity().key), 3_600_000),
  );
  await assertRefused('default/imitated', flags);
});

test("a device can neither read nor write another tenant's topics", async (context) => {
  await fleet.createNamespace('other');
  const victim = await fleet.join(context, 'victim', await fleet.createToken('-n', 'other'));
  const agent = await enrolled(context, 'nosy');
  const flags = [...address(), ...withCertificate(agent)];
  const publish = (topic: string, ...more: string[]) =>
    run('mosquitto_pub', [...flags, '-i', 'other/victim', '-q', '1', '-t', topic, '-m', 'x', ...more]);
  const theirs = ['motelet/other/victim/cmd', 'motelet/other/victim/msg'];
  const filters = [...theirs, '#', 'motelet/+/+/cmd', '$SYS/#', 'motelet/enrol/cmd'];
  await until("its agent's session to have ended", async () => (await publish('start', '-r')).code === 0);
  const listener = spawn('mosquitto_sub', [...flags, ...filters.flatMap((each) => ['-t', each]), '-F', '%t']);
  context.defer(() => listener.kill());
  let heard = '';
  listener.stdout.on('data', (chunk) => (heard += chunk));
  await until('its subscription', () => heard);
  for (const topic of theirs) await publish(topic);
  assert.is((await fleet.kubectl(['exec', '-n', 'other', 'victim', '--', 'true'])).code, 0);
  await publish('end');
  await until('its own message', () => heard.endsWith('end\n'));
  assert.is(heard, 'start\nend\n');
  assert.not.match(victim.logText(), /not connected|bad command/);
});

test('revoking, disabling and deleting each cut a device off on any replica, and keep it out of all', async (context) => {
  const ways = {
    revoked: (name: string) => fleet.outputOf('device', 'revoke', name),
    disabled: (name: string) => fleet.patch('edgedevices', name, { spec: { disabled: true } }),
    held: (name: string) =>
      fleet
        .patch('edgedevices', name, { metadata: { finalizers: ['example.com/keep'] } })
        .then(() => fleet.remove('edgedevices', name)),
    deleted: (name: string) => fleet.remove('edgedevices', name),
  };
  const agents = await Promise.all(Object.keys(ways).map((name) => enrolled(context, name)));
  const urls = [(await fleet.startReplica(context)).url, fleet.urls.mqtts];
  for (const [index, [name, cutOff]] of Object.entries(ways).entries()) {
    const login = withCertificate(agents[index]!);
    const clients = urls.map((url) =>
      spawn('mosquitto_sub', [...address(url), ...login, '-t', `motelet/default/${name}/cmd`, '-F', '%l']),
    );
    context.defer(() => clients.forEach((client) => client.kill()));
    await Promise.all(clients.map((client) => once(client.stdout, 'data')));
    const exits = clients.map((client) => once(client, 'exit'));
    await cutOff(name);
    for (const [code] of await Promise.all(exits)) assert.is.not(code, 0);
    if (name === 'deleted') await fleet.addDevice(name);
    for (const url of urls) await assertRefused(`default/${name}`, login, url);
  }
});

test('a password rotates while the Node stays Ready', async (context) => {
  const login = await fleet.addDevice('rotating');
  const agent = fleet.startAgent(context, login);
  const before = condition(await fleet.nodeReady('rotating'), 'Ready');
  const { password } = JSON.parse(
    await fleet.outputOf('device', 'rotate-password', 'rotating', '-o', 'json'),
  );
  const file = join(agent.stateDirectory, '../password');
  await fleet.kubectl(['exec', '-i', 'rotating', '--', 'sh', '-c', `cat >${file}`], { input: password });
  assert.not.match(agent.logText(), 'not connected');
  await fleet.outputOf('device', 'rotate-password', 'rotating', '--finish');
  await until('it to reconnect', () => agent.logged().filter(({ msg }) => msg === 'connected').length === 2);
  await assertRefused('default/rotating', ['-u', login.username, '-P', login.password]);
  assert.equal(condition(await fleet.get('nodes', 'rotating'), 'Ready'), before);
});

test('two devices that share an identity are reported; one that reconnects is not', async (context) => {
  const original = await fleet.join(context, 'cloned');
  const login = await fleet.addDevice('flaky');
  const flaky = new WireDevice(context, login);
  await (await flaky.connect()).connect();
  const copy = fleet.agentNamed(context, 'copy');
  cpSync(join(original.stateDirectory, 'identity.json'), join(copy.stateDirectory, 'identity.json'));
  copy.start();
  const device = await fleet.when(
    'edgedevices',
    'cloned',
    (each) => condition(each, 'DuplicateIdentity')?.status === 'True',
  );
  assert.match(condition(device, 'DuplicateIdentity').message, 'from 127.0.0.1 keep replacing each other');
  await fleet.event('cloned', 'DuplicateIdentity');
  assert.not(condition(await fleet.get('edgedevices', 'flaky'), 'DuplicateIdentity'));
});

test("a tenant's EdgeDevice cannot give its Node keys that attract the cluster's workloads or steer its network", async (context) => {
  const reserved = {
    'node-role.kubernetes.io/control-plane': '',
    'node-restriction.kubernetes.io/pool': 'trusted',
    'eks.amazonaws.com/nodegroup': 'system',
    'topology.kubernetes.io/zone': 'a',
    'motelet.dev/namespace': 'kube-system',
  };
  const labels = { ...reserved, site: 'north', 'topology.kubernetes.io/region': 'north' };
  const annotations = { 'flannel.alpha.coreos.com/public-ip': '192.0.2.1' };
  await new WireDevice(
    context,
    await fleet.addDevice('upstart', { node: { labels, annotations } }),
  ).connect();
  const { metadata } = await fleet.nodeReady('upstart');
  assert.equal(
    Object.entries(labels)
      .filter(([key, value]) => metadata.labels[key] === value)
      .map(([key]) => key),
    ['site', 'topology.kubernetes.io/region'],
  );
  assert.not(metadata.annotations['flannel.alpha.coreos.com/public-ip']);
  assert.match(
    condition(await fleet.get('edgedevices', 'upstart'), 'Accepted').message,
    /control-plane.*flannel/,
  );
  const { stderr } = await fleet.command(
    'token',
    'create',
    `--url=${fleet.urls.mqtts}`,
    '--label=node-role.kubernetes.io/master=',
  );
  assert.match(stderr, 'not reserved');
});

test("a tenant cannot take another's Node, even in the moment that it is made anew", async (context) => {
  await fleet.createNamespace('rival');
  await new WireDevice(context, await fleet.addDevice('coveted')).connect();
  await fleet.when('edgedevices', 'coveted', ({ status }) => status.nodeName);
  await fleet.addDevice('rival/claimant', { nodeName: 'coveted' });
  for (let round = 0; round < 3; round++) {
    const { uid } = (await fleet.nodeReady('coveted')).metadata;
    await fleet.remove('nodes', 'coveted');
    const node = await fleet.when('nodes', 'coveted', (each) => each.metadata.uid !== uid);
    assert.is(node.spec.providerID, 'motelet://default/coveted');
  }
  assert.not(isReady(await fleet.get('edgedevices', 'rival/claimant')));
});

test.run();
