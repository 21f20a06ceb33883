import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { addSite, createJob, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { poolsOf } from '../support/pools.ts';
import { linesOf, waitFor } from '../support/processes.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { rejection, settledWrites } from '../support/wire-fleet.ts';

const test = suite('device pools');
let fleet: Fleet;
let pools: ReturnType<typeof poolsOf>;

test.before(async (context) => {
  fleet = await startFleet(context);
  pools = poolsOf(fleet);
});

const noNodes = (pool: string) =>
  until('its Nodes to go', async () => (await pools.nodes(pool)).length === 0);
const logged = (file: string, lines: string) =>
  until(lines, () => linesOf(file).join() === lines || Promise.reject(new Error(linesOf(file).join())));
const isTainted = (node: any, key: string) => node.spec.taints.some((taint: any) => taint.key === key);

test('members start parked at no cost, and kubectl scale wakes and parks them', async (context) => {
  const firstSeen = new Map<string, boolean>();
  await observe(
    context,
    fleet,
    'nodes',
    (node) => firstSeen.has(node.metadata.uid) || firstSeen.set(node.metadata.uid, isReady(node)),
  );
  await pools.create('spare', { maxSize: 3 });
  await simulate(context, fleet, await addSite(fleet, 'spare', 4));
  await pools.shows('spare', { standby: 4, wakeable: 4, reason: 'AtTarget' });
  const parked = await pools.phase('spare-1', 'Standby');
  assert.equal([firstSeen.size, parked.status.advice, parked.status.nodeName], [0, undefined, undefined]);
  await settledWrites(fleet);
  await fleet.gateway.stop();
  await fleet.startGateway();
  await until('all to be back', async () => (await fleet.metric('motelet_devices', /online/)) === 4);
  assert.is((await fleet.get('edgedevices', 'spare-1')).status.pool.turn, parked.status.pool.turn);

  assert.is((await pools.scale('spare', 2)).code, 0);
  await pools.shows('spare', { active: 2, standby: 2 });
  const [first, second] = await pools.nodes('spare');
  assert.equal([...firstSeen.values()], [true, true]);
  await pools.phase(first!, 'Running');
  assert.match((await pools.scale('spare', 4)).stderr, 'replicas must be from minSize to maxSize');

  await fleet.runPod('busy', second!, 'sleep 1000');
  await fleet.podPhase('busy', 'Running');
  await fleet.kubectl(['taint', 'node', first!, 'ToBeDeletedByClusterAutoscaler=1:NoSchedule']);
  await pools.scale('spare', 1);
  await fleet.gone('nodes', first!);
  await Promise.all([fleet.gone('pods', first!), fleet.gone('leases', `kube-node-lease/${first}`)]);
  assert.equal(await pools.nodes('spare'), [second]);

  await fleet.patch('edgedevices', first!, { spec: { pool: { pinned: true } } });
  const afresh = await fleet.nodeReady(first!);
  assert.not(isTainted(afresh, 'ToBeDeletedByClusterAutoscaler'));
  assert.is(afresh.metadata.annotations['cluster-autoscaler.kubernetes.io/scale-down-disabled'], 'true');
  await pools.scale('spare', 0);
  await pools.shows('spare', { target: 1, active: 1, standby: 3 });

  await fleet.remove('devicepools', 'spare');
  for (const at of [1, 2, 3, 4])
    await fleet.when(
      'edgedevices',
      `spare-${at}`,
      ({ status }) => status.phase === 'Running' && !status.pool,
    );
});

test('a pool that makes no sense is refused', async () => {
  for (const [spec, problem] of [
    [{ minSize: 3, maxSize: 2 }, 'minSize must not be above maxSize'],
    [{ replicas: -1 }, 'greater than or equal to 0'],
    [{ pricePerHour: '-1' }, 'should match'],
    [{ limits: { memory: 'lots' } }, 'should match'],
    [{ wakeDeadline: '0s' }, 'at least 1s'],
  ] as const)
    assert.match((await rejection(pools.create('odd', spec))).message, problem);
});

test('parking drains first, and waits for a disruption budget and a fleet job', async (context) => {
  const [login] = await addSite(fleet, 'drain', 1);
  const log = join(scratchDirectory(), 'log');
  const done = join(scratchDirectory(), 'done');
  fleet.startAgent(context, login!, ['--allow=host,privileged', `--park-command=echo parked >> ${log}`]);
  await fleet.nodeReady('drain-1');
  const script = `trap 'echo stopped >> ${log}; exit' TERM; echo began >> ${log}; sleep 1000 & wait`;
  const asRoot = { securityContext: { runAsUser: process.getuid!() } };
  await fleet.create('pods', 'kept', {
    metadata: { labels: { app: 'kept' } },
    spec: { nodeName: 'drain-1', containers: [hostContainer(script)], ...asRoot },
  });
  await fleet.kubectl(['create', 'pdb', 'kept', '--selector=app=kept', '--min-available=1']);
  await createJob(fleet, 'drain', waitFor(done), { pod: asRoot });
  await jobShows(fleet, 'drain', { running: 1 });
  await fleet.when('pods', 'kept', isReady);

  await pools.create('drain', { replicas: 0 });
  const blocked = (text: string) =>
    fleet.when(
      'edgedevices',
      'drain-1',
      ({ status }) => status.phase === 'Parking' && status.advice[0].problem.includes(text),
    );
  await blocked('is left to finish');
  writeFileSync(done, '');
  await jobShows(fleet, 'drain', { phase: 'Succeeded' });
  await blocked('disruption budget');
  assert.ok(isTainted(await fleet.get('nodes', 'drain-1'), 'motelet.dev/parking'));

  await pools.scale('drain', 1);
  await fleet.when('nodes', 'drain-1', (node) => !isTainted(node, 'motelet.dev/parking'));
  await pools.scale('drain', 0);
  await fleet.kubectl(['delete', 'pdb', 'kept']);
  await noNodes('drain');
  await logged(log, 'began,stopped,parked');
  await createJob(fleet, 'later', 'true', {
    selector: { matchLabels: { 'allow.motelet.dev/host': 'true', site: 'drain' } },
  });
  await jobShows(fleet, 'later', { waitingFor: { DeviceParked: 1 } });
  await pools.scale('drain', 1);
  await jobShows(fleet, 'later', { phase: 'Succeeded' });
});

test("the owner's commands run once each, and a device whose wake fails is replaced", async (context) => {
  await pools.create('hooked', { retryAfter: '1h' });
  const [one, two] = await addSite(fleet, 'hooked', 2);
  const log = join(scratchDirectory(), 'log');
  const broken = join(scratchDirectory(), 'broken');
  const config = join(scratchDirectory(), 'agent.yaml');
  writeFileSync(
    config,
    example('pools', 'parkCommand', {
      'systemctl stop inference': `echo park >> ${log}`,
      'systemctl start inference': `echo wake >> ${log}; ! cat ${broken} 2>/dev/null`,
    }),
  );
  const agent = fleet.startAgent(context, one!, ['--allow=exec', `--config=${config}`]);
  await logged(log, 'park');
  await pools.scale('hooked', 1);
  await fleet.nodeReady('hooked-1');
  await agent.kill();
  agent.start();
  await until(
    'it to be back',
    async () => (await fleet.kubectl(['exec', 'hooked-1', '--', 'true'])).code === 0,
  );
  await pools.scale('hooked', 0);
  await logged(log, 'park,wake,park');

  writeFileSync(broken, 'no disk');
  await pools.scale('hooked', 1);
  const { status } = await pools.phase('hooked-1', 'WakeFailed');
  assert.is(status.advice[0].problem, 'it did not wake: its wake command exited with 1: no disk');
  await pools.shows('hooked', { wakeFailed: 1, reason: 'NoSpares' });
  await pools.phase('hooked-2', 'Pending');
  await simulate(context, fleet, [two!]);
  await pools.shows('hooked', { active: 1, wakeFailed: 1 });
  assert.equal(await pools.nodes('hooked'), ['hooked-2']);

  rmSync(broken);
  await pools.set('hooked', { retryAfter: '1s', replicas: 2 });
  await fleet.nodeReady('hooked-1');
  assert.is(linesOf(log).join(), 'park,wake,park,wake,park,wake');
});

test('a relay on another device switches one on and off, and one that does not boot misses its deadline', async (context) => {
  const directory = scratchDirectory();
  const stateOf = (name: string) => readFileSync(join(directory, name), 'utf8').trim();
  await pools.create('rack', { wakeDeadline: '2s' });
  const host = await fleet.addDevice('switchboard');
  const addSwitched = async (name: string) => {
    writeFileSync(join(directory, name), 'unknown');
    await peripheralsOf(fleet).add(name, 'switchboard', {
      connector: { method: 'file', target: join(directory, name) },
      operations: [
        { name: 'switch-on', params: { value: '1' } },
        { name: 'switch-off', params: { value: '0' } },
      ],
    });
    const { spec } = parse(example('pools', 'parkDelay', { 'relay-3': name, '30s': '0s' }));
    return fleet.addDevice(name, { node: { labels: { site: 'rack' } }, ...spec });
  };
  await addSwitched('dead');
  await fleet.when('edgedevices', 'dead', ({ status }) =>
    status.advice[0].problem.includes('switchboard, which has its switch'),
  );
  fleet.startAgent(context, host, ['--allow=peripherals', `--peripheral-path=${directory}/*`]);
  const login = await addSwitched('good');
  for (const name of ['dead', 'good'])
    await fleet.when('edgedevices', name, ({ status }) => status.power.state === 'Off');
  assert.is(stateOf('dead') + stateOf('good'), '00');
  await pools.phase('good', 'Standby');

  await pools.scale('rack', 1);
  await until('the first to be on', () => stateOf('dead') === '1');
  const { status } = await pools.phase('dead', 'WakeFailed');
  await pools.set('rack', { wakeDeadline: '1m' });
  assert.is(status.pool.failure, 'it did not connect (waited 2s)');
  await until('the other to take its place', () => stateOf('dead') + stateOf('good') === '01');
  const booted = await simulate(context, fleet, [login]);
  await fleet.nodeReady('good');
  await pools.scale('rack', 0);
  await until('it to be off', () => stateOf('good') === '0');
  await booted.stop();
  await fleet.patch('edgedevices', 'good', { spec: { node: { labels: { site: 'elsewhere' } } } });
  await until('one that leaves its pool to be on', () => stateOf('good') === '1');
});

test('a wake fails with a critical check or an install job, and each wake is judged afresh', async (context) => {
  const check = (command: string) => ({
    health: {
      checks: [{ name: 'app', command: [command], critical: true, period: '1s', failureThreshold: 1 }],
    },
  });
  await pools.create('judged', { wakeDeadline: '3s', replicas: 2 });
  const labelled = { node: { labels: { site: 'judged' } } };
  await simulate(context, fleet, [
    await fleet.addDevice('ailing', { ...labelled, ...check('false') }),
    await fleet.addDevice('bare', { ...labelled, install: { command: ['false'] } }),
  ]);
  assert.match((await pools.phase('ailing', 'WakeFailed')).status.pool.failure, /^check "app" fails/);
  await pools.set('judged', { wakeDeadline: '1m' });
  assert.match((await pools.phase('bare', 'WakeFailed')).status.pool.failure, /^its install job failed/);
  await noNodes('judged');
  await fleet.when(
    'edgedevices',
    'ailing',
    (device) => condition(device, 'health.motelet.dev/app').reason === 'Undecided',
  );
  await fleet.patch('edgedevices', 'ailing', { spec: check('true') });
  await pools.set('judged', { retryAfter: '1s' });
  await pools.phase('ailing', 'Running');
  await fleet.patch('edgedevices', 'ailing', { spec: { disabled: true } });
  await pools.shows('judged', { active: 0, reason: 'NoSpares' });
});

test('a drain evicts no replacement that tolerates everything, and pinning calls it off', async (context) => {
  await pools.create('sticky', { replicas: 1 });
  await simulate(context, fleet, await addSite(fleet, 'sticky', 1));
  const evicted = new Set<string>();
  await observe(
    context,
    fleet,
    'pods',
    (pod) =>
      pod.metadata.labels?.app === 'sticky' &&
      condition(pod, 'DisruptionTarget')?.reason === 'EvictionByEvictionAPI' &&
      evicted.add(pod.metadata.uid),
  );
  const spec = {
    nodeSelector: { site: 'sticky' },
    tolerations: [{ operator: 'Exists' }],
    containers: [hostContainer('sleep 1000')],
  };
  const labels = { app: 'sticky' };
  await fleet.admin.create('/apis/apps/v1/namespaces/default/replicasets', {
    metadata: { name: 'sticky' },
    spec: { replicas: 2, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  await until(
    'both to run',
    async () =>
      (await fleet.admin.get<any>('/apis/apps/v1/namespaces/default/replicasets/sticky')).status
        .readyReplicas === 2,
  );
  await fleet.kubectl(['create', 'pdb', 'sticky', '--selector=app=sticky', '--min-available=2']);
  await pools.set('sticky', { release: ['sticky-1'], replicas: 0 });
  await pools.phase('sticky-1', 'Parking');
  await fleet.patch('edgedevices', 'sticky-1', { spec: { pool: { pinned: true } } });
  await pools.phase('sticky-1', 'Running');
  await fleet.kubectl(['delete', 'pdb', 'sticky']);
  await fleet.patch('edgedevices', 'sticky-1', { spec: { pool: { pinned: false } } });
  await noNodes('sticky');
  assert.is(evicted.size, 2);
});

test('a device is in one pool, and limits bound what wakes', async (context) => {
  await pools.create('small', {
    replicas: 3,
    limits: { cpu: '9' },
    selector: { matchLabels: { site: 'both' } },
  });
  await simulate(context, fleet, await addSite(fleet, 'both', 3));
  await pools.shows('small', { active: 2, reason: 'LimitReached' });
  await pools.create('both', { replicas: 0 });
  assert.is(condition(await pools.shows('both', { reason: 'NoDevices' }), 'Overlapping').status, 'True');
  await pools.set('small', { limits: { cpu: null, memory: '3Gi' } });
  await pools.shows('small', { active: 3 });
  await fleet.remove('devicepools', 'small');
  assert.is(condition(await pools.shows('both', { standby: 3 }), 'Overlapping').status, 'False');
  await noNodes('both');
});

test.run();
