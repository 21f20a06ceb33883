import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { enrol, trustingOnly } from '../../devices/identity/enrol.ts';
import { generatePassword } from '../../src/identity/passwords.ts';
import { timestamp } from '../../src/kube/objects.ts';
import { parseToken } from '../../src/protocol/join-token.ts';
import { APPLIES, gitOf, manifest } from '../support/manifests.ts';
import { example } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { operatorOf } from '../support/operator.ts';
import { isAlive, linesOf, sharedDirectory, waitFor } from '../support/processes.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { startSecureFleet, type JoinedAgent, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('credentials under Git');
let fleet: SecureFleet;
let git: ReturnType<typeof gitOf>;
let urls: string[];

test.before(async (context) => {
  fleet = await startSecureFleet(context);
  git = gitOf(fleet);
  urls = [fleet.urls.mqtts, (await fleet.startReplica(context)).url];
});

const inPhase = (key: string, phase: string) =>
  fleet.when('edgedevices', key, ({ status }) => status?.phase === phase);
const keysOf = async (key: string) => (await fleet.get('edgedevices', key)).spec.auth.publicKeys;
const recordOf = (key: string, check: (record: any) => unknown = Boolean) =>
  fleet.when('enrolmentrecords', `motelet-system/device.${key.replace('/', '.')}`, ({ spec }) => check(spec));
const isSettled = ({ metadata, status }: any) =>
  status?.observedGeneration === metadata.generation && !metadata.annotations?.['motelet.dev/credentials'];

/** What each replica says when the box asks for a new certificate, which it decides as it does a login. */
async function assertAnswer(agent: JoinedAgent, refusal: string) {
  const { device, key, certificate: cert, authority } = agent.identity();
  await fleet.when('edgedevices', device, isSettled);
  for (const url of urls)
    await until(`${url} to answer "${refusal}"`, async () => {
      const route = { url, tls: { ...trustingOnly(authority), key, cert } };
      assert.is((await enrol(route, {}, new AbortController().signal)).refusal, refusal);
      return true;
    });
}

function joinWith(
  text: string,
  name: string,
  key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey,
) {
  const { url, authority, id: tokenId, secret: tokenSecret } = parseToken(text);
  const publicKey = key.export({ type: 'spki', format: 'der' });
  const route = { url, tls: trustingOnly(authority) };
  return enrol(route, { tokenId, tokenSecret, publicKey, name }, new AbortController().signal);
}

async function enrolled(context: Context, name: string, token?: string) {
  const agent = await fleet.join(context, name, token);
  await agent.stop();
  return agent;
}

/** Every way in which a manifest comes back. */
const putBack = (wanted: object) => [
  () => git.apply(APPLIES.client, wanted),
  () => git.apply([...APPLIES.server, '--force-conflicts'], wanted),
  () => git.kubectl(['replace'], [wanted]),
];

async function pruneAndApply(wanted: any) {
  await git.kubectl(['delete'], [wanted]);
  await fleet.gone('nodes', wanted.metadata.name);
  await git.apply([], wanted);
}

async function pidOfNewPod(node: string, restartPolicy: string) {
  const directory = sharedDirectory();
  const name = `${node}-${restartPolicy.toLowerCase()}`;
  const script = `echo $$$$ >> ${directory}/pid; ${waitFor(`${directory}/never`)}`;
  await fleet.runPod(name, node, script, { restartPolicy });
  await fleet.podPhase(name, 'Running');
  return Number(await until('its pid', () => linesOf(`${directory}/pid`)[0]));
}

/** Resolves to a function that waits until the agent has stored none. */
async function givePeripheral(device: string, { stateDirectory }: { stateDirectory: string }) {
  await peripheralsOf(fleet).add(device, device, { connector: { method: 'simulated' } });
  await peripheralsOf(fleet).inState(device, 'Connected');
  const stored = () => JSON.parse(readFileSync(join(stateDirectory, 'peripherals.json'), 'utf8')).peripherals;
  assert.is(stored().length, 1);
  return () => until('its peripheral to go', () => stored().length === 0);
}

async function letsIn(context: Context, name: string, password: string) {
  await fleet.when('edgedevices', name, isSettled);
  const username = `default/${name}`;
  const login = { name, namespace: 'default', username, password, url: fleet.url };
  const device = new WireDevice(context, { ...login, topicNamespace: `motelet/${username}` });
  return device.connect().then(
    () => (device.drop(), true),
    (error) => (assert.match(error.message, /not authori[sz]ed/i), false),
  );
}

test('a revoked key stays out of every replica, however its manifest comes back', async (context) => {
  const agent = await fleet.join(context, 'stolen');
  const wanted = manifest('EdgeDevice', 'stolen', { auth: { publicKeys: await keysOf('stolen') } });
  await git.apply([], wanted);
  await fleet.outputOf('device', 'revoke', 'stolen');
  await agent.logs(/revoked or replaced/);
  await git.assertInSync([], wanted);
  const bare = manifest('EdgeDevice', 'stolen');
  for (const again of [...putBack(wanted), () => pruneAndApply(wanted), () => pruneAndApply(bare)]) {
    await again();
    await assertAnswer(agent, 'NotEnrolled');
    const { status } = await fleet.get('edgedevices', 'stolen');
    assert.equal([status.connection.connected, status.advice[0].reason], [false, 'Revoked']);
  }
  assert.match((await fleet.command('device', 'approve', 'stolen')).stderr, 'stolen was revoked');
  const token = await fleet.createToken('--replace=stolen');
  assert.is((await joinWith(token, 'stolen', createPublicKey(agent.identity().key))).refusal, 'KeyRevoked');
  assert.is(agent.logged().filter(({ msg }) => msg === 'connected').length, 1);
});

for (const [way, flags] of Object.entries({ ...APPLIES, late: undefined }))
  test(`new hardware stays in and the old out when Git puts the old key back (${way} apply)`, async (context) => {
    const name = `pump-${way}`;
    const runs = join(sharedDirectory(), 'runs');
    const old = await enrolled(context, name);
    const wanted = manifest('EdgeDevice', name, {
      auth: { publicKeys: await keysOf(name) },
      install: { command: ['sh', '-c', `echo ran >> ${runs}`], attempt: 1 },
      node: { labels: { site: 'north' } },
      pod: { allocatable: 4 },
    });
    if (flags) await git.apply(flags, wanted);
    else await fleet.patch('edgedevices', name, { spec: wanted.spec });
    const fresh = fleet.agentNamed(context, `${name}-new`);
    fresh.start([`--join=${await fleet.createToken(`--replace=${name}`, '--label=site=south')}`]);
    await inPhase(name, 'Running');
    if (flags) await git.assertInSync(flags, wanted);
    for (const again of putBack(wanted)) {
      await again();
      await assertAnswer(old, 'NotEnrolled');
      await assertAnswer(fresh, '');
    }
    await inPhase(name, 'Running');
    assert.not.match(fresh.logText(), 'not connected');
    assert.equal(linesOf(runs), ['ran']);
    if (way !== 'client') return;
    await pruneAndApply(wanted);
    await inPhase(name, 'AwaitingApproval');
    await fleet.outputOf('device', 'approve', name);
    await inPhase(name, 'Running');
    await assertAnswer(old, 'NotEnrolled');
    assert.equal(linesOf(runs), ['ran']);
  });

test('a rotation by a tenant, who cannot reach the record, holds against the old hash in Git', async (context) => {
  const binding = ['create', 'rolebinding', 'tenant', '--clusterrole=motelet-device-admin'];
  await fleet.kubectl([...binding, '--serviceaccount=default:default']);
  const file = join(fleet.directory, 'tenant.kubeconfig');
  await fleet.plane.writeServiceAccountKubeconfig({ namespace: 'default', name: 'default', file });
  async function rotate(...flags: string[]) {
    const args = ['device', 'rotate-password', 'meter', '-o', 'json', `--kubeconfig=${file}`, ...flags];
    const { stdout, stderr } = await motelet(args);
    assert.is(stderr, '');
    return JSON.parse(stdout).password;
  }
  const { password: old, hash } = generatePassword();
  const wanted = manifest('EdgeDevice', 'meter', { auth: { passwordHashes: [hash] } });
  const both = async () => [await letsIn(context, 'meter', old), await letsIn(context, 'meter', fresh)];
  await git.apply(APPLIES.server, wanted);
  const fresh = await rotate();
  await git.assertInSync(APPLIES.server, wanted);
  assert.equal(await both(), [true, true]);
  await rotate('--finish');
  await git.assertInSync(APPLIES.server, wanted);
  const shouted = manifest('EdgeDevice', 'meter', {
    auth: { passwordHashes: [`sha256:${hash.slice(7).toUpperCase()}`] },
  });
  for (const again of [...putBack(wanted), () => git.apply([], shouted)]) {
    await again();
    assert.equal(await both(), [false, true]);
  }
  await pruneAndApply(wanted);
  assert.equal(await both(), [false, false]);
  await inPhase('meter', 'AwaitingApproval');
  await fleet.outputOf('device', 'approve', 'meter');
  assert.equal(await both(), [false, true]);
});

test("a pruned device needs one approval, keeps its services meanwhile and its token's labels, and installs once", async (context) => {
  const directory = sharedDirectory();
  const token = await fleet.createToken('--label=site=north', '--uses=5');
  const agent = await fleet.join(context, 'till', token);
  const install = { command: ['sh', '-c', `echo ran >> ${directory}/installs`] };
  const wanted = manifest('EdgeDevice', 'till', { install, node: { labels: { shop: '17' } } });
  await git.apply([], wanted);
  await fleet.when('edgedevices', 'till', ({ status }) => status.install?.state === 'Succeeded');
  const service = await pidOfNewPod('till', 'Always');
  const job = await pidOfNewPod('till', 'Never');
  await pruneAndApply(wanted);
  await inPhase('till', 'AwaitingApproval');
  await until('the job to end', () => !isAlive(job));
  assert.ok(isAlive(service));
  assert.match((await joinWith(token, 'till')).identity!.device, /^default\/till-/);
  await operatorOf(fleet).shell(example('git', 'xargs', { ' -n edge': '' }));
  await inPhase('till', 'Running');
  await fleet.when(
    'nodes',
    'till',
    ({ metadata: { labels } }) => labels.site === 'north' && labels.shop === '17',
  );
  await until('the service, which the cluster no longer has, to end', () => !isAlive(service));
  await git.assertInSync([], wanted);
  for (const again of putBack(wanted)) await again().then(() => assertAnswer(agent, ''));
  assert.equal(linesOf(`${directory}/installs`), ['ran']);
});

test('an install job that was cut short by a prune is not run again unasked, and runs on other hardware', async (context) => {
  const directory = sharedDirectory();
  await fleet.join(context, 'halfway');
  const script = `echo ran >> ${directory}/runs; ${waitFor(`${directory}/go`)}`;
  const wanted = manifest('EdgeDevice', 'halfway', { install: { command: ['sh', '-c', script] } });
  await git.apply([], wanted);
  await until('it to start', () => linesOf(`${directory}/runs`).length === 1);
  await pruneAndApply(wanted);
  await fleet.when('edgedevices', 'halfway', isSettled);
  await fleet.outputOf('device', 'approve', 'halfway');
  assert.is((await inPhase('halfway', 'InstallFailed')).status.install.reason, 'Interrupted');
  await git.kubectl(['delete'], [wanted]);
  await fleet.gone('nodes', 'halfway');
  fleet.agentNamed(context, 'other').start([`--join=${await fleet.createToken()}`, '--name=halfway']);
  await fleet.nodeReady('halfway');
  await git.apply([], wanted);
  await until('it to start on the other', () => linesOf(`${directory}/runs`).length === 2);
});

test('a pruned namespace forgets neither revocations, nor its devices, nor the uses of a token', async (context) => {
  await fleet.createNamespace('shop');
  const token = await fleet.createToken('-n', 'shop', '--uses=2');
  const kept = await enrolled(context, 'kept', token);
  const lost = await enrolled(context, 'lost', token);
  const { id } = parseToken(token);
  const wanted = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
    manifest('JoinToken', id, (await fleet.get('jointokens', id)).spec),
    manifest('EdgeDevice', 'shop/kept'),
    manifest('EdgeDevice', 'shop/lost', { auth: { publicKeys: await keysOf('shop/lost') } }),
  ];
  await fleet.outputOf('device', 'revoke', 'lost', '-n', 'shop');
  await fleet.remove('namespaces', 'shop');
  await fleet.gone('namespaces', 'shop');
  await git.apply([], ...wanted);
  await assertAnswer(lost, 'NotEnrolled');
  await assertAnswer(kept, 'AwaitingApproval');
  await fleet.outputOf('device', 'approve', 'kept', '-n', 'shop');
  await assertAnswer(kept, '');
  assert.is((await joinWith(token, 'third')).refusal, 'TokenUsedUp');
  await fleet.when('jointokens', id, ({ status }) => status?.used === 2);
});

test('an approval is not undone by a manifest that was exported while the device waited', async (context) => {
  const agent = fleet.agentNamed(context, 'hopeful');
  agent.start([`--join=${await fleet.createToken('--manual-approval')}`, '--name=hopeful']);
  const wanted = manifest('EdgeDevice', 'hopeful', (await inPhase('hopeful', 'AwaitingApproval')).spec);
  await git.apply(APPLIES.server, wanted);
  await fleet.outputOf('device', 'approve', 'hopeful');
  await inPhase('hopeful', 'Running');
  await git.assertInSync(APPLIES.server, wanted);
  await assertAnswer(agent, '');
});

test('kubectl replace does not let in new hardware that waits for approval', async (context) => {
  const wanted = manifest('EdgeDevice', 'held', { auth: { publicKeys: [`sha256:${'0'.repeat(64)}`] } });
  await git.apply([], wanted);
  const agent = fleet.agentNamed(context, 'held');
  agent.start([`--join=${await fleet.createToken('--replace=held', '--manual-approval')}`]);
  await agent.logs(/"joined"/);
  await git.kubectl(['replace'], [wanted]);
  await assertAnswer(agent, 'AwaitingApproval');
  await fleet.outputOf('device', 'approve', 'held');
  await inPhase('held', 'Running');
  await git.kubectl(['replace'], [wanted]);
  await assertAnswer(agent, '');
});

test('a manifest that says revoked and still lists the key keeps it out', async (context) => {
  const agent = await enrolled(context, 'flagged');
  const publicKeys = await keysOf('flagged');
  await recordOf('default/flagged');
  for (const revoked of [true, undefined]) {
    await git.apply([], manifest('EdgeDevice', 'flagged', { auth: { publicKeys, revoked } }));
    await assertAnswer(agent, 'NotEnrolled');
  }
});

test('retiring stops all pods and peripherals, also with a password and by a deletion in the foreground', async (context) => {
  const agent = fleet.startAgent(context, await fleet.addDevice('pi-1'), ['--allow=host,peripherals']);
  const peripheralGoes = await givePeripheral('pi-1', agent);
  const pids = [await pidOfNewPod('pi-1', 'Always'), await pidOfNewPod('pi-1', 'Never')];
  const script = example('devices', 'motelet.dev/retire', { ' -n edge': '' });
  await operatorOf(fleet).shell(`${script.trimEnd()} --cascade=foreground`);
  await until('its pods to end', () => !pids.some(isAlive));
  await peripheralGoes();
});

for (const [name, why] of Object.entries({ retired: 'retired', revoked: 'revoked', forgotten: 'a week ago' }))
  test(`a device that was away at its deletion (${why}) stops its services when it dials`, async (context) => {
    const agent = fleet.agentNamed(context, name, { allow: ['--allow=host,peripherals'] });
    agent.start([`--join=${await fleet.createToken()}`, `--name=${name}`]);
    const peripheralGoes = await givePeripheral(name, agent);
    const service = await pidOfNewPod(name, 'Always');
    await agent.stop();
    if (name === 'revoked') await fleet.outputOf('device', 'revoke', name);
    if (name === 'retired') await fleet.kubectl(['annotate', 'edgedevice', name, 'motelet.dev/retire=true']);
    await fleet.remove('edgedevices', name);
    await recordOf(`default/${name}`, ({ deleted }) => deleted);
    agent.start();
    await agent.logs(/has been deleted/);
    if (name === 'forgotten') {
      assert.ok(isAlive(service));
      assert.not.match(agent.logText(), 'removing its pods');
      const spec = { deleted: timestamp(Date.now() - 7 * 86_400_000) };
      await fleet.patch('enrolmentrecords', `motelet-system/device.default.${name}`, { spec });
    }
    await until('the service to end', () => !isAlive(service));
    await until('its files to go', () => readdirSync(join(agent.stateDirectory, 'pods')).length === 0);
    await peripheralGoes();
  });

test('a key that was revoked before there were records stays out', async (context) => {
  const agent = await enrolled(context, 'early');
  const wanted = manifest('EdgeDevice', 'early', { auth: { publicKeys: await keysOf('early') } });
  await fleet.patch('edgedevices', 'early', { spec: { auth: { publicKeys: [], revoked: true } } });
  await recordOf('default/early', ({ device }) => device.isMarked);
  await fleet.when('edgedevices', 'early', isSettled);
  const before = await recordOf('default/early');
  await fleet.remove('enrolmentrecords', 'motelet-system/device.default.early');
  await recordOf('default/early', ({ device }) => device.revoked.length < before.spec.device.revoked.length);
  await git.apply([], wanted);
  await assertAnswer(agent, 'NotEnrolled');
  assert.is((await fleet.get('edgedevices', 'early')).status.advice[0].reason, 'Revoked');
});

test('a revocation holds though the device is deleted and applied while no gateway runs', async (context) => {
  const other = await startSecureFleet(context);
  const login = await other.addDevice('dark');
  const wanted = manifest('EdgeDevice', 'dark', (await other.get('edgedevices', 'dark')).spec);
  await other.when('enrolmentrecords', 'motelet-system/device.default.dark', Boolean);
  await other.gateway.stop();
  await other.outputOf('device', 'revoke', 'dark');
  // This one has no record, so only its annotation carries the revocation through the applies.
  const unseen = manifest('EdgeDevice', 'unseen', wanted.spec);
  await other.addDevice('unseen');
  await gitOf(other).apply([], unseen);
  assert.match(
    (await other.command('device', 'revoke', 'unseen')).stderr,
    'No gateway has recorded this yet',
  );
  await gitOf(other).apply([...APPLIES.server, '--force-conflicts'], unseen);
  await gitOf(other).kubectl(['replace', '--force'], [wanted]);
  await other.startGateway();
  for (const name of ['dark', 'unseen'])
    await other.when('edgedevices', name, ({ status }) => status?.advice[0].reason === 'Revoked');
  assert.match(await new WireDevice(context, login).connect().catch(String), /not authori[sz]ed/i);
});

test.run();
