import '../support/own-network.ts';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { readProcessTable } from '../../devices/system/process-table.ts';
import { commandsFileOf } from '../../devices/system/running-commands.ts';
import { readSystemFile } from '../../devices/system/system-info.ts';
import { startBox } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet } from '../support/container-fleet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { isAlive, sharedDirectory, touch } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { inTerminal } from '../support/terminal.ts';
import { until } from '../support/until.ts';

const test = suite('what a killed agent leaves behind');

test('the next agent kills its execs, terminals, probes, hooks and checks, and nothing else', async (context) => {
  const fleet = await startContainerFleet(context);
  const directory = sharedDirectory();
  const stop = join(directory, 'stop');
  context.defer(() => touch(stop));
  /** A shell that is found by its name, ignores a hang-up and writes nothing, so only a kill or the test's end ends it. */
  const stubborn = (name: string) =>
    `sh -c 'trap "" HUP; until [ -e ${stop} ] || [ ! -d ${directory} ]; do sleep 1; done; : ${name}.'`;
  const pidOf = (name: string) =>
    readProcessTable().find(({ pid }) => {
      const line = readSystemFile(`/proc/${pid}/cmdline`);
      return line.startsWith('sh\0-c\0trap') && line.includes(stop) && line.includes(`: ${name}.`);
    })?.pid;
  const doomed = ['check'];
  const checks = [{ name: 'slow', command: ['sh', '-c', stubborn('check')], period: '60s', timeout: '60s' }];
  const box = await startBox(context);
  const agent = await fleet.addBoxDevice(context, box, 'box', {
    allow: 'containers,host,host-path,exec',
    spec: { health: { checks } },
  });
  const volumes = [{ name: 'shared', hostPath: { path: directory } }];
  const volumeMounts = [{ name: 'shared', mountPath: directory }];
  for (const [pod, container] of Object.entries({ container: busybox, process: hostContainer })) {
    const action = (role: string) => ({ exec: { command: ['sh', '-c', stubborn(`${pod}-${role}`)] } });
    const livenessProbe = { ...action('probe'), timeoutSeconds: 600 };
    const containers = [
      container(stubborn(pod), { volumeMounts, livenessProbe }),
      container(IDLE, { name: 'hooked', volumeMounts, lifecycle: { postStart: action('hook') } }),
    ];
    await fleet.runPod(pod, 'box', '', { volumes, containers: [containers[0]] });
    await fleet.runPod(`${pod}-hooked`, 'box', '', { volumes, containers: [containers[1]] });
    doomed.push(`${pod}-probe`, `${pod}-hook`);
  }
  const pods = ['box', 'container', 'process'];
  for (const pod of pods) {
    await fleet.when('pods', pod, isReady);
    const exec = (script: string, ...flags: string[]) => ['exec', ...flags, pod, '--', 'sh', '-c', script];
    await fleet.kubectl(exec(`${stubborn(`${pod}-daemon`)} >/dev/null 2>&1 &`));
    // The first shell dies of its next write, and leaves the child on its own.
    const orphan = `${stubborn(`${pod}-orphan`)} & while echo; do sleep 0.1; done`;
    fleet.spawnKubectl(context, exec(`exec env -i PATH=$PATH ${stubborn(`${pod}-bare`)}`));
    fleet.spawnKubectl(context, exec(orphan)).stdout.resume();
    const onTerminal = exec(`${stubborn(`${pod}-terminal`)} & while echo; do sleep 0.1; done`, '-it');
    await inTerminal(context, [fleet.binaries.kubectl, ...fleet.kubectlFlags, ...onTerminal]);
    doomed.push(`${pod}-bare`, `${pod}-orphan`, `${pod}-terminal`);
  }
  const spared = ['container', 'process', ...pods.map((pod) => `${pod}-daemon`)];
  const pids = new Map<string, number>();
  for (const name of [...doomed, ...spared]) pids.set(name, await until(`${name} to run`, () => pidOf(name)));
  const onRecord = () => box.shell(`cat ${commandsFileOf(agent.stateDirectory)}`);
  await until('the engine to name their pids', async () => !(await onRecord()).includes('"leaders":[]'));
  const alive = (names: string[]) => names.filter((name) => isAlive(pids.get(name)!));

  await agent.kill();
  assert.equal(alive(doomed), doomed);
  agent.start();
  await until('them to be killed', () => alive(doomed).length === 0 || Promise.reject(alive(doomed)));
  assert.equal(alive(spared), spared);
});

test.run();
