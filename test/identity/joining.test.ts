import { generateKeyPairSync } from 'node:crypto';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { enrol, trustingOnly } from '../../devices/identity/enrol.ts';
import { createCa } from '../../src/pki/certificates.ts';
import { formatToken, parseToken } from '../../src/protocol/join-token.ts';
import { condition, isReady } from '../support/objects.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('joining');
let fleet: SecureFleet;

test.before(async (context) => {
  fleet = await startSecureFleet(context);
  await fleet.createNamespace('edge');
});

const newKey = () =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey.export({ type: 'spki', format: 'der' });

function ask(text: string, name: string, publicKey = newKey(), url?: string) {
  const token = parseToken(text);
  const route = { url: url ?? token.url, tls: trustingOnly(token.authority) };
  return enrol(
    route,
    { tokenId: token.id, tokenSecret: token.secret, publicKey, name },
    new AbortController().signal,
  );
}

/** Runs an agent that is to be refused for good, and resolves to what it said. */
async function refusalOf(context: Context, label: string, token: string) {
  const agent = fleet.agentNamed(context, label);
  agent.start([`--join=${token}`, `--name=${label}`]);
  assert.is((await agent.child.exited).code, 1);
  return agent.logText();
}

test("one command makes a device with the token's namespace and labels, and running it again is harmless", async (context) => {
  const { stdout, stderr } = await fleet.command(
    'token',
    'create',
    `--url=${fleet.urls.mqtts}`,
    '-n',
    'edge',
    '--label=site=north',
    '--uses=2',
  );
  assert.match(stdout, /^mt1\.[\w-]+\n$/);
  assert.match(stderr, 'motelet-agent.mjs --install --join');
  const token = stdout.trim();
  const agent = await fleet.join(context, 'pi', token);
  assert.is((await fleet.get('nodes', 'pi')).metadata.labels.site, 'north');
  await fleet.runPod('edge/hello', 'pi', 'true');
  await fleet.podPhase('edge/hello', 'Succeeded');
  const { key } = agent.identity();
  for (const flags of [[`--join=${token}`, '--name=other'], [`--join=${await fleet.createToken()}`], []]) {
    await agent.stop();
    agent.start(flags);
    await until(
      'exec to work',
      async () => (await fleet.kubectl(['exec', '-n', 'edge', 'pi', '--', 'true'])).code === 0,
    );
  }
  assert.is(agent.identity().key, key);
  assert.is((await fleet.tokenStatus(token)).used, 1);
  assert.is(
    (await fleet.kubectl(['get', 'edgedevices', '-A', '-o', 'name'])).stdout,
    'edgedevice.motelet.dev/pi\n',
  );
  assert.is(statSync(join(agent.stateDirectory, 'identity.json')).mode & 0o777, 0o600);
});

test('no secret of a join is in a log, an Event, a status or the state of the device', async (context) => {
  const token = await fleet.createToken();
  const agent = await fleet.join(context, 'discreet', token);
  const said = await refusalOf(context, 'late', token);
  const damaged = await refusalOf(context, 'damaged', token.slice(0, -9));
  assert.match(damaged, 'damaged or cut short');
  const stored = (
    await fleet.kubectl(['get', 'edgedevices,jointokens,events,nodes,configmaps', '-A', '-o', 'json'])
  ).stdout;
  const shown = [stored, said, damaged, agent.logText(), fleet.gateway.logText()].join();
  const secret = Buffer.from(parseToken(token).secret);
  const forms = [
    token.slice(-60, -20),
    ...(['hex', 'base64', 'base64url'] as const).map((form) => secret.toString(form)),
  ];
  for (const form of [...forms, 'PRIVATE KEY', agent.identity().key.split('\n')[2]])
    assert.not.match(shown, form);
  for (const form of forms)
    assert.not.match(readFileSync(join(agent.stateDirectory, 'identity.json'), 'utf8'), form);
});

test('a token is read from a file as people save it, and works over wss', async (context) => {
  const wrapped = (await fleet.createToken(`--url=${fleet.urls.wss}`)).replace(/.{72}/g, '$&\r\n');
  const file = join(fleet.directory, 'token.txt');
  writeFileSync(file, `\uFEFF${wrapped}\r\n`, 'utf16le');
  const agent = await fleet.join(context, 'web', `@${file}`);
  await agent.stop();
  rmSync(file);
  agent.start([`--join=@${file}`]);
  await agent.logs(/not needed[^]*"connected"/);
  await until('exec to work', async () => (await fleet.kubectl(['exec', 'web', '--', 'true'])).code === 0);
  assert.is((await fleet.kubectl(['exec', 'web', '--', 'echo', 'hi'])).stdout, 'hi\n');
});

test('a token that has expired, is used up, deleted or forged is refused with the reason', async (context) => {
  const [expired, spent, deleted, real] = await Promise.all(
    [['--ttl=1s'], [], [], []].map((flags) => fleet.createToken(...flags)),
  );
  assert.not((await ask(spent!, 'first')).refusal);
  await fleet.remove('jointokens', parseToken(deleted!).id);
  const { expires } = (await fleet.get('jointokens', parseToken(expired!).id)).spec;
  await until('it to expire', () => Date.now() > Date.parse(expires));
  const forged = formatToken({ ...parseToken(real!), secret: Buffer.alloc(24) });
  const refusals = {
    expired: [expired, /expired at/],
    spent: [spent, /its one use/],
    deleted: [deleted, /does not know/],
    forged: [forged, /does not know/],
  } as const;
  for (const [name, [token, reason]] of Object.entries(refusals)) {
    assert.match(await refusalOf(context, name, token!), reason);
    assert.not(await fleet.get('edgedevices', name));
  }
  assert.is(
    (await ask(real!, 'plain', newKey(), fleet.url)).message,
    'enrolling takes TLS; dial mqtts or wss',
  );
  assert.is((await ask(real!, 'Not/A/Name')).refusal, 'BadEnrolment');
  assert.is((await ask(real!, 'keyless', Buffer.from('x'))).refusal, 'BadEnrolment');
  assert.not(await fleet.tokenStatus(real!));
});

test("a device shows its token to no gateway but that of the token's CA", async (context) => {
  const real = await fleet.createToken();
  const agent = fleet.agentNamed(context, 'wary');
  agent.start([`--join=${formatToken({ ...parseToken(real), authority: (await createCa('other')).cert })}`]);
  await agent.logs(/not from the CA that this device trusts/);
  assert.not(await fleet.tokenStatus(real));
});

test('use counts hold when many race on two replicas, and one key spends one use', async (context) => {
  const urls = [fleet.urls.mqtts, (await fleet.startReplica(context)).url];
  await fleet.createNamespace('race');
  const token = await fleet.createToken('-n', 'race', '--uses=5');
  const single = await fleet.createToken('-n', 'race');
  const replies = await Promise.all(
    Array.from({ length: 20 }, (_, index) => ask(token, 'racer', newKey(), urls[index % 2])),
  );
  const joined = replies.flatMap(({ identity }) => identity?.device ?? []);
  assert.equal([joined.length, new Set(joined).size], [5, 5]);
  assert.is(replies.filter(({ refusal }) => refusal === 'TokenUsedUp').length, 15);
  const key = newKey();
  const repeats = await Promise.all(
    Array.from({ length: 6 }, (_, index) => ask(single, `twin-${index}`, key, urls[index % 2])),
  );
  assert.equal(
    repeats.map(({ refusal }) => refusal),
    Array(6).fill(''),
  );
  assert.is(new Set(repeats.map(({ identity }) => identity.device)).size, 1);
  assert.is(
    (await fleet.kubectl(['get', 'edgedevices', '-n', 'race', '-o', 'name'])).stdout.trim().split('\n')
      .length,
    6,
  );
  assert.equal([(await fleet.tokenStatus(token)).used, (await fleet.tokenStatus(single)).used], [5, 1]);
  await fleet.kubectl(['delete', 'edgedevices', '-n', 'race', '--all']);
});

test('a join that broke off after its use was counted goes on without another', async () => {
  const token = await fleet.createToken();
  const key = newKey();
  const rights = ['clusterrole', 'motelet-gateway'];
  const { rules } = JSON.parse((await fleet.kubectl(['get', ...rights, '-o', 'json'])).stdout);
  const setRules = (list: object[]) =>
    fleet.kubectl(['patch', ...rights, '--type=merge', '-p', JSON.stringify({ rules: list })]);
  const mayCreate = async () =>
    (
      await fleet.kubectl([
        'auth',
        'can-i',
        'create',
        'edgedevices',
        '--as=system:serviceaccount:motelet-system:motelet-gateway',
      ])
    ).code === 0;
  await setRules(
    rules.filter(
      ({ resources, verbs }: any) => !(resources[0] === 'edgedevices' && verbs.includes('create')),
    ),
  );
  await until('the permission to go', async () => !(await mayCreate()));
  const { refusal, final } = await ask(token, 'patient', key);
  await setRules(rules);
  assert.equal([refusal, final, (await fleet.tokenStatus(token)).used], ['Unavailable', false, 1]);
  assert.match((await fleet.event(parseToken(token).id.split('/')[1]!, 'JoinFailed')).message, 'forbidden');
  await until('the permission to return', mayCreate);
  assert.is((await ask(token, 'thief')).refusal, 'TokenUsedUp');
  assert.is((await ask(token, 'patient', key)).identity.device, 'default/patient');
});

test('a name that is taken gets a suffix, and the device or Node that has it is left alone', async (context) => {
  const first = await fleet.join(context, 'raspberrypi');
  const { spec } = await fleet.get('edgedevices', 'raspberrypi');
  assert.match(
    (await ask(await fleet.createToken(), 'raspberrypi')).identity.device,
    /^default\/raspberrypi-[\da-f]{5}$/,
  );
  assert.is(
    (await ask(await fleet.createToken('-n', 'edge'), 'raspberrypi')).identity.device,
    'edge/raspberrypi',
  );
  const { status } = await fleet.when('edgedevices', 'edge/raspberrypi', (device) => device.status?.nodeName);
  assert.match(status.nodeName, /^raspberrypi-[\da-f]{5}$/);
  assert.equal((await fleet.get('edgedevices', 'raspberrypi')).spec, spec);
  assert.not.match(first.logText(), 'not connected');
});

test('a name with dots gets a suffix for its Node when that name, with dashes, is taken', async () => {
  const nodeNames = [];
  for (const [namespace, name] of [
    ['default', 'till.local'],
    ['edge', 'till.local'],
    ['default', 'till-local'],
  ] as const) {
    const { device } = (await ask(await fleet.createToken('-n', namespace), name)).identity;
    assert.is(device, `${namespace}/${name}`);
    const { status } = await fleet.when('edgedevices', device, (each) => each.status?.conditions);
    nodeNames.push(status.nodeName);
  }
  assert.match(nodeNames.join(), /^till-local(,till-local-[\da-f]{5}){2}$/);
});

test('with manual approval a device waits, without a Node, until it is approved', async (context) => {
  const agent = fleet.agentNamed(context, 'hopeful');
  agent.start([`--join=${await fleet.createToken('--manual-approval')}`, '--name=hopeful']);
  await fleet.when('edgedevices', 'hopeful', ({ status }) => status?.phase === 'AwaitingApproval');
  await agent.logs(/waiting for .*motelet device approve/);
  assert.not(await fleet.get('nodes', 'hopeful'));
  assert.match(await fleet.outputOf('device', 'approve', 'hopeful'), 'Approved default/hopeful');
  await fleet.nodeReady('hopeful');
  assert.match(
    (await fleet.command('device', 'approve', 'nobody')).stderr,
    'there is no device default/nobody',
  );
});

test('a token made for it lets new hardware take a device over, and ends the old', async (context) => {
  const old = await fleet.join(context, 'pump');
  const { uid } = (await fleet.get('nodes', 'pump')).metadata;
  const fresh = fleet.agentNamed(context, 'new-hardware');
  fresh.start([`--join=${await fleet.createToken('--replace=pump')}`]);
  await old.logs(/revoked or replaced/);
  await fresh.logs(/"connected"/);
  assert.is(fresh.identity().device, 'default/pump');
  assert.is((await fleet.nodeReady('pump')).metadata.uid, uid);
  assert.match(
    (await fleet.command('token', 'create', `--url=${fleet.urls.wss}`, '--replace=absent')).stderr,
    'no device',
  );
});

test('a revoked device stays out under any name, also with its token; only a new token lets it back', async (context) => {
  const token = await fleet.createToken('--uses=9');
  const agent = await fleet.join(context, 'stolen', token);
  await fleet.outputOf('device', 'revoke', 'stolen');
  assert.match(
    condition(await fleet.when('nodes', 'stolen', (node) => !isReady(node), 5000), 'Ready').message,
    'no key left',
  );
  await fleet.remove('edgedevices', 'stolen');
  await fleet.gone('nodes', 'stolen');
  const successor = fleet.agentNamed(context, 'successor');
  successor.start([`--join=${await fleet.createToken()}`, '--name=stolen']);
  await fleet.nodeReady('stolen');
  await agent.stop();
  rmSync(join(fleet.directory, 'logs', 'stolen.log'));
  agent.start([`--join=${token}`, '--name=renamed']);
  await agent.logs(/refuses this device: .*revoked or replaced/);
  assert.not.match(agent.logText() + successor.logText().replace('"connected"', ''), '"connected"');
  assert.is((await fleet.tokenStatus(token)).used, 1);
  await agent.stop();
  agent.start([`--join=${await fleet.createToken()}`, '--name=pardoned']);
  await fleet.nodeReady('pardoned');
});

test('a damaged identity is named, and not overwritten', async (context) => {
  const agent = await fleet.join(context, 'worn');
  await agent.stop();
  const file = join(agent.stateDirectory, 'identity.json');
  const half = readFileSync(file).subarray(0, 300);
  writeFileSync(file, half);
  agent.start([`--join=${await fleet.createToken()}`]);
  assert.is((await agent.child.exited).code, 1);
  assert.match(agent.logText(), `${file} is damaged`);
  assert.equal(readFileSync(file), half);
});

test.run();
