import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { PodStore } from '../../devices/state/pod-store.ts';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { condition, ending, hostContainer, isReady, path } from '../support/objects.ts';
import { isAlive, killProcessesOf, linesOf, sharedDirectory } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import type { PodRecord } from '../../devices/agent/pods/pod-record.ts';

const test = suite('process pods');
const IS_ROOT = process.getuid?.() === 0;
let fleet: Fleet;
let stateDirectory: string;

test.before(async (context) => {
  fleet = await startFleet(context);
  ({ stateDirectory } = (await linkedAgent(context, fleet, 'agent', { pod: { allocatable: 100 } })).agent);
});

/** Runs a job to its end, and gives its log. */
async function outputOf(name: string, container: object, spec: object = {}) {
  await fleet.runPod(name, 'agent', '', { containers: [container], ...spec });
  await fleet.when('pods', name, ({ status }) => /Succeeded|Failed/.test(status.phase));
  return (await fleet.kubectl(['logs', name])).stdout;
}

test('a pod has a clean environment, with any name that Kubernetes allows', async () => {
  const env = [
    { name: 'my.dotted-name', value: "it's\n$HOME" },
    { name: 'IFS', value: ':' },
  ];
  const output = await outputOf('clean', hostContainer('', { command: ['env', '-0'], env }));
  const variables = Object.fromEntries(
    output
      .split('\0')
      .slice(0, -1)
      .map((pair) => pair.split(/=(.*)/s).slice(0, 2)),
  );
  const names = Object.keys(variables).filter((name) => !['PWD', 'SHLVL', '_'].includes(name));
  assert.equal(names.sort(), [
    'HOME',
    'HOSTNAME',
    'IFS',
    'MOTELET_CONTAINER',
    'MOTELET_TERMINATION_LOG',
    'PATH',
    'TMPDIR',
    'my.dotted-name',
  ]);
  assert.equal([variables['my.dotted-name'], variables.IFS], ["it's\n$HOME", ':']);
});

test("a pod's containers share a private working directory, which goes with the pod", async () => {
  const initContainers = [hostContainer('echo handed > over', { name: 'init' })];
  const [word, mode, directory] = (
    await outputOf('private', hostContainer('cat "$HOME/over"; stat -c %a .; pwd'), { initContainers })
  ).split('\n');
  assert.equal([word, mode], ['handed', '700']);
  assert.is(await outputOf('neighbour', hostContainer('ls -A')), '');
  await fleet.remove('pods', 'private');
  await until('its directory to go', () => !existsSync(directory!));
});

if (IS_ROOT) {
  test("under a root agent a pod runs as a user of its own, or as the user it names, and cannot read the agent's state", async () => {
    const probe = `id -u; id -G; ls ${stateDirectory} 2>/dev/null || echo denied`;
    assert.match(await outputOf('own', hostContainer(probe)), /^(\d{10})\n\1\ndenied\n$/);
    assert.match(
      await outputOf('named', hostContainer(probe), { securityContext: { runAsUser: 1234, runAsGroup: 99 } }),
      /^1234\n99 \d{10}\ndenied\n$/,
    );
    assert.match(
      await outputOf('aranya', { name: 'main', image: HOSTEXEC_IMAGE, command: ['id'], args: ['-u'] }),
      /^\d{10}\n$/,
    );
  });

  test('runAsUser 0 needs --allow privileged', async (context) => {
    const asRoot = { containers: [hostContainer('id -u', { securityContext: { runAsUser: 0 } })] };
    await fleet.runPod('refused-root', 'agent', '', asRoot);
    const { status } = await fleet.when('pods', 'refused-root', (pod) => pod.status.reason === 'NotAllowed');
    assert.match(status.message, /add "privileged"/);
    const disk = Number(/^disk:.*?:(\d+)/m.exec(readFileSync('/etc/group', 'utf8'))![1]);
    await fleet.runPod('refused-group', 'agent', 'true', { securityContext: { runAsGroup: disk } });
    await fleet.when('pods', 'refused-group', (pod) =>
      /add "privileged"/.test(pod.status.containerStatuses?.[0].state.waiting?.message),
    );
    fleet.startAgent(context, await fleet.addDevice('trusting'), ['--allow=host,privileged']);
    await fleet.runPod('root', 'trusting', '', asRoot);
    await fleet.podPhase('root', 'Succeeded');
    assert.is((await fleet.kubectl(['logs', 'root'])).stdout, '0\n');
  });

  test("a termination message path is no way to read another user's file", async () => {
    const secret = join(sharedDirectory(), 'secret');
    writeFileSync(secret, 'for root alone', { mode: 0o600 });
    await outputOf('nosy', hostContainer('exit 1', { terminationMessagePath: secret }));
    assert.is(ending(await fleet.get('pods', 'nosy')).message, undefined);
  });
} else {
  test.skip('pods under a root agent', 'the tests do not run as root');
}

test('a termination message comes from the file in the environment, or from the path that the pod names', async () => {
  await outputOf('said', hostContainer('printf "one\\n\\033[2Jtwo" > "$MOTELET_TERMINATION_LOG"'));
  await outputOf(
    'said-there',
    hostContainer('echo why > reason; exit 1', { terminationMessagePath: 'reason' }),
  );
  const messages = await Promise.all(
    ['said', 'said-there'].map(async (name) => ending(await fleet.get('pods', name)).message),
  );
  assert.equal(messages, ['one\n[2Jtwo', 'why\n']);
});

test('HTTP and TCP probes decide readiness and restarts, with Events', async (context) => {
  let statusCode = 503;
  const server = createServer((request, response) =>
    response
      .writeHead(request.headers['x-word'] === 'open' && request.url === '/ready' ? statusCode : 404)
      .end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const { port } = server.address() as AddressInfo;
  const quick = { periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 5 };
  const container = hostContainer('exec sleep 600', {
    ports: [{ name: 'web', containerPort: port }],
    readinessProbe: {
      ...quick,
      httpGet: { port: 'web', path: '/ready', httpHeaders: [{ name: 'X-Word', value: 'open' }] },
    },
    livenessProbe: { ...quick, tcpSocket: { port } },
  });
  await fleet.runPod('probed', 'agent', '', { containers: [container], restartPolicy: 'Always' });
  context.defer(() => fleet.remove('pods', 'probed'));
  assert.is(
    (await fleet.event('probed', 'Unhealthy')).message,
    'Readiness probe failed: HTTP probe failed with statuscode: 503',
  );
  assert.not.ok(isReady(await fleet.get('pods', 'probed')));
  statusCode = 204;
  await fleet.when('pods', 'probed', isReady);
  server.close();
  await fleet.when('pods', 'probed', ({ status }) => status.containerStatuses[0].restartCount > 0);
  assert.match((await fleet.event('probed', 'Killing')).message, /failed liveness probe/);
  for (const reason of ['Started', 'BackOff']) await fleet.event('probed', reason);
});

test('a postStart hook that fails stops the container, with an Event', async () => {
  await outputOf(
    'hooked',
    hostContainer('exec sleep 600', {
      lifecycle: { postStart: { exec: { command: ['sh', '-c', 'echo no; exit 1'] } } },
    }),
  );
  assert.is(ending(await fleet.get('pods', 'hooked')).exitCode, 143);
  assert.match((await fleet.event('hooked', 'FailedPostStartHook')).message, /no$/);
});

for (const [kind, container] of Object.entries({
  'a job': (script: string) => hostContainer(script),
  "a job with aranya's image": (script: string) => ({
    name: 'main',
    image: HOSTEXEC_IMAGE,
    command: ['sh', '-c'],
    args: [script],
  }),
})) {
  test(`${kind} ends with its main process, and takes a daemon that it left along`, async () => {
    const pid = join(sharedDirectory(), 'pid');
    await outputOf(
      `daemon-${kind.length}`,
      container(
        `(setsid sh -c 'echo $$$$ > ${pid}; exec sleep 600' &); until [ -s ${pid} ]; do sleep 0.05; done`,
      ),
    );
    await until('the daemon to end', () => !isAlive(Number(linesOf(pid)[0])));
    assert.is((await fleet.get('pods', `daemon-${kind.length}`)).status.phase, 'Succeeded');
  });
}

test('a device is sent only the values that its pod uses, and a token only on request', async () => {
  await fleet.create('secrets', 'mixed', { stringData: { used: 'wanted-value', unused: 'other-value' } });
  const env = [{ name: 'A', valueFrom: { secretKeyRef: { name: 'mixed', key: 'used' } } }];
  const { metadata } = await fleet.runPod('frugal', 'agent', '', {
    containers: [hostContainer('exec sleep 600', { env })],
  });
  await fleet.when('pods', 'frugal', isReady);
  const sent = String(Buffer.from(new PodStore<PodRecord>(stateDirectory).load(metadata.uid).spec, 'base64'));
  assert.equal(
    [/wanted-value/, /other-value/, /token/].map((pattern) => pattern.test(sent)),
    [true, false, false],
  );

  const show = hostContainer(
    'cd "$MOTELET_VOLUMES/var/run/secrets/kubernetes.io/serviceaccount"; ls; cat token',
  );
  const [token, ...names] = (await outputOf('asking', show, { automountServiceAccountToken: true }))
    .split('\n')
    .reverse();
  assert.equal(names.sort(), ['ca.crt', 'namespace', 'token']);
  const claims = JSON.parse(String(Buffer.from(token!.split('.')[1]!, 'base64url')));
  assert.equal([claims['kubernetes.io'].pod.name, claims.exp - claims.iat], ['asking', 3600]);
});

test('a field that cannot be honoured is named: it holds the pod, or is listed', async () => {
  const volumes = [{ name: 'data', emptyDir: {} }];
  await fleet.runPod('mounting', 'agent', '', {
    volumes,
    containers: [
      hostContainer('true', {
        volumeMounts: ['/data', '/data/inner'].map((mountPath) => ({ name: 'data', mountPath })),
      }),
    ],
  });
  assert.match(
    (await fleet.when('pods', 'mounting', ({ status }) => status.reason)).status.message,
    /cannot honour volumeMounts/,
  );
  const container = hostContainer('true', {
    resources: { limits: { memory: '1Gi' } },
    securityContext: { runAsNonRoot: IS_ROOT },
  });
  await outputOf('limited', container, { dnsConfig: { nameservers: ['192.0.2.1'] } });
  const { message } = condition(await fleet.get('pods', 'limited'), 'motelet.dev/FieldsIgnored');
  assert.match(message, /: dnsConfig, resources.limits.memory$/);
});

test('a DaemonSet and a CronJob work', async (context) => {
  const spec = { runtimeClassName: 'motelet-default', nodeSelector: { 'kubernetes.io/hostname': 'agent' } };
  const tolerations = [{ key: 'motelet.dev/namespace', operator: 'Exists' }];
  const labels = { app: 'daemon' };
  const template = {
    metadata: { labels },
    spec: { ...spec, tolerations, containers: [hostContainer('exec sleep 600')] },
  };
  await fleet.admin.create('/apis/apps/v1/namespaces/default/daemonsets', {
    metadata: { name: 'daemon' },
    spec: { selector: { matchLabels: labels }, template },
  });
  await fleet.plane.kubectl(['rollout', 'restart', 'daemonset/daemon']);
  await fleet.plane.kubectl(['rollout', 'status', 'daemonset/daemon', '--timeout=30s']);

  const cronJobs = '/apis/batch/v1/namespaces/default/cronjobs';
  const jobTemplate = {
    spec: {
      template: { spec: { ...spec, restartPolicy: 'OnFailure', containers: [hostContainer('true')] } },
    },
  };
  await fleet.admin.create(cronJobs, {
    metadata: { name: 'minutely' },
    spec: { schedule: '* * * * *', jobTemplate },
  });
  context.defer(() => fleet.admin.delete(`${cronJobs}/minutely`));
  // As if a run were overdue, so that the test need not wait for the minute.
  await fleet.admin.patch(`${cronJobs}/minutely/status`, 'merge', {
    status: { lastScheduleTime: new Date(Date.now() - 120_000) },
  });
  assert.ok(
    await until(
      'a run',
      async () => (await fleet.admin.get<any>(`${cronJobs}/minutely`)).status.lastSuccessfulTime,
    ),
  );
});

test("after a reboot a service's init containers run again, before it does", async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'rebooted');
  const order = join(sharedDirectory(), 'order');
  const spec = {
    restartPolicy: 'Always',
    initContainers: [hostContainer(`sleep 0.2; echo init >> ${order}`, { name: 'init' })],
  };
  const { metadata } = await fleet.runPod(
    'booting',
    'rebooted',
    `echo main >> ${order}; exec sleep 600`,
    spec,
  );
  await until('its start', () => linesOf(order).length === 2);
  await agent.kill();
  killProcessesOf(agent.stateDirectory);
  const store = new PodStore<PodRecord>(agent.stateDirectory);
  const bootId = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  store.save(
    metadata.uid,
    JSON.parse(JSON.stringify(store.load(metadata.uid)).replaceAll(bootId, 'an earlier boot')),
  );
  agent.start();
  await until('its second start', () => linesOf(order).length === 4);
  assert.equal(linesOf(order), ['init', 'main', 'init', 'main']);
  const { status } = await fleet.when(
    'pods',
    'booting',
    (pod) => isReady(pod) && pod.status.containerStatuses[0].restartCount === 1,
  );
  assert.is(status.containerStatuses[0].lastState.terminated.reason, 'Unknown');
});

test("a pod's exec and port-forward end when its namespace withdraws consent", async (context) => {
  await fleet.createNamespace('guest', { annotations: { 'motelet.dev/device-namespaces': 'default' } });
  await fleet.patch('edgedevices', 'agent', { spec: { pod: { allowedNamespaces: ['guest'] } } });
  const containers = [{ name: 'main', image: HOSTEXEC_IMAGE, command: ['sleep'], args: ['600'] }];
  await fleet.runPod('guest/visitor', 'agent', '', { containers });
  await fleet.when('pods', 'guest/visitor', isReady);
  const server = createServer((_, response) => response.end('inside'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const shell = fleet.spawnKubectl(context, [
    'exec',
    '-n',
    'guest',
    'visitor',
    '--',
    'sh',
    '-c',
    'echo $$; exec env -i sleep 600',
  ]);
  const forwarder = fleet.spawnKubectl(context, [
    'port-forward',
    '-n',
    'guest',
    'visitor',
    `:${(server.address() as AddressInfo).port}`,
  ]);
  const [pid, forwarding] = (
    await Promise.all([shell, forwarder].map(({ stdout }) => once(stdout, 'data')))
  ).map(String);
  const ask = () =>
    fetch(`http://${/127.0.0.1:\d+/.exec(forwarding!)![0]}`, { headers: { connection: 'close' } }).then(
      (reply) => reply.text(),
      () => 'refused',
    );
  assert.is(await ask(), 'inside');
  await fleet.admin.patch(path('namespaces', 'guest'), 'merge', { metadata: { annotations: null } });
  assert.is((await fleet.podPhase('guest/visitor', 'Failed')).status.reason, 'NamespaceNotAllowed');
  await until('the exec to end', () => !isAlive(Number(pid)));
  assert.is(await ask(), 'refused');
});

test.run();
