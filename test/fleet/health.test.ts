import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { addSite, asOperator, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, isReady } from '../support/objects.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { online, rejection, settledWrites } from '../support/wire-fleet.ts';

const test = suite('roles and health');
const QUICK = { period: '1s', failureThreshold: 1 };
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, { gateway: ['--cordon-budget=2'] });
});

const checkOf = (object: any, name: string) => condition(object, `health.motelet.dev/${name}`);
const phase = (key: string, wanted: string) =>
  fleet.when('edgedevices', key, ({ status }) => status.phase === wanted);
const isCordoned = (node: any) => node.spec.unschedulable === true;
const makeIt = (key: string, command: 'true' | 'false') =>
  fleet.patch('edgedevices', key, {
    spec: {
      health: { cordonAfter: '0s', checks: [{ name: 'app', command: [command], critical: true, ...QUICK }] },
    },
  });

test("kubectl shows roles, and the cluster's own are refused", async () => {
  assert.is((await asOperator(fleet, 'device', 'add', 'cam', '--role=camera,gateway')).code, 0);
  await fleet.when('nodes', 'cam', () => true);
  assert.match((await fleet.kubectl(['get', 'node', 'cam'])).stdout, /NotReady +camera,gateway /);
  await fleet.patch('edgedevices', 'cam', { spec: { roles: ['camera'] } });
  await fleet.when('nodes', 'cam', ({ metadata }) => !('node-role.kubernetes.io/gateway' in metadata.labels));
  assert.match((await rejection(fleet.addDevice('boss', { roles: ['control-plane'] }))).message, 'reserved');
});

test('checks that make no sense are refused', async () => {
  for (const [checks, problem] of [
    [[{ name: 'a' }], 'exactly one of'],
    [[{ name: 'a', port: 80, command: ['true'] }], 'exactly one of'],
    [[{ name: 'a', port: 80, period: '10ms' }], 'at least 1s'],
    [[{ name: 'a', url: 'file:///etc/passwd' }], 'should match'],
    [
      [
        { name: 'a', port: 80 },
        { name: 'a', port: 81 },
      ],
      'duplicate entries for key [name="a"]',
    ],
  ] as any)
    assert.match((await rejection(fleet.addDevice('odd', { health: { checks } }))).message, problem);
});

test('a command, a port and a URL become conditions; only critical ones decide Ready, the first with its reason', async (context) => {
  const flag = join(scratchDirectory(), 'broken');
  const port = await freePort();
  const checks = [
    { name: 'minor', command: ['no-such-program'], ...QUICK },
    {
      name: 'disk',
      command: ['sh', '-c', `test ! -e ${flag} || { printf '\\033[31mfull'; exit 1; }`],
      critical: true,
      ...QUICK,
    },
    { name: 'port', port, critical: true, ...QUICK },
    { name: 'web', url: `http://127.0.0.1:${port}/health?deep`, ...QUICK },
  ];
  const agent = fleet.startAgent(context, await fleet.addDevice('box', { health: { checks } }), [
    '--allow=exec',
    '--reserve=cpu=250m,memory=64Mi',
  ]);
  const closed = await fleet.when('nodes', 'box', (node) => condition(node, 'Ready').reason === 'PortClosed');
  assert.match(condition(closed, 'Ready').message, /^check "port" fails: .*ECONNREFUSED/);
  const { capacity, allocatable } = closed.status;
  assert.is(allocatable.cpu, `${capacity.cpu * 1000 - 250}m`);
  writeFileSync(flag, '');
  const both = await fleet.when(
    'edgedevices',
    'box',
    (device) => condition(device, 'Ready').reason === 'CommandFailed',
  );
  assert.equal(
    [both.status.phase, condition(both, 'Ready').message],
    ['Unhealthy', 'check "disk" fails: [31mfull'],
  );
  assert.match(
    (await fleet.event('box', 'CheckFailing')).message,
    'To do: look for the cause: kubectl exec -it box -n default',
  );

  rmSync(flag);
  const server = http.createServer(({ url }, response) =>
    response.writeHead(url === '/health?deep' ? 204 : 500).end(),
  );
  context.defer(() => server.close());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const well = await fleet.when(
    'edgedevices',
    'box',
    (device) => isReady(device) && checkOf(device, 'web').status === 'True',
  );
  assert.equal([well.status.phase, checkOf(well, 'minor').status], ['Running', 'False']);
  assert.equal(
    well.status.advice.map(({ reason }: any) => reason),
    ['CheckFailing'],
  );

  // Neither unchanged results nor an agent that starts with none cost a write.
  await settledWrites(fleet);
  // The control plane is still taking its own taints off, which changes the Node's version and the taints' owner.
  const ours = async () => {
    const { metadata, status } = await fleet.get('nodes', 'box');
    const writes = metadata.managedFields.filter(({ manager }: any) => manager === 'motelet');
    return [status, writes.map(({ time }: any) => time)];
  };
  const before = await ours();
  await agent.kill();
  agent.start();
  await until(
    'it to be back',
    async () => (await fleet.kubectl(['exec', 'box', '--', 'sleep', '1'])).code === 0,
  );
  assert.equal(await ours(), before);
});

test('thresholds count failures and successes in a row', async (context) => {
  const runs = join(scratchDirectory(), 'runs');
  // Passes, fails once, passes, fails twice, passes once, fails, and then passes for good.
  const script = `echo >> ${runs}; n=$(wc -l < ${runs}); echo run $n; case $n in 3|5|6|8) exit 1;; esac`;
  const checks = [
    { name: 'app', command: ['sh', '-c', script], period: '1s', failureThreshold: 2, successThreshold: 2 },
  ];
  fleet.startAgent(context, await fleet.addDevice('flaky', { health: { checks } }));
  const failing = await fleet.when('nodes', 'flaky', (node) => checkOf(node, 'app').status === 'False');
  assert.is(checkOf(failing, 'app').message, 'check "app" fails: run 6');
  await fleet.when('nodes', 'flaky', (node) => checkOf(node, 'app').status === 'True');
  assert.ok(Number((await fleet.kubectl(['exec', 'flaky', '--', 'grep', '-c', '', runs])).stdout) >= 10);
});

test('a check that is removed takes its condition and its verdict along', async (context) => {
  await simulate(
    context,
    fleet,
    await addSite(fleet, 'once', 1, {
      health: { checks: [{ name: 'app', command: ['false'], critical: true, ...QUICK }] },
    }),
  );
  await phase('once-1', 'Unhealthy');
  await fleet.patch('edgedevices', 'once-1', { spec: { health: null } });
  for (const kind of ['nodes', 'edgedevices'] as const)
    await fleet.when(kind, 'once-1', (each) => isReady(each) && !checkOf(each, 'app'));
  assert.is((await fleet.get('edgedevices', 'once-1')).status.advice, undefined);
});

test('a check that the owner does not allow, or a basic device cannot run, is Unknown and says so', async (context) => {
  const health = { checks: [{ name: 'app', command: ['false'], critical: true, ...QUICK }] };
  fleet.startAgent(context, await fleet.addDevice('locked', { health }), ['--allow=host']);
  await online(context, fleet, 'tiny', { health });
  for (const [name, reason, message] of [
    ['locked', 'NotAllowed', 'must add "exec"'],
    ['tiny', 'NotSupported', 'runs no checks'],
  ] as const) {
    const device = await fleet.when('edgedevices', name, (each) => checkOf(each, 'app').reason === reason);
    assert.equal([device.status.phase, checkOf(device, 'app').status], ['Running', 'Unknown']);
    assert.match(device.status.advice[0].problem, message);
  }
});

test('unhealthy devices that opted in are cordoned within the budget, and uncordoned when they are well', async (context) => {
  await simulate(context, fleet, await addSite(fleet, 'sick', 3));
  for (const name of ['sick-1', 'sick-2']) {
    await makeIt(name, 'false');
    await fleet.when('nodes', name, isCordoned);
  }
  await fleet.event('sick-1', 'Cordoned');
  await makeIt('sick-3', 'false');
  assert.match((await fleet.event('sick-3', 'NotCordoned')).message, '--cordon-budget of 2');
  assert.not(isCordoned(await fleet.get('nodes', 'sick-3')));
  await makeIt('sick-1', 'true');
  await fleet.when(
    'nodes',
    'sick-1',
    (node) => !isCordoned(node) && !node.metadata.annotations['motelet.dev/cordoned'],
  );
  await fleet.when('nodes', 'sick-3', isCordoned);
  for (const name of ['sick-2', 'sick-3']) await fleet.remove('edgedevices', name);
});

test("an operator's cordon is never undone, and an operator's uncordon is not fought", async (context) => {
  // The fourth stays well, since a namespace's last device is not cordoned.
  await simulate(context, fleet, await addSite(fleet, 'hand', 4));
  const mark = (node: any) => node.metadata.annotations['motelet.dev/cordoned'];
  await fleet.kubectl(['cordon', 'hand-1']);
  for (const name of ['hand-1', 'hand-2', 'hand-3']) await makeIt(name, 'false');
  await phase('hand-1', 'Unhealthy');
  for (const name of ['hand-2', 'hand-3']) await fleet.when('nodes', name, isCordoned);
  await fleet.kubectl(['uncordon', 'hand-2']);
  assert.not(isCordoned(await fleet.when('nodes', 'hand-2', (node) => mark(node) === 'overruled')));
  await fleet.kubectl(['cordon', 'hand-2']);
  await fleet.gateway.stop();
  for (const verb of ['uncordon', 'cordon']) await fleet.kubectl([verb, 'hand-3']);
  await fleet.startGateway();
  for (const name of ['hand-1', 'hand-2', 'hand-3']) {
    await makeIt(name, 'true');
    await phase(name, 'Running');
    assert.ok(isCordoned(await fleet.when('nodes', name, (node) => !mark(node))), name);
  }
});

test.run();
