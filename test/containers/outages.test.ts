import '../support/own-network.ts';
import { once } from 'node:events';
import { rmSync, watch } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { isOver } from '../../src/kube/pod-facts.ts';
import { BUSYBOX, startBox } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { condition, ending, isReady } from '../support/objects.ts';
import { linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('containers through outages');
let fleet: ContainerFleet;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
});

/** A device on a box of its own. Its pods share `directory` with the test, at the same path. */
async function device(context: Context, name: string) {
  const box = await startBox(context);
  const directory = sharedDirectory();
  const agent = await fleet.addBoxDevice(context, box, name, { allow: 'containers,host,host-path' });
  const mounts = { volumeMounts: [{ name: 'shared', mountPath: directory }] };
  const volumes = [{ name: 'shared', hostPath: { path: directory } }];
  const file = (leaf: string) => join(directory, leaf);
  async function run(role: string, script: string, spec: object = {}) {
    const containers = [busybox(`echo >>${file(`${role}.runs`)}; ${script}`, mounts)];
    await fleet.runPod(`${name}-${role}`, name, '', { volumes, containers, ...spec });
    await until('it to begin', () => linesOf(file(`${role}.runs`)).length);
    return fleet.when('pods', `${name}-${role}`, isReady);
  }
  const running = async () =>
    (await box.shell('podman ps --format "{{.Names}}"')).split('\n').filter(Boolean);
  return {
    box,
    agent,
    file,
    run,
    running,
    mounts,
    volumes,
    runsOf: (role: string) => linesOf(file(`${role}.runs`)).length,
  };
}

const engineIs = (node: string, status: string) =>
  Promise.all(
    (['nodes', 'edgedevices'] as const).map((kind) =>
      fleet.when(kind, node, (each) => condition(each, 'ContainerEngineReady')?.status === status),
    ),
  );

test('while the engine is stopped new pods wait and running ones go on; all recover when it returns', async (context) => {
  const { box, file, run, running, runsOf } = await device(context, 'stopped');
  await run('job', `echo before; ${waitFor(file('go'))}; echo during; exit 3`);
  await run('service', IDLE, { restartPolicy: 'Always' });
  const doomed = await run('doomed', IDLE);
  await box.stopEngine();
  const [node] = await engineIs('stopped', 'False');
  assert.match(condition(node, 'ContainerEngineReady').message, box.socket);
  assert.ok(isReady(node));
  await fleet.runContainer('waiter', 'stopped', 'true');
  await fleet.waitsWith('waiter', 'ContainerEngineUnavailable');
  await fleet.runPod('process', 'stopped', 'true');
  await fleet.podPhase('process', 'Succeeded');
  await fleet.remove('pods', 'stopped-doomed', { gracePeriodSeconds: 0 });
  touch(file('go'));
  await until('the job to end', async () => (await running()).length === 2);
  await box.startEngine();
  await engineIs('stopped', 'True');
  await fleet.podPhase('waiter', 'Succeeded');
  assert.is(ending(await fleet.podPhase('stopped-job', 'Failed')).exitCode, 3);
  assert.is((await fleet.kubectl(['logs', 'stopped-job'])).stdout, 'before\nduring\n');
  await until(
    'the deleted pod to be killed',
    async () => !(await running()).join().includes(doomed.metadata.uid),
  );
  await fleet.shows('stopped-service', 'echo reached', 'reached\n');
  assert.equal([runsOf('job'), runsOf('service')], [1, 1]);
});

test('a job runs once though the engine dies just as it starts', async (context) => {
  const { box, file, mounts, volumes, runsOf } = await device(context, 'abrupt');
  for (const role of ['a', 'b', 'c']) {
    const begun = watch(file(''));
    const stopped = once(begun, 'change').then(() => box.stopEngine());
    await fleet.runPod(`abrupt-${role}`, 'abrupt', '', {
      volumes,
      containers: [busybox(`echo >>${file(`${role}.runs`)}; sleep 1`, mounts)],
    });
    await stopped.finally(() => begun.close());
    await box.startEngine();
    const { status } = await fleet.when('pods', `abrupt-${role}`, isOver);
    assert.ok(status.phase === 'Succeeded' || status.reason === 'Interrupted', status.message);
    assert.is(runsOf(role), 1);
  }
});

test('an agent that starts with no engine says where it looked, and finds one in a usual place later', async (context) => {
  const box = await startBox(context);
  const agent = await fleet.addBoxDevice(context, box, 'seeker', { flags: [] });
  const [node] = await engineIs('seeker', 'False');
  assert.match(
    condition(node, 'ContainerEngineReady').message,
    /podman\.sock or \/run\/docker\.sock.*--engine/,
  );
  await fleet.runContainer('sought', 'seeker', 'true');
  await fleet.waitsWith('sought', 'ContainerEngineUnavailable');
  await box.shell(`ln -s ${box.socket} /run/docker.sock`);
  await fleet.podPhase('sought', 'Succeeded');
  assert.is(agent.logged().filter(({ msg }) => msg === 'no container engine').length, 1);
});

test('containers outlive a killed agent: one copy of each, with their exit codes and every line once', async (context) => {
  const { agent, file, run, running, runsOf } = await device(context, 'crash');
  await run('job', `${waitFor(file('go'))}; echo unseen; exit 4`);
  await run('counter', `n=0; until [ -e ${file('stop')} ]; do echo $((n += 1)); sleep 0.001; done`);
  await run('service', IDLE, { restartPolicy: 'Always' });
  for (const hasEnded of [false, true]) {
    await agent.kill();
    if (hasEnded) touch(file('go'));
    await until('the containers', async () => (await running()).length === (hasEnded ? 2 : 3));
    agent.start();
    await fleet.shows('crash-counter', 'echo reached', 'reached\n');
  }
  assert.is(ending(await fleet.podPhase('crash-job', 'Failed')).exitCode, 4);
  assert.is((await fleet.kubectl(['logs', 'crash-job'])).stdout, 'unseen\n');
  touch(file('stop'));
  const numbers = (await fleet.outputOf('crash-counter')).trim().split('\n').map(Number);
  assert.equal(
    numbers,
    numbers.map((_, index) => index + 1),
  );
  assert.equal(['job', 'counter', 'service'].map(runsOf), [1, 1, 1]);
});

test('after a power cut with no link, a service starts again with its files and address, and a job does not', async (context) => {
  const { box, agent, file, run, runsOf, mounts, volumes } = await device(context, 'dark');
  await fleet.create('secrets', 'dark', { stringData: { word: 'kept\n' } });
  const volumeMounts = [...mounts.volumeMounts, { name: 'secret', mountPath: '/secret' }];
  const script = `echo $(cat /secret/word) $(hostname -i) >>${file('service.runs')}; ${IDLE}`;
  await run('job', IDLE, { restartPolicy: 'OnFailure' });
  await run('service', '', {
    restartPolicy: 'Always',
    volumes: [...volumes, { name: 'secret', secret: { secretName: 'dark' } }],
    containers: [busybox(script, { volumeMounts }), busybox(IDLE, { name: 'other' })],
  });
  agent.link.cut();
  await box.cutPower();
  agent.start();
  await until('the service to start again', () => runsOf('service') === 2);
  const [before, after] = linesOf(file('service.runs'));
  assert.match(before!, /^kept 10\./);
  assert.is(after, before);
  agent.link.restore();
  assert.is((await fleet.podPhase('dark-job', 'Failed')).status.reason, 'Interrupted');
  assert.is(runsOf('job'), 1);
});

test("an agent that has lost its state removes its own containers, and nobody else's", async (context) => {
  const { box, agent, run, running, runsOf } = await device(context, 'wiped');
  await box.shell(`podman run -d --network none --name owners ${BUSYBOX} sleep 3600`);
  await fleet.addBoxDevice(context, box, 'neighbour');
  const { metadata } = await fleet.runContainer('neighbours', 'neighbour', IDLE);
  await fleet.when('pods', 'neighbours', isReady);
  await run('job', IDLE);
  await agent.kill();
  rmSync(agent.stateDirectory, { recursive: true });
  agent.start();
  assert.is((await fleet.podPhase('wiped-job', 'Failed')).status.reason, 'Interrupted');
  await until('its container to go', async () => (await running()).length === 2);
  assert.match((await running()).sort().join(), new RegExp(`${metadata.uid}_main,owners$`));
  assert.is(runsOf('job'), 1);
});

test('when the owner withdraws a word, the pods that needed it are stopped', async (context) => {
  const { box, agent, run, running } = await device(context, 'withdrawn');
  await run('service', IDLE, { restartPolicy: 'Always' });
  await agent.stop();
  fleet.startAgent(context, agent.login, ['--allow=host', `--engine=${box.socket}`], box.enter);
  assert.is((await fleet.podPhase('withdrawn-service', 'Failed')).status.reason, 'NotAllowed');
  assert.equal(await running(), []);
});

test.run();
