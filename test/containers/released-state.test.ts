// The released gateway and agent really run and store their state. This checkout then takes over, as an operator upgrades.
import '../support/own-network.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { install, untilReady, writeGatewayKubeconfig } from '../../src/dev/demo/local-gateway.ts';
import { packageFile } from '../../src/package/package-file.ts';
import { startChild, type Child } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { overlap } from '../../src/protocol/ip-range.ts';
import { API_VERSION } from '../../src/resources/names.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { requireBoxes, startBox, type Box } from '../support/box.ts';
import { busybox, IDLE } from '../support/container-fleet.ts';
import { startCluster } from '../support/fleet.ts';
import { gitOf, manifest } from '../support/manifests.ts';
import { run } from '../support/motelet.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { GATEWAY_ADDRESS } from '../support/own-network.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { builtRelease } from '../support/release.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('an upgrade from the released commit', { timeoutMs: 240_000 });
const OURS = packageFile('.');
const NODE_RANGES = ['--allocate-node-cidrs', '--cluster-cidr=10.244.0.0/16'];
const CONFINED = {
  runAsNonRoot: true,
  runAsUser: 1234,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
  readOnlyRootFilesystem: true,
};
const RUNNING = ['service', 'confined', 'job', 'container', 'on-host-network'];

let scope: Context;
let released: string;
let cluster: Awaited<ReturnType<typeof startCluster>>;
let box: Box;
let ports: Record<'mqtt' | 'mqtts' | 'kubelet' | 'http', number>;
let gateway: Child;
let token: string;
let stolenKeys: string[];
let basic: BasicDevice;
const agents: Record<string, Child> = {};
/** Each pod notes its starts here, in a file of its name. */
const notes = sharedDirectory();
const workDirectory = sharedDirectory();
const containerIds = new Map<string, string>();

const startsOf = (pod: string) => linesOf(join(notes, pod)).length;
const noting = (pod: string, script: string) => `echo >> ${join(notes, pod)}; ${script}`;
const untilGo = (pod: string) => noting(pod, `${waitFor(join(notes, 'go'))}; exit 7`);
const phase = (device: string, wanted: string) =>
  cluster.when('edgedevices', device, ({ status }) => status?.phase === wanted);

async function motelet(root: string, ...args: string[]) {
  const env = { KUBECONFIG: cluster.plane.kubeconfig };
  const { code, stdout, stderr } = await run(
    process.execPath,
    [join(root, 'dist/src/cli/main.js'), ...args],
    { env },
  );
  assert.is(code, 0, stdout + stderr);
  return stdout;
}

const prints = (expected: string, ...args: string[]) =>
  until(`kubectl ${args.join(' ')} to print ${JSON.stringify(expected)}`, async () => {
    const { stdout, stderr } = await cluster.kubectl(args);
    return stdout === expected || Promise.reject(new Error(stdout + stderr));
  });

function start(name: string, [command, ...args]: string[]) {
  const child = startChild({
    name,
    command: command!,
    args,
    logFile: join(cluster.directory, `${name}.log`),
  });
  scope.defer(() => child.stop());
  return child;
}

async function startGateway(root: string) {
  gateway = start('gateway', [
    process.execPath,
    join(root, 'dist/src/cli/main.js'),
    'gateway',
    `--kubeconfig=${await writeGatewayKubeconfig(cluster.plane, cluster.directory)}`,
    `--listen=mqtt://127.0.0.1:${ports.mqtt}`,
    `--listen=mqtts://${GATEWAY_ADDRESS}:${ports.mqtts}`,
    `--kubelet=127.0.0.1:${ports.kubelet}`,
    `--http=127.0.0.1:${ports.http}`,
    `--state-dir=${join(cluster.directory, 'gateway')}`,
  ]);
  await untilReady(gateway, ports.http);
}

/** On the box, as root. Only the device "shop" uses its engine. */
function startAgent(root: string, name: string, joinToken = token) {
  const allow = name === 'shop' ? 'host,exec,upgrade,peripherals,containers,host-network,host-path' : 'host';
  agents[name] = start(name, [
    ...box.enter,
    process.execPath,
    join(root, 'dist/motelet-agent.mjs'),
    ...(joinToken ? [`--join=${joinToken}`] : []),
    `--name=${name}`,
    `--allow=${allow}`,
    `--engine=${box.socket}`,
    `--state-dir=${join(cluster.directory, name)}`,
    `--work-dir=${workDirectory}/${name}`,
  ]);
}

async function createToken(...flags: string[]) {
  const url = `--url=mqtts://${GATEWAY_ADDRESS}:${ports.mqtts}`;
  return (await motelet(released, 'token', 'create', url, ...flags)).trim();
}

async function enrolDevices() {
  const spec = join(cluster.directory, 'spec.json');
  writeFileSync(spec, JSON.stringify({ install: { command: ['sh', '-c', noting('install', 'true')] } }));
  startAgent(released, 'shop', await createToken('--label=site=north', `--spec=${spec}`));
  startAgent(released, 'waiting', await createToken('--manual-approval'));
  token = await createToken('--uses=3', '--label=use=spare');
  for (const name of ['spare', 'stolen']) startAgent(released, name);
  for (const name of ['shop', 'spare', 'stolen']) await phase(name, 'Running');
  await phase('waiting', 'AwaitingApproval');
  stolenKeys = (await cluster.get('edgedevices', 'stolen')).spec.auth.publicKeys;
  await motelet(released, 'device', 'revoke', 'stolen');
  await cluster.kubectl(['apply', '-f', join(released, 'deploy/examples/device-pool.yaml')]);
  await phase('spare', 'Standby');
}

async function startPods() {
  await cluster.create('secrets', 'login', { stringData: { password: 'first' } });
  const common = {
    restartPolicy: 'Always',
    volumes: [
      { name: 'login', secret: { secretName: 'login' } },
      { name: 'notes', hostPath: { path: notes } },
    ],
  };
  const volumeMounts = [
    { name: 'login', mountPath: '/login', readOnly: true },
    { name: 'notes', mountPath: notes },
  ];
  const env = ['podIP', 'hostIP'].map((name) => ({
    name,
    valueFrom: { fieldRef: { fieldPath: `status.${name}` } },
  }));
  const uses = { env, volumeMounts, resources: { limits: { memory: '64Mi' } } };
  const serving = (pod: string) => noting(pod, `echo before; ${IDLE}`);
  const specs = {
    service: { ...common, containers: [hostContainer(`touch kept; ${serving('service')}`, uses)] },
    confined: { ...common, containers: [hostContainer(serving('confined'), { securityContext: CONFINED })] },
    job: { containers: [hostContainer(untilGo('job'))] },
    container: { ...common, hostUsers: false, containers: [busybox(serving('container'), uses)] },
    'on-host-network': {
      ...common,
      hostNetwork: true,
      containers: [busybox(serving('on-host-network'), uses)],
    },
    finished: { containers: [hostContainer(noting('finished', 'echo result'))] },
  };
  for (const [name, spec] of Object.entries(specs)) await cluster.runPod(name, 'shop', '', spec);
  for (const name of RUNNING)
    containerIds.set(
      name,
      (await cluster.when('pods', name, isReady)).status.containerStatuses[0].containerID,
    );
  await cluster.podPhase('finished', 'Succeeded');
}

async function runOtherWork() {
  const template = { spec: { containers: [hostContainer(noting('fleet-job', 'echo everywhere'))] } };
  const spec = { selector: { matchLabels: { site: 'north' } }, template };
  await cluster.create('fleetjobs', 'once', { apiVersion: API_VERSION, kind: 'FleetJob', spec });
  const properties = [{ name: 'setpoint', params: { name: 'setpoint' }, desired: '21' }];
  await peripheralsOf(cluster).add('boiler', 'shop', { connector: { method: 'simulated' }, properties });
  const login = JSON.parse(await motelet(released, 'device', 'add', 'basic', '--output=json'));
  basic = new BasicDevice(scope, { ...login, url: `mqtt://127.0.0.1:${ports.mqtt}` });
  await until('the basic device to be let in', () => basic.connect());
  await cluster.runPod('basic-job', 'basic', noting('basic-job', 'echo kept by the gateway'));
  await cluster.podPhase('basic-job', 'Succeeded');
  const containers = [
    hostContainer(untilGo('long-basic-job'), { securityContext: { readOnlyRootFilesystem: true } }),
  ];
  await cluster.runPod('long-basic-job', 'basic', '', { containers });
  await until('the long job to start', () => startsOf('long-basic-job'));
  await cluster.when('fleetjobs', 'once', ({ status }) => status?.phase === 'Succeeded');
  await peripheralsOf(cluster).reports('boiler', 'setpoint', '21');
}

test.before(
  async (context) => {
    requireBoxes();
    scope = context;
    released = await builtRelease();
    cluster = await startCluster(context, { controllerManager: NODE_RANGES });
    box = await startBox(context);
    ports = {
      mqtt: await freePort(),
      mqtts: await freePort(),
      kubelet: await freePort(),
      http: await freePort(),
    };
    const rbac = join(released, 'deploy/rbac.yaml');
    await cluster.plane.kubectl(['apply', '-f', '-', '-f', rbac], { input: await motelet(released, 'crds') });
    await cluster.plane.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
    await startGateway(released);
    await enrolDevices();
    await startPods();
    await runOtherWork();
  },
  { timeoutMs: 400_000 },
);

/** A changed Secret makes the gateway send each pod anew, which must not count as a reason to restart it. */
async function nothingRestartsOnChangeTo(password: string) {
  await cluster.patch('secrets', 'login', { stringData: { password } });
  await prints(password, 'exec', 'service', '--', 'sh', '-c', 'cat $MOTELET_VOLUMES/login/password');
  for (const pod of ['container', 'on-host-network'])
    await prints(password, 'exec', pod, '--', 'cat', '/login/password');
  for (const pod of RUNNING) {
    const [{ containerID, restartCount }] = (await cluster.when('pods', pod, isReady)).status
      .containerStatuses;
    assert.equal([pod, containerID, restartCount, startsOf(pod)], [pod, containerIds.get(pod), 0, 1]);
    await prints(pod === 'job' ? '' : 'before\n', 'logs', pod);
  }
}

test('a new gateway takes over the released agents, and restarts none of their pods', async () => {
  await install(cluster.plane);
  await gateway.stop(30_000);
  await startGateway(OURS);
  await basic.connect();
  await nothingRestartsOnChangeTo('second');
  await prints('result\n', 'logs', 'finished');
});

test('its Nodes and pods lose what harmed the cluster', async () => {
  await cluster.when('nodes', 'shop', ({ metadata }) => !metadata.labels['topology.kubernetes.io/zone']);
  for (const pod of ['shop', 'service', 'on-host-network'])
    await cluster.when('pods', pod, ({ status }) => !status.podIP && !status.hostIP);
  const { status } = await cluster.when('pods', 'container', (pod) => !pod.status.hostIP);
  assert.ok(overlap((await cluster.get('nodes', 'shop')).spec.podCIDR, status.podIP ?? ''));
});

test('a released agent is sent no new pod that it would leave unconfined, and still runs commands', async () => {
  await cluster.runPod('unsent', 'shop', '', {
    containers: [hostContainer('true', { securityContext: CONFINED })],
  });
  const { status } = await cluster.when('pods', 'unsent', (pod) => pod.status.reason);
  assert.match(status.message, /allowPrivilegeEscalation.*upgrade the device's agent/);
  await cluster.remove('pods', 'unsent');
  assert.match(
    condition(await cluster.get('pods', 'container'), 'motelet.dev/FieldsIgnored').message,
    'hostUsers',
  );
  for (const root of [released, OURS])
    assert.match(await motelet(root, 'run', '--selector=site=north', '--', 'echo', 'ran'), '\n  ran\n');
});

test('devices keep their standing, and the token its last use', async () => {
  await prints('kept by the gateway\n', 'logs', 'basic-job');
  await agents.stolen!.stop();
  await cluster.when('enrolmentrecords', 'motelet-system/device.default.stolen', Boolean);
  await gitOf(cluster).apply([], manifest('EdgeDevice', 'stolen', { auth: { publicKeys: stolenKeys } }));
  startAgent(released, 'stolen');
  await until('the revoked device to be refused', () =>
    /refused|not authorized/i.test(agents.stolen!.logTail()),
  );
  assert.not((await cluster.get('edgedevices', 'stolen')).status.connection.connected);
  await phase('waiting', 'AwaitingApproval');
  await motelet(OURS, 'device', 'approve', 'waiting');
  await agents.waiting!.stop();
  startAgent(released, 'waiting', '');
  await phase('waiting', 'Running');
  startAgent(OURS, 'newcomer');
  await phase('newcomer', 'Standby');
});

test('a released agent whose EdgeDevice is pruned comes back with one approval', async () => {
  await cluster.remove('edgedevices', 'waiting');
  await cluster.gone('nodes', 'waiting');
  await gitOf(cluster).apply([], manifest('EdgeDevice', 'waiting'));
  await phase('waiting', 'AwaitingApproval');
  await motelet(OURS, 'device', 'approve', 'waiting');
  await phase('waiting', 'Running');
});

test('the pool keeps its size, also when its manifest is applied again', async () => {
  await cluster.kubectl(['apply', '-f', join(released, 'deploy/examples/device-pool.yaml')]);
  assert.is((await cluster.get('devicepools', 'spares')).spec.replicas, 0);
  await phase('spare', 'Standby');
  await cluster.kubectl(['scale', 'pool', 'spares', '--replicas=2']);
  await phase('spare', 'Running');
});

test('the agent is upgraded over its link, and then installed anew, with its pods running', async () => {
  assert.match(await motelet(OURS, 'upgrade', '--selector=site=north'), 'shop');
  await nothingRestartsOnChangeTo('third');
  await agents.shop!.stop();
  startAgent(OURS, 'shop', '');
  await nothingRestartsOnChangeTo('fourth');
  await cluster.patch('peripherals', 'boiler', {
    spec: { properties: [{ name: 'setpoint', params: { name: 'setpoint' }, desired: '19' }] },
  });
  await peripheralsOf(cluster).reports('boiler', 'setpoint', '19');
});

test('jobs that ran through it all end with their own exit codes', async () => {
  touch(join(notes, 'go'));
  for (const job of ['job', 'long-basic-job'])
    assert.is(ending(await cluster.podPhase(job, 'Failed')).exitCode, 7);
});

test('after a power cut the stored pods start again as they were, and nothing that had run repeats', async () => {
  const userOf = ['exec', 'service', '--', 'sh', '-c', 'id -u; touch kept && ls'];
  const before = (await cluster.kubectl(userOf)).stdout;
  assert.is(before, '65534\nkept\n');
  await box.cutPower();
  startAgent(OURS, 'shop', '');
  for (const pod of RUNNING.filter((name) => name !== 'job'))
    await until(`${pod} to start`, () => startsOf(pod) === 2);
  await prints(before, ...userOf);
  assert.match(await motelet(OURS, 'job', 'follow', 'once'), 'everywhere');
  assert.equal(
    ['install', 'fleet-job', 'finished', 'basic-job', 'long-basic-job', 'job'].map(startsOf),
    [1, 1, 1, 1, 1, 1],
  );
});

test('a new pod has a user of its own, and goes on with the data that the released one wrote', async () => {
  const inService = (script: string) => ['exec', 'service', '--', 'sh', '-c', script];
  await prints('', ...inService(`umask 077; echo old >${notes}/data`));
  const volumeMounts = [{ name: 'notes', mountPath: notes }];
  await cluster.runPod('successor', 'shop', '', {
    volumes: [{ name: 'notes', hostPath: { path: notes } }],
    containers: [hostContainer(`echo new >>${notes}/data; whoami | cut -c-4`, { volumeMounts })],
  });
  await prints('pod-\n', 'logs', 'successor');
  await prints('old\nnew\nold\n', ...inService(`echo old >>${notes}/data; cat ${notes}/data`));
});

test('after a rollback the released agent keeps a new pod running, and can start it again', async () => {
  const inPod = [
    'exec',
    'recent',
    '--',
    'sh',
    '-c',
    'cat $MOTELET_VOLUMES/login/password; touch file; whoami | cut -c-4',
  ];
  startAgent(OURS, 'newcomer', '');
  const volumeMounts = [{ name: 'login', mountPath: '/login' }];
  await cluster.runPod('recent', 'newcomer', '', {
    restartPolicy: 'Always',
    volumes: [{ name: 'login', secret: { secretName: 'login' } }],
    containers: [hostContainer(noting('recent', `chmod 666 ${notes}/recent; ${IDLE}`), { volumeMounts })],
  });
  await prints('fourthpod-\n', ...inPod);
  await agents.newcomer!.stop();
  startAgent(released, 'newcomer', '');
  await prints('fourth', ...inPod.slice(0, -1), 'cat $MOTELET_VOLUMES/login/password');
  assert.is(startsOf('recent'), 1);
  await box.cutPower();
  startAgent(released, 'newcomer', '');
  await prints('fourthnobo\n', ...inPod);
  assert.is(startsOf('recent'), 2);
});

test.run();
