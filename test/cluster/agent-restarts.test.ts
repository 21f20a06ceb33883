import { execFileSync } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { readProcessTable, treeOf } from '../../devices/system/process-table.ts';
import { readSystemFile } from '../../devices/system/system-info.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { motelet, run } from '../support/motelet.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("pods through the agent's restarts and mishaps");
const SERVICE = { restartPolicy: 'Always' };
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const files = (...names: string[]) =>
  names.map((name) => join(sharedDirectory(), name)) as [string, string, string];
const logsOf = async (...args: string[]) => (await fleet.kubectl(['logs', ...args])).stdout;
const everythingIn = (directory: string) =>
  readdirSync(directory, { recursive: true }).map((name) => join(directory, String(name)));

for (const how of ['kill', 'stop'] as const) {
  test(`after a ${how} of the agent there is exactly one copy of each pod, and exec and deletion reach it`, async (context) => {
    const { agent } = await linkedAgent(context, fleet, how);
    const [pids] = files('pids');
    const names = [1, 2, 3].map((index) => `${how}-${index}`);
    for (const name of names) await fleet.runPod(name, how, `echo $$$$ >> ${pids}; exec sleep 600`, SERVICE);
    await until('all three', () => linesOf(pids).length === 3);
    const programs = treeOf(agent.child.pid, readProcessTable()).map(({ pid }) =>
      readSystemFile(`/proc/${pid}/comm`),
    );
    assert.is(programs.filter((name) => /node|MainThread/.test(name)).length, 1);
    await agent[how]();
    await fleet.when('nodes', how, (node) => !isReady(node));
    agent.start();
    for (const name of names)
      assert.is((await fleet.when('pods', name, isReady)).status.containerStatuses[0].restartCount, 0);
    assert.equal(linesOf(pids).map(Number).map(isAlive), [true, true, true]);
    assert.is(
      (await fleet.kubectl(['exec', names[0]!, '--', 'sh', '-c', 'echo $HOSTNAME'])).stdout,
      `${names[0]}\n`,
    );
    for (const name of names) await fleet.remove('pods', name);
    for (const name of names) await fleet.gone('pods', name);
    assert.equal(linesOf(pids).map(Number).map(isAlive), [false, false, false]);
    await until(
      'its state to be cleared',
      () => readdirSync(join(agent.stateDirectory, 'pods')).length === 0,
    );
  });
}

test('a job that ends with the agent, the gateway and the API server all down runs once, and its result arrives', async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'dark');
  const [go, pids] = files('go', 'pids');
  await fleet.runPod('dark-job', 'dark', `echo $$$$ >> ${pids}; ${waitFor(go)}; seq 1000000; exit 9`);
  await until('the job', () => linesOf(pids).length);
  await fleet.plane.stopApiServer();
  await Promise.all([agent.kill(), fleet.gateway.kill()]);
  touch(go);
  await until('it to end', () => !isAlive(Number(linesOf(pids)[0])));
  await fleet.plane.startApiServer();
  await fleet.startGateway();
  agent.start();
  assert.is(ending(await fleet.podPhase('dark-job', 'Failed')).exitCode, 9);
  assert.equal([linesOf(pids).length, await logsOf('dark-job', '--tail=1')], [1, '1000000\n']);
  const stored = everythingIn(agent.stateDirectory).filter((file) => /log[.\d]*$/.test(file));
  assert.ok(
    stored.reduce((sum, file) => sum + statSync(file).size, 0) < 3.1 * 2 ** 20,
    'the log stayed under its cap',
  );
});

test('an interactive pod can be attached to again after the agent was killed', async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'console');
  await fleet.runPod('cat', 'console', '', {
    containers: [hostContainer('cat', { stdin: true, stdinOnce: true })],
  });
  await fleet.when('pods', 'cat', isReady);
  await agent.kill();
  await fleet.when('pods', 'cat', (pod) => !isReady(pod));
  agent.start();
  await fleet.when('pods', 'cat', isReady);
  assert.is((await fleet.kubectl(['attach', '-iq', 'cat'], { input: 'again\n' })).stdout, 'again\n');
  await fleet.podPhase('cat', 'Succeeded');
});

const MISHAPS = {
  wiped: (state: string) => rmSync(state, { recursive: true }),
  damaged: (state: string) => {
    for (const file of everythingIn(state).filter((name) => name.endsWith('pod.json'))) {
      writeFileSync(file, readFileSync(file, 'utf8').replace('"run"', '"ruN"'));
    }
  },
};
for (const [name, harm] of Object.entries(MISHAPS)) {
  test(`with its state ${name}, a job fails as Interrupted, and a service is replaced by one copy`, async (context) => {
    const { agent } = await linkedAgent(context, fleet, name);
    const [jobs, services] = files('jobs', 'services');
    await fleet.runPod(`${name}-job`, name, `echo $$$$ >> ${jobs}; exec sleep 600`);
    await fleet.runPod(`${name}-service`, name, `echo $$$$ >> ${services}; exec sleep 600`, SERVICE);
    await until('both', () => linesOf(jobs).length && linesOf(services).length);
    await agent.kill();
    harm(agent.stateDirectory);
    agent.start();
    const pod = await fleet.podPhase(`${name}-job`, 'Failed');
    assert.match(condition(pod, 'motelet.dev/Interrupted').message, /lost its record/);
    await fleet.event(`${name}-service`, 'RecordLost');
    await until(
      'one service and no job',
      () =>
        [jobs, services].map((file) => linesOf(file).map(Number).map(isAlive)).join(' ') ===
        'false false,true',
    );
    if (name === 'damaged') assert.match(agent.logText(), /record is damaged/);
  });
}

test('its state is private, holds no Secret of a finished pod, and is not written while idle', async (context) => {
  const { agent, link } = await linkedAgent(context, fleet, 'quiet');
  const probed = hostContainer('sleep 600', {
    livenessProbe: { exec: { command: ['sh', '-c', 'echo >> probes'] }, periodSeconds: 1 },
  });
  await fleet.runPod('probed', 'quiet', '', { containers: [probed] });
  await fleet.runPod('done', 'quiet', '', {
    containers: [hostContainer('true', { env: [{ name: 'A', value: 'swordfish' }] })],
  });
  const { uid } = (await fleet.podPhase('done', 'Succeeded')).metadata;
  await fleet.when('pods', 'probed', isReady);
  const record = JSON.parse(readFileSync(join(agent.stateDirectory, 'pods', uid, 'pod.json'), 'utf8'));
  assert.is(record.version, 1);
  assert.not.match(JSON.stringify(record) + String(Buffer.from(record.spec, 'base64')), 'swordfish');
  assert.is(statSync(agent.stateDirectory).mode & 0o777, 0o700);

  const snapshot = () =>
    everythingIn(agent.stateDirectory)
      .filter((file) => !file.includes('workspace'))
      .map((file) => [file, statSync(file).mtimeMs]);
  const before = snapshot();
  link.reset();
  await until('three probes and a reconnect', async () =>
    (await fleet.kubectl(['exec', 'probed', '--', 'wc', '-c', 'probes'])).stdout.match(/^[3-9]/),
  );
  assert.equal(snapshot(), before);
});

test('a second agent on the same state is refused', async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'single');
  const flags = [
    `--url=${fleet.url}`,
    '--device=a/b',
    '--password-file=-',
    '--allow=host',
    `--state-dir=${agent.stateDirectory}`,
  ];
  const { code, stderr } = await motelet(['agent', ...flags], { input: 'password' });
  assert.is(code, 1);
  assert.match(stderr, /^motelet: another agent \(pid \d+\) uses /);
});

test('the bundle runs by itself, and holds none of the gateway', async () => {
  const alone = join(sharedDirectory(), 'agent.mjs');
  copyFileSync(packageFile('dist/motelet-agent.mjs'), alone);
  const { stderr } = await run(process.execPath, [alone, '--config', 'deploy/examples/agent.yaml']);
  assert.match(stderr, /^motelet: cannot read \/etc\/motelet\/password/);
  for (const foreign of [
    /authorizeForward/,
    /BehaviorSubject/,
    /KubeConfig/,
    /motelet_devices/,
    /\.node["']/,
  ])
    assert.not.match(readFileSync(alone, 'utf8'), foreign);
});

/** A small file system of the test's own needs the permission to mount one. */
function mountSmallDisk(directory: string) {
  try {
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'motelet-test', directory], { stdio: 'ignore' });
    return () => execFileSync('umount', ['-l', directory]);
  } catch {
    return undefined;
  }
}

const FULL_DISK = 'a full disk is reported, stops no pod, crashes nothing, and fixes itself';
const unmount = mountSmallDisk(sharedDirectory());
unmount?.();
if (unmount) {
  test(FULL_DISK, async (context) => {
    const disk = sharedDirectory();
    context.defer(mountSmallDisk(disk)!);
    const agent = fleet.startAgent(context, await fleet.addDevice('full'), [
      '--allow=host',
      `--state-dir=${disk}/state`,
    ]);
    const [go, beats] = files('go', 'beats');
    await fleet.runPod('talkative', 'full', `${waitFor(go)}; seq 300000; echo done > ${beats}; exit 4`);
    await fleet.when('pods', 'talkative', isReady);
    assert.throws(() => writeFileSync(join(disk, 'filler'), Buffer.alloc(2 ** 21)), /ENOSPC/);
    await agent.kill();
    agent.start();
    await fleet.when('nodes', 'full', (node) => condition(node, 'DiskPressure').status === 'True');
    touch(go);
    assert.is(ending(await fleet.podPhase('talkative', 'Failed')).exitCode, 4);
    await fleet.runPod('patient', 'full', 'true');
    await fleet.when('pods', 'patient', ({ status }) => /no space left on device/.test(status.message));
    rmSync(join(disk, 'filler'));
    await fleet.podPhase('patient', 'Succeeded');
    assert.ok(isAlive(agent.child.pid));
  });
} else {
  test.skip(FULL_DISK, 'needs the permission to mount a tmpfs');
}

test.run();
