import '../support/own-network.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { isOver } from '../../src/kube/pod-facts.ts';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { ending, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('containers through an orderly reboot');
let fleet: ContainerFleet;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
});

async function device(context: Context, name: string) {
  const directory = sharedDirectory();
  const file = (leaf: string) => join(directory, leaf);
  const box = await startBox(context);
  const systemSays = (state: string) =>
    writeFileSync(file('systemctl'), `#!/bin/sh\necho ${state}\n`, { mode: 0o755 });
  systemSays('offline');
  const login = await fleet.addBoxDevice(context, box, name, { allow: 'containers,host-path' });
  await login.stop();
  const start = () =>
    fleet.startAgent(
      context,
      login.login,
      ['--allow=containers,host-path', `--engine=${box.socket}`],
      [...box.enter, `PATH=${directory}:${process.env.PATH}`],
    );
  async function run(role: string, script: string, restartPolicy: string) {
    const volumeMounts = [{ name: 'shared', mountPath: directory }];
    await fleet.runPod(`${name}-${role}`, name, '', {
      restartPolicy,
      volumes: [{ name: 'shared', hostPath: { path: directory } }],
      containers: [busybox(`echo >>${file(role)}; ${script}`, { volumeMounts })],
    });
    await fleet.when('pods', `${name}-${role}`, isReady);
  }
  const pids = async () =>
    (await box.shell('podman inspect --format {{.State.Pid}} $(podman ps -q)'))
      .trim()
      .split('\n')
      .map(Number);
  return { box, start, systemSays, file, run, pids, runsOf: (role: string) => linesOf(file(role)).length };
}

async function bootAgain(box: Box) {
  // Podman has the exit codes only once it has looked.
  await box.shell('podman ps --all');
  await box.cutPower();
  // An end that seems to lie in the present boot would be taken for one that the engine has made up.
  await box.shell('echo 0.01 0.01 >/run/uptime; mount --bind /run/uptime /proc/uptime');
}

interface Scene {
  agent: ReturnType<ContainerFleet['startAgent']>;
  box: Box;
  systemSays: (state: string) => void;
  name: string;
}

/** What comes before SIGTERM to all that is left. */
const BEGINNINGS: Record<string, (scene: Scene) => unknown> = {
  'agent-first': ({ agent }) => agent.stop(),
  'all-at-once': () => {},
  'agent-dead': ({ agent }) => agent.kill(),
  // The stubborn one holds the engine up, long after the others have ended.
  'engine-first': ({ box }) => box.shell('podman stop --all --time 3'),
  async systemd({ box, systemSays, name }) {
    systemSays('stopping');
    await box.shell(`podman kill --signal TERM --all`);
    await fleet.when('pods', `${name}-polite`, isOver);
  },
};

for (const [name, begin] of Object.entries(BEGINNINGS)) {
  test(`${name}: jobs are Interrupted after one run, whatever they exit with, and a service comes back`, async (context) => {
    const { box, start, systemSays, run, pids, runsOf } = await device(context, name);
    const agent = start();
    await Promise.all([
      run('polite', IDLE, 'Never'),
      run('retried', 'trap "exit 1" TERM; sleep 600 & wait', 'OnFailure'),
    ]);
    const willing = await pids();
    await run('stubborn', 'exec sleep 600', 'Always');
    await begin({ agent, box, systemSays, name });
    box.signalAll('SIGTERM');
    await until('the jobs and the agent to end', () => !willing.some(isAlive) && !agent.isRunning);
    await bootAgain(box);
    systemSays('offline');
    const before = runsOf('stubborn');
    start();
    for (const role of ['polite', 'retried'])
      assert.is((await fleet.when('pods', `${name}-${role}`, isOver)).status.reason, 'Interrupted');
    await until('the service', () => runsOf('stubborn') > before);
    assert.equal(['polite', 'retried'].map(runsOf), [1, 1]);
  });
}

test('a job that ends while the agent is stopped keeps its exit code, if the machine stays up', async (context) => {
  const { start, run, file, pids } = await device(context, 'restart');
  const agent = start();
  await run('job', `${waitFor(file('go'))}; exit 3`, 'Never');
  const running = await pids();
  await agent.stop();
  touch(file('go'));
  await until('it to end', () => !running.some(isAlive));
  start();
  assert.is(ending(await fleet.podPhase('restart-job', 'Failed')).exitCode, 3);
});

test('a job that ended by itself with no agent to see it keeps its exit code through a power cut', async (context) => {
  const { box, start, run, file, pids } = await device(context, 'early');
  const agent = start();
  await run('job', `${waitFor(file('go'))}; exit 3`, 'Never');
  const running = await pids();
  await agent.kill();
  touch(file('go'));
  await until('it to end', () => !running.some(isAlive));
  // conmon stores the code a moment after the process has gone.
  await until('Podman to have its exit code', async () =>
    (await box.shell('podman ps -aq --filter exited=3')).trim(),
  );
  await bootAgain(box);
  start();
  assert.is(ending(await fleet.podPhase('early-job', 'Failed')).exitCode, 3);
});

test.run();
