import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { freePort } from '../../src/dev/ports.ts';
import { ALLOW_PREFIX } from '../../src/resources/names.ts';
import { askDashboard } from '../support/dashboard.ts';
import { commandsOf, example, wordsOf } from '../support/manual.ts';
import { condition, isReady } from '../support/objects.ts';
import { operatorOf, type Operator } from '../support/operator.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the manual');
let fleet: SecureFleet;
let operator: Operator;
let shell: Operator['shell'];
let ourGateway: Record<string, string>;

test.before(async (context) => {
  fleet = await startSecureFleet(context, { gateway: ['--tls-name=127.0.0.1'] });
  operator = operatorOf(fleet);
  ({ shell } = operator);
  ourGateway = { 'mqtts://gateway.example.com': fleet.urls.mqtts };
});

const tokenFile = () => join(operator.home, 'join-token');

/** Unless an example has made it. */
const needEdge = () => fleet.kubectl(['create', 'namespace', 'edge']);

test('getting started works as written, from the token to the revocation', async (context) => {
  await shell(example('getting-started', 'token create', ourGateway));
  // The service and the chart have tests of their own.
  const ours = { 'sudo node motelet-agent.mjs --install': '', 'join-token': tokenFile() };
  fleet.agentNamed(context, 'pi-1').start(wordsOf(example('getting-started', '--install', ours)));
  await fleet.when('pods', 'pi-1', ({ status }) => status.phase === 'Running');
  const output = await shell(example('getting-started', 'kubectl wait'));
  for (const shown of [
    'Hello from pi-1',
    /^(1[89]|2\d)(\.\d+)?$/m,
    'Filesystem',
    '1 device in namespace default: 1 Running',
  ])
    assert.match(output, shown);
  await shell(commandsOf(example('getting-started', 'revoke'))[0]);
  await until('it to be cut off', async () => (await shell('motelet status pi-1')).includes('revoked'));
});

test('an inventory is imported, a password rotated and the fleet backed up as written', async () => {
  await shell(example('importing', 'inventory.csv'));
  assert.match(await shell('cat logins.json'), '"password"');
  await shell('motelet device add pi-2');
  await shell(example('enrolment', 'rotate-password', { 'pi-1': 'pi-2' }));
  assert.is((await fleet.get('edgedevices', 'pi-2')).spec.auth.passwordHashes.length, 1);
  await shell(example('enrolment', '> ca.yaml'));
  assert.match(await shell('cat ca.yaml devices.yaml'), /tls\.key[^]*name: pi-2/);
});

test('a device joins, and is looked at and given a fleet job as written', async (context) => {
  await fleet.createNamespace('shop');
  const [create, agent] = commandsOf(
    example('enrolment', '--uses 20', { ...ourGateway, '-n edge': '-n shop' }),
  );
  await shell(create);
  fleet
    .agentNamed(context, 'till-1')
    .start(['--name=till-1', ...wordsOf(agent!.replace('join-token', tokenFile())).slice(2)]);
  await fleet.when('edgedevices', 'shop/till-1', ({ status }) => status.phase === 'Running');
  await fleet.nodeReady('till-1');
  assert.match(await shell(example('fleets', 'status -n shop')), '1 device in namespace shop: 1 Running');
  assert.match(await shell(example('fleets', 'df -h', { run: 'run -n shop' })), 'Filesystem');
});

test("a pool is scaled, and the autoscaler's certificates are made, as written", async () => {
  requirePrograms('openssl');
  assert.match(await shell(example('pools', 'scale pool')), /^spares /m);
  assert.is((await fleet.get('devicepools', 'spares')).spec.replicas, 2);
  await shell(example('pools', 'autoscaler-ca'));
  assert.match(
    await shell('openssl verify -CAfile ca.crt server.crt tls.crt'),
    'server.crt: OK\ntls.crt: OK',
  );
  const { data } = await fleet.get('secrets', 'motelet-autoscaler/autoscaler-client');
  assert.equal(Object.keys(data), ['ca.crt', 'tls.crt', 'tls.key']);
});

test('each kubectl line reaches a device as written', async (context) => {
  fleet.startAgent(context, await fleet.addDevice('pi-3'));
  await fleet.when('pods', 'pi-3', isReady);
  const copy = join(scratchDirectory(), 'firmware');
  const port = await freePort();
  const [uptime, exec, attach, cp, forward, logs, debug] = commandsOf(
    example('kubectl', 'uptime', {
      'pi-1': 'pi-3',
      '/tmp/firmware': copy,
      '8080:80': `${port}:${fleet.ports.http}`,
    }),
  );
  assert.match(await shell(uptime), 'load average');
  await shell(`echo 1.2 > firmware; ${cp}`);
  assert.is(readFileSync(copy, 'utf8'), '1.2\n');
  await operator.start(context, forward!).prints(/Forwarding from/);
  assert.ok((await fetch(`http://127.0.0.1:${port}/healthz`, { headers: { connection: 'close' } })).ok);
  assert.match(await shell(logs!), 'connected');
  for (const line of [exec!, attach!, debug!]) {
    const terminal = await operator.inTerminal(context, line);
    await until(
      `an answer in ${line}`,
      () => (terminal.type('echo $((6 * 7))nd\r'), terminal.screen().includes('42nd')),
    );
    terminal.type('exit\r');
    assert.is(await terminal.exitCode, 0, line);
  }
});

test('a device with every field, roles, an install job and checks comes up as written', async (context) => {
  await needEdge();
  const { spec, ...device } = parse(example('devices', 'offlineAfter', { 'pi-1': 'pi-4' }));
  const checks = example('fleets', 'roles:', {
    '/opt/site/setup.sh': 'uname',
    '/data': '/tmp',
    '1883': String(fleet.ports.mqtt),
    '127.0.0.1:8080': `127.0.0.1:${fleet.ports.http}`,
  });
  const input = JSON.stringify({ ...device, spec: { ...spec, ...parse(checks) } });
  assert.is((await fleet.kubectl(['apply', '--validate=strict', '-f', '-'], { input })).stderr, '');
  const token = await fleet.createToken('-n', 'edge', '--replace=pi-4');
  fleet.agentNamed(context, 'pi-4').start([`--join=${token}`, '--allow=port-forward']);
  await fleet.when('edgedevices', 'edge/pi-4', ({ status }) => status.phase === 'Running');
  const isWell = (node: any) =>
    ['disk', 'broker', 'app'].every(
      (name) => condition(node, `health.motelet.dev/${name}`)?.status === 'True',
    );
  assert.is(
    (await fleet.when('nodes', 'pi-4', isWell)).metadata.labels['node-role.kubernetes.io/camera'],
    '',
  );
});

test('simulated devices are lent, and shown by the dashboard and the doctor, as written', async (context) => {
  const [showCa, simulate] = commandsOf(
    example('getting-started', 'motelet simulate', { ...ourGateway, '--devices 500': '--devices 2' }),
  );
  await Promise.all([shell(showCa), needEdge(), fleet.createNamespace('burst')]);
  operator.start(context, `${simulate} -n edge --label use=spare`);
  await Promise.all(['sim-1', 'sim-2'].map(fleet.nodeReady));
  const [invite, share] = commandsOf(example('sharing', '--peer', ourGateway));
  await shell(invite);
  operator.start(context, `${share} --state-dir share`);
  await fleet.when('advertisements', 'burst/north', ({ status }) => status.phase === 'Accepted');
  assert.match(await shell(example('sharing', 'advertisements')), /^north +Accepted +Automatic/m);

  const dashboard = operator.start(
    context,
    `${commandsOf(example('dashboard', 'motelet ui'))[0]} --listen 127.0.0.1:0`,
  );
  const [address] = await dashboard.prints(/http:\S+secret=\w{32}/);
  assert.match(await (await askDashboard(address!, 'api/device?key=edge/sim-1')).text(), 'Running');
  const ourAccount = {
    'gateways --service-account gateway': 'motelet-system --service-account motelet-gateway',
  };
  await fleet.createNamespace('lab');
  assert.match(
    await shell(example('doctor', 'doctor', ourAccount)),
    /has all that it needs[^]*"[^"]*has all that it needs/,
  );
});

test('the example config connects an agent, whose ext info and permissions reach its Node', async (context) => {
  await needEdge();
  const { password } = await fleet.addDevice('edge/pi-5');
  await shell(`echo ${password} > password; echo 4.2 > firmware-version
    sed -E 's|/etc(/motelet)?|${operator.home}|; s|mqtts:.*|${fleet.url}|; s|pi-1|pi-5|' deploy/examples/agent.yaml > agent.yaml`);
  fleet.agentNamed(context, 'pi-5', { allow: [] }).start([`--config=${operator.home}/agent.yaml`]);
  const { metadata } = await fleet.when(
    'nodes',
    'pi-5',
    (node) => node.metadata.annotations['example.com/connects'],
  );
  assert.equal(
    [metadata.labels['example.com/site'], metadata.labels['example.com/firmware']],
    ['workshop', '4.2'],
  );
  assert.match(metadata.annotations['example.com/uptime'], /^up /);
  assert.equal(
    Object.keys(metadata.labels).filter((label) => label.startsWith(ALLOW_PREFIX)),
    [`${ALLOW_PREFIX}exec`, `${ALLOW_PREFIX}host`],
  );
});

test.run();
