import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import * as assert from 'uvu/assert';
import { createCa, issueCertificate } from '../../src/pki/certificates.ts';
import { Signer } from '../../src/pki/signer.ts';
import { gitOf, manifest } from '../support/manifests.ts';
import { example } from '../support/manual.ts';
import { isReady } from '../support/objects.ts';
import { operatorOf } from '../support/operator.ts';
import { linesOf, sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet, type JoinedAgent, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('certificates');
const SECRET = 'motelet-system/motelet-ca';
let fleet: SecureFleet;

test.before(async (context) => {
  requirePrograms('faketime', 'openssl');
  fleet = await startSecureFleet(context, { gateway: ['--cert-lifetime=5s'] });
});

const certificateOf = (agent: JoinedAgent) => new X509Certificate(agent.identity().certificate);
const untilExpired = (agent: JoinedAgent) =>
  until('its certificate to expire', () => Date.now() > Date.parse(certificateOf(agent).validTo) + 1000);
const works = (node: string) =>
  until(`exec on ${node}`, async () => (await fleet.kubectl(['exec', node, '--', 'true'])).code === 0);

/** What a port presents. It is only looked at, so it is not verified. */
async function servedAt(port: string | number) {
  const socket = connect({ host: '127.0.0.1', port: Number(port), rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  const certificate = socket.getPeerX509Certificate()!;
  socket.destroy();
  return certificate;
}

/** An exec that stays open. The result checks that it still answers. */
function openStream(context: Context, node: string) {
  const kubectl = fleet.spawnKubectl(context, ['exec', '-i', node, '--', 'cat']);
  return async () => {
    kubectl.stdin.write('ping');
    assert.is(String(await once(kubectl.stdout, 'data')), 'ping');
  };
}

test('device and server certificates renew again and again under an open exec, and logs work throughout', async (context) => {
  const agent = await fleet.join(context, 'steady');
  await works('steady');
  const stillAnswers = openStream(context, 'steady');
  const devices = new Set<string>();
  const servers = new Set<string>();
  await until(
    'three lifetimes to pass',
    async () => {
      devices.add(certificateOf(agent).serialNumber);
      servers.add((await servedAt(new URL(fleet.urls.wss).port)).serialNumber);
      return devices.size > 4 && servers.size > 4;
    },
    { timeoutMs: 40_000 },
  );
  await stillAnswers();
  assert.match((await fleet.kubectl(['logs', 'steady'])).stdout, '"joined"');
  assert.not.match(agent.logText(), 'not connected');
});

test('a device that was off past its expiry renews by itself; past the grace it waits for the operator', async (context) => {
  const agent = await fleet.join(context, 'shelved');
  await agent.stop();
  await untilExpired(agent);
  agent.start();
  await works('shelved');
  await agent.stop();
  await fleet.patch('edgedevices', 'shelved', { spec: { auth: { expiredGrace: '0s' } } });
  await untilExpired(agent);
  agent.start();
  await agent.logs(/refuses this device: its certificate expired at .* raise spec.auth.expiredGrace/);
  await fleet.when(
    'edgedevices',
    'shelved',
    ({ status }) => status.connection.lastRefusal.reason === 'ExpiredTooLongAgo',
  );
  await fleet.patch('edgedevices', 'shelved', { spec: { auth: { expiredGrace: '1h' } } });
  await works('shelved');
});

/** An agent under a clock that the test sets. OpenSSL sees that clock too. */
function agentWithClock(context: Context, label: string) {
  const file = join(scratchDirectory(), 'clock');
  const library = execFileSync('faketime', ['-m', 'now', 'sh', '-c', 'printf %s "$LD_PRELOAD"'], {
    encoding: 'utf8',
  });
  const settings = [
    `LD_PRELOAD=${library}`,
    `FAKETIME_TIMESTAMP_FILE=${file}`,
    'FAKETIME_NO_CACHE=1',
    'FAKETIME_DONT_FAKE_MONOTONIC=1',
    'TZ=UTC',
  ];
  const setClock = (time: number) => {
    const offset = Math.round((time - Date.now()) / 1000);
    writeFileSync(`${file}.new`, `${offset < 0 ? '' : '+'}${offset}`);
    execFileSync('mv', [`${file}.new`, file]);
  };
  return Object.assign(fleet.agentNamed(context, label, { through: ['env', ...settings] }), { setClock });
}

test("a device that boots in 1970 joins, runs pods and survives the clock's jump; its Lease has the gateway's time", async (context) => {
  const agent = agentWithClock(context, 'timeless');
  const runs = join(sharedDirectory(), 'runs');
  agent.setClock(30_000);
  agent.start([`--join=${await fleet.createToken()}`, '--name=timeless']);
  await fleet.nodeReady('timeless');
  assert.match(agent.logged()[0].time, /^1970-01-01/);
  await fleet.runPod('service', 'timeless', `echo >>${runs}; exec sleep 600`, { restartPolicy: 'Always' });
  const { status } = await fleet.when('pods', 'service', isReady);
  const { spec } = await fleet.when('leases', 'kube-node-lease/timeless', Boolean);
  for (const time of [spec.renewTime, status.containerStatuses[0].state.running.startedAt])
    assert.ok(Date.parse(time) > Date.now() - 120_000, time);
  await agent.kill();
  await untilExpired(agent);
  agent.start();
  await works('timeless');
  agent.setClock(Date.now());
  const { serialNumber } = certificateOf(agent);
  await until('a renewal', () => certificateOf(agent).serialNumber !== serialNumber);
  await works('service');
  assert.is(linesOf(runs).length, 1);
});

test('a device whose clock is far ahead names the clock, and connects once it is set', async (context) => {
  const agent = agentWithClock(context, 'early');
  agent.setClock(Date.now() + 3 * 365 * 86_400_000);
  agent.start([`--join=${await fleet.createToken()}`, '--name=early']);
  await agent.logs(/certificate has expired by this device's clock, which says 20\d\d-/);
  agent.setClock(Date.now());
  await fleet.nodeReady('early');
});

function opensslCa(...keyOptions: string[]) {
  const [cert, key] = ['ca.crt', 'ca.key'].map((name) => join(scratchDirectory(), name)) as [string, string];
  const request = [
    'req',
    '-x509',
    '-nodes',
    '-days',
    '1',
    '-subj',
    '/O=Example/CN=Example CA',
    '-out',
    cert,
    '-keyout',
    key,
  ];
  execFileSync('openssl', [...request, ...keyOptions], { stdio: 'ignore' });
  return { cert, key };
}

test('the CA rotates, to a supplied one too, under an open stream, an absent device and an unused token', async (context) => {
  const present = await fleet.join(context, 'present');
  const absent = await fleet.join(context, 'absent');
  const token = await fleet.createToken();
  await absent.stop();
  await works('present');
  const stillAnswers = openStream(context, 'present');
  const supplied = opensslCa('-newkey', 'rsa:2048');
  for (const flags of [[], [`--ca-cert=${supplied.cert}`, `--ca-key=${supplied.key}`]]) {
    const { certificate } = JSON.parse(await fleet.outputOf('ca', 'rotate', '-o', 'json', ...flags));
    await until('its new certificate', () =>
      certificateOf(present).verify(new X509Certificate(certificate).publicKey),
    );
  }
  await stillAnswers();
  absent.start();
  await works('absent');
  await fleet.join(context, 'latecomer', token);
  const { publicKey } = new X509Certificate(readFileSync(supplied.cert));
  for (const pem of [absent.identity().authority, await fleet.outputOf('ca', 'show')])
    assert.ok(new X509Certificate(pem).publicKey.equals(publicKey));
  const again = await fleet.command('ca', 'rotate', `--ca-cert=${supplied.cert}`, `--ca-key=${supplied.key}`);
  assert.match(again.stderr, 'needs a new one');
  const weak = opensslCa('-newkey', 'rsa:1024');
  assert.match(
    (await fleet.command('ca', 'rotate', `--ca-cert=${weak.cert}`, `--ca-key=${weak.key}`)).stderr,
    '--ca-key is too short; an RSA key needs at least 2048 bits',
  );
  // A Secret that the operator made meets only this check.
  const pair = { cert: readFileSync(weak.cert, 'utf8'), key: readFileSync(weak.key, 'utf8') };
  assert.match(await Signer.load(pair).then(String, String), 'RSA of at least 2048 bits');
});

test('a Secret that is spoilt or deleted costs the running gateway nothing, and is put back', async (context) => {
  const { data } = await fleet.get('secrets', SECRET);
  await fleet.patch('secrets', SECRET, { data: { 'tls.key': btoa('oops') } });
  await until('a warning', () => fleet.gateway.logText().includes('is no CA'));
  await fleet.join(context, 'unbothered');
  await fleet.remove('secrets', SECRET);
  assert.equal((await fleet.when('secrets', SECRET, Boolean)).data, data);
});

test('supplied certificates are served and replaced without a restart, while joined devices get the own one', async (context) => {
  const directory = scratchDirectory();
  const authority = await createCa('public');
  async function supply(commonName: string) {
    const pair = await issueCertificate(authority, { commonName, hosts: ['127.0.0.1'] }, 'server');
    for (const [name, text] of Object.entries({ ...pair, ca: authority.cert }))
      writeFileSync(join(directory, name), text);
  }
  await supply('first');
  await fleet.gateway.stop();
  await fleet.startGateway(
    ['tls', 'kubelet'].flatMap((use) =>
      ['cert', 'key'].map((name) => `--${use}-${name}=${join(directory, name)}`),
    ),
  );
  await fleet.join(context, 'joined');
  await fleet.join(context, 'joined-web', await fleet.createToken(`--url=${fleet.urls.wss}`));
  const login = await fleet.addDevice('with-password');
  fleet.startAgent(context, { ...login, url: fleet.urls.mqtts }, [
    '--allow=exec',
    `--ca-file=${directory}/ca`,
  ]);
  await works('with-password');
  const stillAnswers = openStream(context, 'with-password');
  await stillAnswers();
  await supply('second');
  for (const port of [...Object.values(fleet.urls).map((url) => new URL(url).port), fleet.ports.kubelet])
    await until('the new certificate', async () => (await servedAt(port)).subject === 'CN=second');
  await stillAnswers();
});

test("a gateway that finds its CA's Secret gone does not make another", async ({ defer }) => {
  await fleet.gateway.stop();
  const { metadata, ...secret } = await fleet.get('secrets', SECRET);
  defer(async () => {
    await fleet.create('secrets', SECRET, { ...secret, metadata: { annotations: metadata.annotations } });
    await fleet.startGateway();
  });
  await fleet.remove('secrets', SECRET);
  fleet.gateway.start();
  assert.is((await fleet.gateway.child.exited).code, 1);
  assert.match(fleet.gateway.logText(), 'is gone, and no device would trust another');
});

test(
  'a backup brings the fleet back in an empty cluster, each device with its Node; a new token brings a device to another CA',
  async (context) => {
    await fleet.kubectl(['delete', 'edgedevices', '--all']);
    await fleet.join(context, 'survivor');
    await fleet.addDevice('a-rival', { nodeName: 'survivor' });
    await fleet.addDevice('stolen');
    const stolen = manifest('EdgeDevice', 'stolen', (await fleet.get('edgedevices', 'stolen')).spec);
    await fleet.outputOf('device', 'revoke', 'stolen');
    await fleet.remove('edgedevices', 'stolen');
    const { home, shell } = operatorOf(fleet);
    await shell(
      `${example('enrolment', '> ca.yaml')} sed -Ei '/^ +(uid|resourceVersion): /d' ca.yaml devices.yaml records.yaml`,
    );
    const stranded = await fleet.join(context, 'stranded');
    await Promise.all([stranded.stop(), fleet.gateway.stop()]);

    const empty = await startSecureFleet(context);
    stranded.start([`--join=${await empty.createToken()}`, '--name=moved']);
    await empty.nodeReady('moved');
    await empty.gateway.stop();
    await empty.remove('secrets', SECRET);
    await operatorOf(empty).shell(`cd ${home}; ${example('enrolment', 'create -f ca.yaml')}`);
    await empty.startGateway([`--listen=${fleet.urls.mqtts}`]);
    assert.is(
      (await empty.when('nodes', 'survivor', isReady, 90_000)).spec.providerID,
      'motelet://default/survivor',
    );
    await empty.runPod('after', 'survivor', 'true');
    await empty.podPhase('after', 'Succeeded');
    await gitOf(empty).apply([], stolen);
    await empty.when('edgedevices', 'stolen', ({ status }) => status?.auth?.revoked.length === 1);
  },
  { timeoutMs: 180_000 },
);

test.run();
