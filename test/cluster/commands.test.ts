import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { BIN, motelet, service } from '../support/motelet.ts';
import { failsWith } from '../support/one-line.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { disconnected, isHeard, online } from '../support/wire-fleet.ts';

const test = suite('commands');
const CLEAN_EXIT = { code: 0, signal: null };
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const asAdmin = () => `--kubeconfig=${fleet.plane.kubeconfig}`;
const simulated = async () =>
  (await fleet.plane.kubectl(['get', 'edgedevices,nodes', '-l', 'motelet.dev/simulated=true', '-o', 'name']))
    .split('\n')
    .filter(Boolean);

/** A second gateway, on ports of its own unless `flags` say otherwise. */
function gateway(...flags: string[]) {
  const own = ['--listen=mqtt://127.0.0.1:0', '--kubelet=127.0.0.1:0', '--http=127.0.0.1:0'];
  const stateDirectory = `--state-dir=${join(fleet.directory, 'second')}`;
  return ['gateway', `--kubeconfig=${fleet.gatewayKubeconfig}`, ...own, stateDirectory, ...flags];
}

function started({ defer }: Context, name: string, args: string[]) {
  const command = service(name, args, fleet.directory);
  defer(() => command.stop());
  command.start();
  return command;
}

async function answer(port: number, path: string) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { connection: 'close' } });
  return `${response.status} ${await response.text()}`;
}

function fileOf(name: string, content: string | Buffer) {
  writeFileSync(join(fleet.directory, name), content);
  return join(fleet.directory, name);
}

test('a busy port gives one line that names the port and its flag', async () => {
  const busy = `127.0.0.1:${fleet.ports.mqtt}`;
  for (const flag of [`--listen=mqtt://${busy}`, `--kubelet=${busy}`, `--http=${busy}`]) {
    await failsWith(new RegExp(`${busy}: the port is in use.* ${flag.split('=')[0]}\n`), gateway(flag));
  }
});

test('missing permissions and credentials that are not accepted each give one line', async () => {
  const file = join(fleet.directory, 'nobody.kubeconfig');
  await fleet.plane.writeServiceAccountKubeconfig({ namespace: 'default', name: 'default', file });
  await failsWith(/is forbidden.*apply deploy\/rbac.yaml/, gateway(`--kubeconfig=${file}`));
  await failsWith(/cannot create resource "edgedevices"/, ['device', 'add', 'pi', `--kubeconfig=${file}`]);
  await fleet.kubectl(['config', 'set-credentials', 'motelet-dev', '--token=wrong', `--kubeconfig=${file}`]);
  await failsWith(/does not accept these credentials; check --kubeconfig/, gateway(`--kubeconfig=${file}`));
});

test('with the API server away a command says so, and a gateway waits: alive, not ready, and easy to stop', async (context) => {
  const proxy = await startProxy(context, Number(new URL(fleet.plane.server).port));
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig({
    namespace: 'motelet-system',
    name: 'motelet-gateway',
    file: join(fleet.directory, 'proxied.kubeconfig'),
    server: `https://127.0.0.1:${proxy.port}`,
  });
  proxy.cut();
  await failsWith(/cannot reach the API server.*check --kubeconfig/, [
    'device',
    'add',
    'pi',
    `--kubeconfig=${kubeconfig}`,
  ]);
  const port = await freePort();
  const waiting = started(
    context,
    'waiting',
    gateway(`--kubeconfig=${kubeconfig}`, `--http=127.0.0.1:${port}`),
  );
  await until('a warning', () => waiting.logged().some(({ msg }) => msg === 'waiting for the API server'));
  assert.equal(
    [await answer(port, '/healthz'), await answer(port, '/readyz')],
    ['200 ok\n', '503 starting\n'],
  );
  assert.equal(await waiting.stop(), CLEAN_EXIT);
  waiting.start();
  await until('it to be alive', () => answer(port, '/healthz'));
  proxy.restore();
  await until('it to be ready', async () => (await answer(port, '/readyz')) === '200 ok\n');
  proxy.freeze();
  assert.equal(await waiting.stop(), CLEAN_EXIT);
});

test('a gateway can be set up by variables', async ({ defer }) => {
  const first = await freePort();
  const second = await freePort();
  const http = await freePort();
  const listen = [`mqtt://127.0.0.1:${first}`, `ws://127.0.0.1:${second}`];
  const env = {
    KUBECONFIG: join(fleet.directory, 'missing'),
    MOTELET_KUBECONFIG: fleet.gatewayKubeconfig,
    MOTELET_LISTEN: listen.join(),
    MOTELET_STATE_DIR: join(fleet.directory, 'second'),
  };
  const args = [BIN, 'gateway', '--kubelet=127.0.0.1:0', `--http=127.0.0.1:${http}`];
  const logFile = join(fleet.directory, 'logs', 'variables.log');
  const child = startChild({ name: 'variables', command: process.execPath, args, env, logFile });
  defer(() => child.stop());
  const ready = await until('it to be ready', () =>
    child
      .logTail()
      .split('\n')
      .find((line) => line.includes('gateway ready')),
  );
  assert.equal(JSON.parse(ready).listen, listen);
  assert.is(await answer(http, '/readyz'), '200 ok\n');
});

test('the metrics count devices and requests, and another path says which there are', async (context) => {
  await online(context, fleet, 'counted');
  const metrics = await answer(fleet.ports.http, '/metrics?any=thing');
  for (const line of [
    /^motelet_devices\{state="online"\} 1$/m,
    /^motelet_api_requests_total\{method="POST",code="201"\} [1-9]/m,
    /^process_resident_memory_bytes \d+$/m,
  ]) {
    assert.match(metrics, line);
  }
  assert.match(await answer(fleet.ports.http, '/'), /^404 .*\/healthz/);
});

test('SIGTERM ends the gateway in order with code 0, and all that it logged is JSON', async (context) => {
  context.defer(() => fleet.startGateway());
  const device = await online(context, fleet, 'parting');
  assert.equal(await fleet.gateway.stop(), CLEAN_EXIT);
  await disconnected(device);
  const lines = fleet.gateway
    .logText()
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  for (const { level, time, msg } of lines) assert.ok(level && Date.parse(time) && msg);
  assert.equal([lines.at(-1).level, lines.at(-1).msg], ['info', 'gateway stopping']);
});

test('an agent set up by a UTF-16 config brings its ext info to the Node, and says goodbye on SIGTERM', async (context) => {
  const connectivity = { offlineAfter: '0s', mqtt: { topicNamespace: 'own/topics' } };
  const login = await fleet.addDevice('configured', { connectivity });
  const config = `\uFEFFurl: ${fleet.url}
device: default/overridden
password-file: ${fileOf('password', `\uFEFF${login.password}\r\n`)}
stateDir: ${join(fleet.directory, 'configured')}
topicNamespace: own/topics
allow: [host, exec]
extInfo:
  - { label: version, value: 1.10 }
  - { label: rack, file: ${fileOf('rack', 'r7\n')} }
  - { annotation: example.com/said, command: [echo, grüße, there] }
  - { label: starts, value: 0.1, type: number, operator: add }
  - { label: unreadable, file: ${join(fleet.directory, 'missing')} }
`;
  const file = fileOf('agent.yaml', Buffer.from(config.replaceAll('\n', '\r\n'), 'utf16le'));
  const agent = started(context, 'configured', ['agent', `--config=${file}`, `--device=${login.username}`]);
  const { labels, annotations } = (
    await fleet.when('nodes', 'configured', (node) => node.metadata.labels.starts)
  ).metadata;
  assert.equal(
    [labels.version, labels.rack, labels.starts, labels.unreadable],
    ['1.10', 'r7', '0.1', undefined],
  );
  assert.equal([annotations['example.com/said'], labels['allow.motelet.dev/exec']], ['grüße there', 'true']);
  assert.ok(agent.logged().some(({ key }) => key === 'unreadable'));
  assert.equal(await agent.stop(), CLEAN_EXIT);
  await fleet.when('edgedevices', 'configured', ({ status }) => status.phase === 'Offline');

  fileOf('rack', 'r8\n');
  agent.start(['--allow=host']);
  const again = (await fleet.when('nodes', 'configured', (node) => node.metadata.labels.starts === '0.2'))
    .metadata.labels;
  assert.equal(
    [again.rack, again['allow.motelet.dev/host'], again['allow.motelet.dev/exec']],
    ['r8', 'true', undefined],
  );
});

test('an agent that is refused says where to look, and gets in once its password file is right', async (context) => {
  const login = await fleet.addDevice('mistyped');
  const agent = fleet.startAgent(context, { ...login, password: 'wrong' });
  await until('advice', () => agent.logText().includes('kubectl describe edgedevice'));
  fileOf('devices/mistyped/password', login.password);
  await fleet.nodeReady('mistyped');
});

test('simulated devices say that they are, act out a job, and are removed on exit', async (context) => {
  const simulator = started(context, 'simulate', [
    'simulate',
    asAdmin(),
    `--url=${fleet.url}`,
    '--devices=3',
    '--label=site=lab',
  ]);
  for (const name of ['sim-1', 'sim-2', 'sim-3']) {
    const { metadata, status } = await fleet.nodeReady(name);
    assert.equal([metadata.labels.site, status.nodeInfo.osImage], ['lab', 'Simulated device']);
  }
  assert.is((await simulated()).length, 6);
  await fleet.runPod('acted', 'sim-2', 'echo hello; uname; exit 3');
  await fleet.podPhase('acted', 'Failed');
  assert.is(
    (await fleet.kubectl(['logs', 'acted'])).stdout,
    'hello\n[simulated device] did not run: uname\n',
  );
  assert.equal(await simulator.stop(), CLEAN_EXIT);
  assert.match(simulator.logText(), '3 of 3 simulated devices are connected');
  await until('them to go', async () => (await simulated()).length === 0);
});

test('a simulation takes over what an earlier one kept', async (context) => {
  const simulator = started(context, 'kept', [
    'simulate',
    asAdmin(),
    `--url=${fleet.url}`,
    '--devices=1',
    '--prefix=kept',
    '--keep',
  ]);
  const connections = () => simulator.logText().split('1 of 1 simulated').length - 1;
  await until('it to connect', () => connections() === 1);
  await simulator.stop();
  const { uid } = (await fleet.get('edgedevices', 'kept-1')).metadata;
  simulator.start();
  await until('it to connect again', () => connections() === 2);
  assert.is((await fleet.get('edgedevices', 'kept-1')).metadata.uid, uid);
});

test('a simulation never takes over a real device, and removes those that it had added', async (context) => {
  const real = await online(context, fleet, 'clash-2');
  const { spec } = await fleet.get('edgedevices', 'clash-2');
  const args = ['simulate', asAdmin(), `--url=${fleet.url}`, '--devices=3', '--prefix=clash'];
  await failsWith(/clash-2 exists and is not simulated; choose another --prefix/, args);
  assert.equal((await fleet.get('edgedevices', 'clash-2')).spec, spec);
  for (const name of ['clash-1', 'clash-3']) assert.is(await fleet.get('edgedevices', name), undefined);
  await isHeard(fleet, real);
});

// Last, because it takes the CRD away.
test('a missing CRD gives one line with the command that installs it, and that command works', async () => {
  await fleet.gateway.stop();
  await fleet.plane.kubectl(['delete', 'crd', 'edgedevices.motelet.dev']);
  const advice =
    /CRD is not installed; install the Helm chart, or without Helm run: motelet crds \| kubectl apply -f -/;
  await failsWith(advice, gateway());
  await failsWith(advice, ['device', 'add', 'pi', asAdmin()]);
  await failsWith(advice, ['simulate', asAdmin(), `--url=${fleet.url}`]);
  await fleet.plane.kubectl(['apply', '-f', '-'], { input: (await motelet(['crds'])).stdout });
  await until(
    'a device to be added',
    async () => (await motelet(['device', 'add', 'pi', asAdmin()])).code === 0,
  );
});

test.run();
