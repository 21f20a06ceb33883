import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { HOST_IMAGE, HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('jobs');
let fleet: Fleet;
let basic: BasicDevice;

test.before(async (context) => {
  fleet = await startFleet(context);
  fleet.startAgent(context, await fleet.addDevice('agent', { pod: { allocatable: 100 } }));
  basic = await new BasicDevice(
    context,
    await fleet.addDevice('basic', { pod: { allocatable: 100 } }),
  ).connect();
  await Promise.all([fleet.nodeReady('agent'), fleet.nodeReady('basic')]);
});

const logsOf = async (...args: string[]) => (await fleet.kubectl(['logs', ...args])).stdout;

test('the example Job is scheduled through the RuntimeClass, completes, and has logs', async () => {
  await fleet.plane.kubectl(['apply', '-f', 'deploy/examples/hello-job.yaml']);
  await fleet.plane.kubectl(['wait', '--for=condition=Complete', 'job/hello']);
  assert.match(await logsOf('job/hello'), /^Hello from (agent|basic), running \w+ \w+\n$/);
});

for (const node of ['agent', 'basic']) {
  test(`${node}: exit codes, signals and a missing program are told truly`, async () => {
    const cases = [
      ['exit 0', 'Succeeded', 0, 'Completed'],
      ['exit 7', 'Failed', 7, 'Error'],
      ['exit 128', 'Failed', 128, 'Error'],
      ['kill -9 $$$$', 'Failed', 137, 'Error'],
      ['kill -15 $$$$', 'Failed', 143, 'Error'],
    ] as const;
    for (const [index, [script, phase, exitCode, reason]] of cases.entries()) {
      await fleet.runPod(`${node}-exit-${index}`, node, script);
      const ended = ending(await fleet.podPhase(`${node}-exit-${index}`, phase));
      assert.equal([ended.exitCode, ended.reason], [exitCode, reason], script);
    }
    await fleet.runPod(`${node}-missing`, node, '', {
      containers: [hostContainer('', { command: ['no-such-program'] })],
    });
    const missing = ending(await fleet.podPhase(`${node}-missing`, 'Failed'));
    assert.equal([missing.exitCode, missing.reason], [128, 'StartError']);
    assert.match(missing.message, /no-such-program.*not found/);
  });

  test(`${node}: a job gets its resolved environment and nothing of the agent's`, async () => {
    const name = `${node}-env`;
    await fleet.create('configmaps', name, { data: { FROM_MAP: 'two\nlines' } });
    await fleet.create('secrets', name, { stringData: { key: 'pä=ss' } });
    const container = hostContainer('echo "$FROM_MAP|$SECRET|$JOINED|$HOSTNAME|${npm_command-clean}|$0"', {
      args: ['$(PLAIN)'],
      envFrom: [{ configMapRef: { name } }],
      env: [
        { name: 'PLAIN', value: 'a b' },
        { name: 'SECRET', valueFrom: { secretKeyRef: { name, key: 'key' } } },
        { name: 'JOINED', value: '$(PLAIN)!' },
      ],
    });
    await fleet.runPod(name, node, '', { containers: [container] });
    await fleet.podPhase(name, 'Succeeded');
    assert.is(await logsOf(name), `two\nlines|pä=ss|a b!|${name}|clean|a b\n`);
  });

  test(`${node}: several jobs run at once and show Running`, async () => {
    const go = join(sharedDirectory(), 'go');
    const names = [1, 2, 3].map((index) => `${node}-together-${index}`);
    for (const name of names) await fleet.runPod(name, node, `echo up; ${waitFor(go)}`);
    for (const name of names) {
      assert.is((await fleet.when('pods', name, isReady)).status.phase, 'Running');
      await until('it to have started', async () => (await logsOf(name)) === 'up\n');
    }
    touch(go);
    for (const name of names) await fleet.podPhase(name, 'Succeeded');
  });

  test(`${node}: deleting a job asks it to stop, and ends its children`, async () => {
    const [pid, stopped] = ['pid', 'stopped'].map((file) => join(sharedDirectory(), file)) as [
      string,
      string,
    ];
    await fleet.runPod(
      `${node}-delete`,
      node,
      `trap 'touch ${stopped}; exit 0' TERM; sleep 600 & echo $! > ${pid}; wait`,
    );
    const child = await until('its child', () => Number(readFileSync(pid, 'utf8')));
    await fleet.remove('pods', `${node}-delete`);
    await fleet.gone('pods', `${node}-delete`);
    assert.ok(existsSync(stopped));
    await until('the child to end', () => !isAlive(child));
  });

  for (const [how, gracePeriodSeconds] of [
    ['after its grace period', 1],
    ['when its pod is deleted by force', 0],
  ] as const) {
    test(`${node}: a job that ignores SIGTERM is killed ${how}`, async () => {
      const name = `${node}-stubborn-${gracePeriodSeconds}`;
      const pid = join(sharedDirectory(), 'pid');
      await fleet.runPod(name, node, `trap '' TERM; echo $$$$ > ${pid}; sleep 600`);
      const shell = await until('its pid', () => Number(readFileSync(pid, 'utf8')));
      assert.ok(isAlive(shell));
      await fleet.remove('pods', name, { gracePeriodSeconds });
      await fleet.gone('pods', name);
      await until('it to end', () => !isAlive(shell));
    });
  }

  test(`${node}: init containers go first, and a failed one stops the pod`, async () => {
    const order = join(sharedDirectory(), 'order');
    const step = (name: string, code = 0) =>
      hostContainer(`echo ${name} >> ${order}; exit ${code}`, { name });
    await fleet.runPod(`${node}-init`, node, '', {
      initContainers: [step('a'), step('b')],
      containers: [step('c')],
    });
    await fleet.podPhase(`${node}-init`, 'Succeeded');
    await fleet.runPod(`${node}-init-fails`, node, '', {
      initContainers: [step('d', 3), step('e')],
      containers: [step('f')],
    });
    assert.is(condition(await fleet.podPhase(`${node}-init-fails`, 'Failed'), 'Initialized').status, 'False');
    assert.is(readFileSync(order, 'utf8'), 'a\nb\nc\nd\n');
  });

  test(`${node}: OnFailure restarts a job that is known to have failed, and keeps the previous log`, async () => {
    const mark = join(sharedDirectory(), 'mark');
    const script = `[ -e ${mark} ] && echo second || { touch ${mark}; echo first; exit 3; }`;
    await fleet.runPod(`${node}-retry`, node, script, { restartPolicy: 'OnFailure' });
    const [status] = (await fleet.podPhase(`${node}-retry`, 'Succeeded')).status.containerStatuses;
    assert.equal([status.restartCount, status.lastState.terminated.exitCode], [1, 3]);
    assert.equal(
      [await logsOf(`${node}-retry`), await logsOf(`${node}-retry`, '--previous')],
      ['second\n', 'first\n'],
    );
  });

  test(`${node}: a job past its deadline is stopped`, async () => {
    await fleet.runPod(`${node}-deadline`, node, 'sleep 600', { activeDeadlineSeconds: 2 });
    assert.is((await fleet.podPhase(`${node}-deadline`, 'Failed')).status.reason, 'DeadlineExceeded');
  });

  test(`${node}: aranya's image runs the command once for each argument, in turn, until one fails`, async () => {
    const container = (name: string, args: string[]) => ({
      name,
      image: HOSTEXEC_IMAGE,
      command: ['sh', '-c'],
      args,
    });
    const containers = [
      container('none', []),
      container('main', ['echo 1', 'echo 2; exit 4', 'echo 3']),
      container('later', ['true']),
    ];
    await fleet.runPod(`${node}-hostexec`, node, '', { containers, restartPolicy: 'Always' });
    const statuses = (await fleet.podPhase(`${node}-hostexec`, 'Failed')).status.containerStatuses;
    assert.equal(
      statuses.map(({ state }: any) => state.terminated?.exitCode),
      [0, 4, undefined],
    );
    assert.is(await logsOf(`${node}-hostexec`, '-c', 'main'), '1\n2\n');
  });

  test(`${node}: logs follow, and take tail, limit-bytes, since and timestamps`, async (context) => {
    const name = `${node}-logs`;
    const go = join(sharedDirectory(), 'go');
    await fleet.runPod(name, node, `echo one; echo two; ${waitFor(go)}; echo three >&2`);
    await until('the first lines', async () => (await logsOf(name)) === 'one\ntwo\n');
    const follower = fleet.spawnKubectl(context, ['logs', '-f', '--tail=1', name]);
    await until(
      'the follower to print',
      () => follower.stdout.readableLength > 0 || void follower.stdout.read(0),
    );
    touch(go);
    assert.is(await text(follower.stdout), 'two\nthree\n');
    assert.is(await logsOf(name, '--tail=0'), '');
    assert.is(await logsOf(name, '--tail=2', '--limit-bytes=6'), 'two\nth');
    assert.is(await logsOf(name, '--since=1h'), 'one\ntwo\nthree\n');
    assert.is(await logsOf(name, `--since-time=${new Date(Date.now() + 5000).toISOString()}`), '');
    assert.match(
      await logsOf(name, '--tail=1', '--timestamps'),
      /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z three\n$/,
    );
    assert.match(
      (await fleet.kubectl(['logs', name, '--previous'])).stderr,
      /previous terminated container "main" in pod/,
    );
  });

  test(`${node}: a flood of output keeps its end, within the bound`, async () => {
    await fleet.runPod(`${node}-flood`, node, 'seq 2000000');
    await fleet.podPhase(`${node}-flood`, 'Succeeded');
    const lines = (await logsOf(`${node}-flood`)).trimEnd().split('\n').slice(1);
    assert.ok(lines.length > 100_000 && lines.length < 1_000_000, `${lines.length} lines`);
    assert.ok(lines.every((line, index) => Number(line) === 2_000_001 - lines.length + index));
  });

  test(`${node}: a job waits for a missing ConfigMap, and runs once it is there`, async () => {
    const name = `${node}-late`;
    await fleet.runPod(name, node, '', {
      containers: [hostContainer('echo $A', { envFrom: [{ configMapRef: { name } }] })],
    });
    await fleet.when(
      'pods',
      name,
      (pod) => pod.status.containerStatuses?.[0].state.waiting?.message === `configmap "${name}" not found`,
    );
    await fleet.create('configmaps', name, { data: { A: 'here' } });
    await fleet.podPhase(name, 'Succeeded');
    assert.is(await logsOf(name), 'here\n');
  });
}

test('a job on our agent can write to /dev/stderr, as scripts do', async () => {
  await fleet.runPod(
    'dev-stderr',
    'agent',
    'set -e; echo one; echo two > /dev/stdout; sleep 0.1; echo three > /dev/stderr',
  );
  await fleet.podPhase('dev-stderr', 'Succeeded');
  assert.is(await logsOf('dev-stderr'), 'one\ntwo\nthree\n');
});

test('a pod that a basic device cannot run stays Pending with the reason, is sent nothing, and can be deleted', async () => {
  const sent = basic.commands.length;
  const volumes = [{ name: 'data', emptyDir: {} }];
  const cases = {
    image: [{ name: 'main', image: 'example.com/app' }, 'UnsupportedImage', /example.com\/app/],
    command: [{ name: 'main', image: HOST_IMAGE }, 'NoCommand', /needs a command/],
    volume: [
      hostContainer('true', { volumeMounts: [{ name: 'data', mountPath: '/data' }] }),
      'UnsupportedField',
      /volumeMounts/,
    ],
    user: [hostContainer('true', { securityContext: { runAsUser: 1000 } }), 'UnsupportedField', /runAsUser/],
  } as const;
  for (const [name, [container, reason, message]] of Object.entries(cases)) {
    await fleet.runPod(`held-${name}`, 'basic', '', { containers: [container], volumes });
    const { status } = await fleet.when('pods', `held-${name}`, (pod) => pod.status.reason === reason);
    assert.equal([status.phase, status.containerStatuses[0].state.waiting.reason], ['Pending', reason]);
    assert.match(status.message, message);
    await fleet.remove('pods', `held-${name}`);
    await fleet.gone('pods', `held-${name}`);
  }
  assert.is(basic.commands.length, sent);
});

test('fields that have no effect on a basic device are named', async () => {
  const container = hostContainer('true', {
    livenessProbe: { exec: { command: ['true'] } },
    resources: { limits: { cpu: '1' } },
  });
  await fleet.runPod('ignored', 'basic', '', { containers: [container] });
  const { message } = condition(await fleet.podPhase('ignored', 'Succeeded'), 'motelet.dev/FieldsIgnored');
  assert.match(message, /livenessProbe, resources.limits.cpu$/);
});

test('a device that does not allow process pods is sent none, and the refusal names the word', async (context) => {
  fleet.startAgent(context, await fleet.addDevice('strict'), ['--allow=exec']);
  const { labels } = (await fleet.nodeReady('strict')).metadata;
  assert.equal([labels['allow.motelet.dev/exec'], labels['allow.motelet.dev/host']], ['true', undefined]);
  await fleet.runPod('not-allowed', 'strict', 'true');
  const { status } = await fleet.when('pods', 'not-allowed', (pod) => pod.status.reason === 'NotAllowed');
  assert.match(status.message, /add "host" to the agent's --allow/);
});

test("another namespace's pod runs only once both sides consent", async () => {
  const sent = basic.execs.length;
  await fleet.createNamespace('guest');
  await fleet.runPod('guest/visitor', 'basic', 'true');
  await fleet.when('pods', 'guest/visitor', ({ status }) => /allowedNamespaces/.test(status.message));
  await fleet.patch('edgedevices', 'basic', { spec: { pod: { allowedNamespaces: ['guest'] } } });
  const { status } = await fleet.when('pods', 'guest/visitor', ({ status }) =>
    /device-namespaces/.test(status.message),
  );
  assert.equal([status.phase, status.reason, basic.execs.length], ['Pending', 'NamespaceNotAllowed', sent]);
  await fleet.patch('namespaces', 'guest', {
    metadata: { annotations: { 'motelet.dev/device-namespaces': 'other, default' } },
  });
  assert.is((await fleet.podPhase('guest/visitor', 'Succeeded')).status.reason, undefined);
});

test('a DaemonSet that tolerates everything is not run, does not loop, and its pods can be deleted', async () => {
  const sent = basic.commands.length;
  const labels = { app: 'cni' };
  const spec = {
    tolerations: [{ operator: 'Exists' }],
    containers: [{ name: 'cni', image: 'example.com/cni' }],
  };
  const daemonSets = '/apis/apps/v1/namespaces/kube-system/daemonsets';
  await fleet.admin.create(daemonSets, {
    metadata: { name: 'cni' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  const list = async () =>
    (await fleet.admin.get<any>('/api/v1/namespaces/kube-system/pods?labelSelector=app=cni')).items;
  const nodeCount = (await fleet.admin.get<any>('/api/v1/nodes')).items.length;
  const pods = await until('a reason on each', async () => {
    const all = await list();
    return (
      all.length === nodeCount && all.every((pod: any) => pod.status.reason === 'NamespaceNotAllowed') && all
    );
  });
  assert.ok(pods.every((pod: any) => pod.status.phase === 'Pending'));
  await until(
    'the controller to settle',
    async () => (await fleet.admin.get<any>(`${daemonSets}/cni`)).status.currentNumberScheduled === nodeCount,
  );
  assert.equal(
    (await list()).map((pod: any) => pod.metadata.uid),
    pods.map((pod: any) => pod.metadata.uid),
  );
  await fleet.plane.kubectl(['delete', '-n', 'kube-system', 'daemonset/cni', '--cascade=foreground']);
  assert.equal([await list(), basic.commands.length], [[], sent]);
});

test.run();
