import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { startDevice } from '../support/devices.ts';
import { addSite, asOperator, jobShows, podsOfJob, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { BIN } from '../support/motelet.ts';
import { hostContainer } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('motelet run, job and status');
let fleet: Fleet;
const operator = (...args: string[]) => asOperator(fleet, ...args);

test.before(async (context) => {
  fleet = await startFleet(context);
  const [agent, basic] = await addSite(fleet, 'north', 2);
  await startDevice(context, fleet, 'agent', agent!);
  await startDevice(context, fleet, 'basic', basic!);
});

test('run groups identical output from a full and a basic device, takes the command literally, and exits with 0', async () => {
  const script = 'echo "$(echo sub)" \'$$ $(HOSTNAME)\'; printf "\\033[2Jcleared\\n"';
  const { code, stdout, stderr } = await operator('run', '-l', 'site=north', '--', 'sh', '-c', script);
  assert.is(
    stdout,
    '== Succeeded on 2 devices: north-1, north-2\n  sub $$ $(HOSTNAME)\n  [2Jcleared\n\nSucceeded: it succeeded on 2 devices\n',
  );
  assert.match(stderr, '2 succeeded, 0 failed, 0 running, 0 waiting');
  assert.is(code, 0);
});

test('the result is the last 4 KiB of the output, and a failure exits with 1', async () => {
  const { code, stdout } = await operator(
    'run',
    '-l',
    'site=north',
    '--keep-going',
    '-o',
    'json',
    '--',
    'sh',
    '-c',
    'seq 5000; exit 7',
  );
  const { phase, succeeded, failed } = JSON.parse(stdout);
  const output = Array.from({ length: 5000 }, (_, at) => `${at + 1}\n`)
    .join('')
    .slice(-4096);
  assert.equal(failed, [
    { devices: ['north-1', 'north-2'], reason: 'Error', message: 'exit code 7', output },
  ]);
  assert.equal([code, phase, succeeded], [1, 'Failed', []]);
});

test('a failed canary halts it, and job retry takes it on', async () => {
  const { code, stdout, stderr } = await operator(
    'run',
    '-l',
    'site=north',
    '--name=typo',
    '--',
    'no-such-program',
  );
  assert.match(
    stdout,
    /== FAILED on 1 device \(StartError: .*not found.*\): north-\d\n\n== Waiting for 1 device.*\n\nHalted: a canary failed/,
  );
  assert.match(stderr, 'motelet job retry typo -n default');
  assert.is(code, 1);
  assert.is((await operator('job', 'retry', 'typo')).code, 0);
  await jobShows(fleet, 'typo', { phase: 'Halted', observedRetry: 1, failed: 1 });
  assert.is((await podsOfJob(fleet, 'typo')).length, 2);
});

test('offline devices are listed apart with exit code 2, and follow --wait sees them catch up', async (context) => {
  await fleet.createNamespace('strict', { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
  const [on, off] = await addSite(fleet, 'strict/west', 2);
  await simulate(context, fleet, [on!]);
  const first = await operator('run', '--all', '-n', 'strict', '--name=west', '--', 'echo', 'hi');
  assert.match(
    first.stdout,
    '== Succeeded on 1 device: west-1\n  hi\n\n== Waiting for 1 device (1 DeviceOffline): west-2',
  );
  assert.is(first.code, 2);
  const following = operator('job', 'follow', 'west', '-n', 'strict', '--wait');
  await simulate(context, fleet, [off!]);
  const { code, stdout } = await following;
  assert.equal([code, stdout.split('\n')[0]], [0, '== Succeeded on 2 devices: west-1, west-2']);
});

test('Ctrl-C leaves the job running and says how to follow or cancel it', async (context) => {
  const child = spawn(
    process.execPath,
    [BIN, 'run', '-l', 'site=north', '--name=long', '--', 'sleep', '600'],
    { env: { KUBECONFIG: fleet.plane.kubeconfig } },
  );
  context.defer(() => child.kill('SIGKILL'));
  const ended = Promise.all([text(child.stderr), once(child, 'close')]);
  await jobShows(fleet, 'long', { running: 1 });
  child.kill('SIGINT');
  const [stderr, [code]] = await ended;
  assert.match(stderr, 'motelet job follow long -n default --wait\n  motelet job cancel long -n default');
  assert.is(code, 130);
  await operator('job', 'suspend', 'long');
  await jobShows(fleet, 'long', { phase: 'Suspended', running: 1 });
  await operator('job', 'resume', 'long');
  assert.is((await operator('job', 'follow', 'long', '--timeout=1s')).code, 2);
  assert.is((await operator('job', 'cancel', 'long')).code, 0);
  await until('its pod to go', async () => (await podsOfJob(fleet, 'long')).length === 0, {
    timeoutMs: 45_000,
  });
});

test('bad input is one line, and runs nothing', async () => {
  assert.match((await operator('run', '--all', 'df', '-h')).stderr, 'put -- before');
  for (const [args, problem] of [
    [['run', '--', 'true'], 'say where to run it'],
    [['run', '-l', '', '--', 'true'], 'Expected a selector'],
    [['job', 'follow', 'absent'], 'there is no fleet job default/absent'],
    [['status', 'absent'], 'there is no device default/absent'],
  ] as const) {
    const { code, stderr } = await operator(...args);
    assert.equal([code, stderr.includes(problem), stderr.split('\n').length], [1, true, 2], stderr);
  }
  const { code, stdout } = await operator('run', '-l', 'site=nowhere', '--', 'true');
  assert.equal([code, stdout], [1, 'Failed: no device of namespace default matches\n']);
});

test('the example FleetJob runs, and kubectl can wait for it', async () => {
  await fleet.kubectl(['apply', '-f', packageFile('deploy/examples/fleet-job.yaml')]);
  assert.is((await fleet.kubectl(['wait', '--for=condition=Complete', 'fleetjob/disk-usage'])).code, 0);
  assert.match(
    (await fleet.kubectl(['get', 'fleetjob', 'disk-usage'])).stdout,
    /disk-usage +Succeeded +2 +0 +0 +2 +0/,
  );
});

test('status shows phases, capacity and who needs attention; with a name, why', async (context) => {
  await fleet.createNamespace('shop');
  const logins = await addSite(fleet, 'shop/till', 4);
  await simulate(context, fleet, logins.slice(0, 2));
  await (await simulate(context, fleet, logins.slice(2, 3))).stop();
  await fleet.when('edgedevices', 'shop/till-3', ({ status }) => status.phase === 'Offline');
  const resources = { requests: { cpu: '1500m', memory: '256Mi' } };
  await fleet.runPod('shop/app', 'till-1', '', {
    containers: [hostContainer('sleep infinity', { resources })],
  });
  const { stdout } = await operator('status', '-n', 'shop');
  assert.match(stdout, '4 devices in namespace shop: 2 Running, 1 Offline, 1 Pending\n');
  assert.match(stdout, /cpu +1.5 \(13%\) +12 +6.5\n/);
  assert.match(stdout, /memory +256 MiB \(8%\) +3 GiB +1.8 GiB\n/);
  assert.match(stdout, /2 devices need attention[^]*Stopped \(1\): till-3/);
  assert.match(stdout, 'NeverConnected (1): till-4');
  const all = JSON.parse((await operator('status', '-A', '-l', 'site in (north,till)', '-o', 'json')).stdout);
  assert.equal([all.devices, all.phases.Running, all.attention.length], [6, 4, 2]);
  const one = (await operator('status', 'till-3', '-n', 'shop')).stdout;
  assert.match(
    one,
    /^shop\/till-3 is Offline: the device said goodbye\n\nProblem: .*\nTo do: +start its agent again/,
  );
  assert.match((await operator('status', 'till-1', '-n', 'shop')).stdout, /\nshop\/app +(Pending|Running)/);
});

test('status does not take the word of a gateway that has gone', async () => {
  await fleet.gateway.kill();
  // As the control plane does once the Lease has lapsed.
  const conditions = [{ type: 'Ready', status: 'Unknown', reason: 'NodeStatusUnknown' }];
  await fleet.admin.patch('/api/v1/nodes/north-1/status', 'strategic', { status: { conditions } });
  assert.match((await operator('status')).stdout, 'NoGateway (1): north-1');
  assert.match((await operator('status', 'north-1')).stdout, /is Unknown: no gateway[^]*motelet doctor/);
});

test.run();
