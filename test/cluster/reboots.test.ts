import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { signalProcess } from '../../devices/system/process-table.ts';
import { isOver } from '../../src/kube/pod-facts.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { startMachine, type Machine } from '../support/machine.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('process pods through an orderly reboot');
const POLITE = 'trap "exit 0" TERM; sleep 600 & wait';
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

async function device(context: Context, name: string) {
  const machine = await startMachine(context);
  const login = await fleet.addDevice(name, { pod: { allocatable: 20 } });
  const agent = fleet.startAgent(context, login, undefined, machine.enter);
  const directory = sharedDirectory();
  const file = (leaf: string) => join(directory, leaf);
  const pidsOf = (role: string) => linesOf(file(role)).map(Number);
  const counted = (role: string, script: string) => `echo $$$$ >>${file(role)}; ${script}`;
  return {
    machine,
    agent,
    file,
    counted,
    runsOf: (role: string) => pidsOf(role).length,
    run: async (role: string, script: string, spec?: object) => {
      await fleet.runPod(`${name}-${role}`, name, counted(role, script), spec);
      await until(`${role} to begin`, () => pidsOf(role).length);
    },
    hasEnded: (...roles: string[]) =>
      until(`${roles.join()} to end`, () => !roles.flatMap(pidsOf).some(isAlive)),
    over: (role: string) => fleet.when('pods', `${name}-${role}`, isOver),
  };
}

type Agent = ReturnType<Fleet['startAgent']>;
const BEGINNINGS: Record<string, (agent: Agent, machine: Machine) => unknown> = {
  'agent-first': (agent) => agent.stop(),
  'all-at-once': () => {},
  'agent-dead': (agent) => agent.kill(),
  systemd: (agent, machine) => (machine.setSystemState('stopping'), agent.stop()),
};

for (const [name, begin] of Object.entries(BEGINNINGS)) {
  test(`${name}: jobs are Interrupted after one run, whatever they exit with, and services come back`, async (context) => {
    const { machine, agent, run, counted, runsOf, hasEnded, over, file } = await device(context, name);
    await run('polite', POLITE);
    await run('retried', 'exec sleep 600', { restartPolicy: 'OnFailure' });
    await run('service', POLITE, { restartPolicy: 'Always' });
    const init = hostContainer(counted('init', `[ -e ${file('booted')} ] || { ${POLITE}; }`), {
      name: 'init',
    });
    await fleet.runPod(`${name}-late`, name, POLITE, { restartPolicy: 'Always', initContainers: [init] });
    await until('the init container', () => runsOf('init'));
    await begin(agent, machine);
    machine.signalAll('SIGTERM');
    await hasEnded('polite', 'retried', 'service', 'init');
    await machine.reset();
    touch(file('booted'));
    machine.setSystemState('offline');
    agent.start();
    for (const role of ['polite', 'retried']) {
      const pod = await over(role);
      assert.equal([pod.status.phase, pod.status.reason], ['Failed', 'Interrupted']);
      assert.ok(condition(pod, 'motelet.dev/Interrupted'));
    }
    await fleet.when('pods', `${name}-late`, isReady);
    await until('the service', () => runsOf('service') === 2);
    assert.equal(['polite', 'retried', 'init'].map(runsOf), [1, 1, 2]);
  });
}

test('a sweep that reaches jobs a moment before their supervisors and the agent interrupts them too', async (context) => {
  const { machine, agent, run, runsOf, file, hasEnded, over } = await device(context, 'ragged');
  await run('polite', POLITE);
  await run('retried', 'exec sleep 600', { restartPolicy: 'OnFailure' });
  const begunAt = Date.now();
  await until('them to have run for a while', () => Date.now() > begunAt + 500);
  const rest = machine.processes();
  for (const role of ['polite', 'retried']) process.kill(Number(linesOf(file(role))[0]), 'SIGTERM');
  await sleep(30);
  for (const pid of rest) signalProcess(pid, 'SIGTERM');
  await Promise.all([hasEnded('polite', 'retried'), agent.child.exited]);
  await machine.reset();
  agent.start();
  for (const role of ['polite', 'retried']) assert.is((await over(role)).status.reason, 'Interrupted');
  assert.is(runsOf('retried'), 1);
});

test('a job that fails while systemd is stopping, as for a lost network, is not run again', async (context) => {
  const { machine, run, runsOf, file, over } = await device(context, 'unplugged');
  await run('retried', `${waitFor(file('go'))}; exit 1`, { restartPolicy: 'OnFailure' });
  await run('good', waitFor(file('go')));
  machine.setSystemState('stopping');
  touch(file('go'));
  await until(
    'a verdict',
    async () => runsOf('retried') > 1 || isOver(await fleet.get('pods', 'unplugged-retried')),
  );
  assert.is(runsOf('retried'), 1);
  assert.is((await over('retried')).status.reason, 'Interrupted');
  assert.is((await over('good')).status.phase, 'Succeeded');
});

test('a restart of the agent keeps true exit codes, also of a job that signals its own group', async (context) => {
  const { agent, run, file, hasEnded, over } = await device(context, 'restart');
  await run('plain', `${waitFor(file('go'))}; exit 3`);
  await run('group', `${waitFor(file('go'))}; trap '' TERM; kill 0; exit 0`);
  await agent.stop();
  touch(file('go'));
  await hasEnded('plain', 'group');
  agent.start();
  assert.is(ending(await over('plain')).exitCode, 3);
  assert.is((await over('group')).status.phase, 'Succeeded');
});

test('jobs that ended by themselves while the agent was stopped keep their results through a reboot', async (context) => {
  const { machine, agent, run, file, hasEnded, over } = await device(context, 'early');
  await run('good', waitFor(file('go')));
  await run('bad', `${waitFor(file('go'))}; exit 3`);
  await agent.stop();
  touch(file('go'));
  await hasEnded('good', 'bad');
  const endedAt = Date.now();
  await until('a moment to pass', () => Date.now() > endedAt + 400);
  machine.signalAll('SIGTERM');
  await until('the last process to end', () => machine.processes().length === 0);
  await machine.reset();
  agent.start();
  assert.is((await over('good')).status.phase, 'Succeeded');
  assert.is(ending(await over('bad')).exitCode, 3);
});

test('jobs that are signalled with the whole service are Interrupted, though the boot goes on', async (context) => {
  const { machine, agent, run, hasEnded, over } = await device(context, 'soft');
  await run('polite', POLITE);
  machine.signalAll('SIGTERM');
  await Promise.all([hasEnded('polite'), agent.child.exited]);
  agent.start();
  assert.is((await over('polite')).status.reason, 'Interrupted');
});

test('an agent that stops with no job running leaves no process behind', async (context) => {
  const { machine, agent, run, over } = await device(context, 'tidy');
  await run('brief', 'true');
  await over('brief');
  const commands = machine.processes().map((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8'));
  assert.match(commands.join(), 'motelet-witness');
  await agent.stop();
  await until('nothing to be left', () => machine.processes().length === 0);
});

test.run();
