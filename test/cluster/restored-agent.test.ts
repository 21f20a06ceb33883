import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { runAgent } from '../../devices/agent/agent.ts';
import { isOver } from '../../src/kube/pod-facts.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { copyState } from '../support/state-copy.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite('an agent whose state has gone back in time');
const ALLOW = ['host', 'exec', 'host-path'] as const;
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const reasonsOf = async (name: string) =>
  (await fleet.admin.get<any>(`/api/v1/events?fieldSelector=involvedObject.name=${name}`)).items.map(
    ({ reason }: any) => reason,
  );

/** A device with jobs that each have a start ahead of them, and its agent stopped. */
async function device(context: Context, name: string) {
  const login = await fleet.addDevice(name, {
    connectivity: { offlineAfter: '200ms' },
    pod: { allocatable: 20 },
  });
  const link = await startProxy(context, fleet.ports.mqtt);
  const url = `mqtt://127.0.0.1:${link.port}`;
  const agent = fleet.startAgent(context, { ...login, url }, [`--allow=${ALLOW.join()}`]);
  const directory = sharedDirectory();
  const file = (leaf: string) => join(directory, leaf);
  const pod = (role: string) => `${name}-${role}`;
  const runsOf = (role: string) => linesOf(file(role)).length;
  const counted = (role: string, script = 'true', more?: object) =>
    hostContainer(`echo >>${file(role)}; ${script}`, more);
  const volumes = [{ name: 'late', hostPath: { path: file('late'), type: 'Directory' } }];
  const mounts = { volumeMounts: [{ name: 'late', mountPath: '/late' }] };
  const specs: Record<string, object> = {
    waiting: { volumes, containers: [counted('waiting', 'true', mounts)] },
    between: {
      volumes,
      initContainers: [counted('first', 'true', { name: 'first' })],
      containers: [counted('between', 'true', mounts)],
    },
    retried: { restartPolicy: 'OnFailure', containers: [counted('retried', `[ -d ${file('late')} ]`)] },
    deleted: { volumes, containers: [counted('deleted', 'true', mounts)] },
    running: { volumes, containers: [counted('running', waitFor(file('end')), mounts)] },
  };
  const roles = Object.keys(specs);
  for (const role of roles) await fleet.runPod(pod(role), name, '', specs[role]);
  for (const role of roles)
    await fleet.when('pods', pod(role), ({ status }) =>
      /late|back-off 10s/.test(status.containerStatuses[0].state.waiting.message),
    );
  await agent.stop();

  /** Lets all of them go ahead, and stops the agent again. */
  async function goAhead() {
    mkdirSync(file('late'));
    agent.start();
    for (const role of roles) await fleet.podPhase(pod(role), role === 'running' ? 'Running' : 'Succeeded');
    await fleet.remove('pods', pod('deleted'));
    await fleet.gone('pods', pod('deleted'));
    await agent.stop();
  }

  /** The same agent, with a short wait for the gateway. */
  function startImpatient() {
    const stopping = new AbortController();
    const running = runAgent(
      {
        uplink: {
          credentials: { login: () => ({ url, device: login.username, password: login.password }) },
          keepaliveSeconds: 60,
        },
        stateDirectory: agent.stateDirectory,
        workDirectory: directory,
        engine: undefined,
        allow: [...ALLOW],
        accounts: { passwd: [], group: [] },
        extInfo: [],
        reserved: undefined,
        peripheralRules: { drivers: undefined, paths: [], hosts: [], programs: {}, discover: [] },
        standby: { park: undefined, wake: undefined },
        ephemeral: true,
        version: 'test',
        confirmTimeoutMs: 300,
      },
      { info: () => ({}), serve: async () => {}, isHandingOver: () => false },
      stopping.signal,
    );
    context.defer(() => (stopping.abort(), running));
  }
  return { agent, link, file, pod, roles, goAhead, startImpatient, runs: () => roles.map(runsOf) };
}

for (const asImage of [false, true]) {
  const name = asImage ? 'image' : 'files';
  test(`restored as ${name}, with a gateway to ask, it runs no job again`, async (context) => {
    const { agent, pod, goAhead, runs } = await device(context, name);
    const restore = copyState(agent.stateDirectory, { asImage });
    await goAhead();
    restore();
    agent.start();
    assert.is((await fleet.podPhase(pod('running'), 'Failed')).status.reason, 'Interrupted');
    await fleet.runPod(pod('later'), name, 'true');
    await fleet.podPhase(pod('later'), 'Succeeded');
    assert.equal(runs(), [1, 1, 3, 1, 1]);
    assert.is((await fleet.get('pods', pod('waiting'))).status.phase, 'Succeeded');
  });
}

test('a copy that it can tell for one waits for the gateway, however long that takes', async (context) => {
  const { agent, link, file, pod, goAhead, startImpatient, runs } = await device(context, 'patient');
  const restore = copyState(agent.stateDirectory);
  await goAhead();
  restore();
  link.cut();
  startImpatient();
  const startedAt = performance.now();
  await until('its usual wait to be long over', () => performance.now() > startedAt + 1500);
  touch(file('end'));
  link.restore();
  await fleet.when('pods', pod('running'), isOver);
  assert.equal(runs(), [1, 1, 3, 1, 1]);
});

test('with no gateway to ask and no sign of a copy, jobs go on, and each that ran twice gets a Warning', async (context) => {
  const { agent, link, pod, goAhead, startImpatient, runs } = await device(context, 'dark');
  const restore = copyState(agent.stateDirectory, { asImage: true });
  await goAhead();
  restore();
  link.cut();
  startImpatient();
  await until('the second runs', () => runs().join() === '2,2,4,2,2');
  link.restore();
  for (const role of ['waiting', 'between', 'retried', 'running']) {
    assert.match((await fleet.event(pod(role), 'RanTwice')).message, 'Container "main" ran again');
    assert.is(condition(await fleet.get('pods', pod(role)), 'motelet.dev/RanTwice').status, 'True');
  }
  assert.is((await fleet.get('pods', pod('waiting'))).status.phase, 'Succeeded');
  await until('the device to drop them', () => readdirSync(join(agent.stateDirectory, 'pods')).length === 0);
  assert.match((await fleet.event('dark', 'MayHaveRunTwice')).message, `default/${pod('deleted')}`);
  assert.is((await fleet.podPhase(pod('running'), 'Failed')).status.reason, 'Interrupted');
});

test('jobs that go on with no gateway to ask, from state that is the latest, get no Warning', async (context) => {
  const { link, file, pod, roles, startImpatient, runs } = await device(context, 'honest');
  mkdirSync(file('late'));
  touch(file('end'));
  link.cut();
  startImpatient();
  await until('their runs', () => runs().join() === '1,1,3,1,1');
  link.restore();
  for (const role of roles) await fleet.podPhase(pod(role), 'Succeeded');
  for (const role of roles) assert.not.match((await reasonsOf(pod(role))).join(), /Twice|Restored/);
});

test('a copy that the cluster cannot fault goes on, with a Warning', async (context) => {
  const { agent, file, pod, runs } = await device(context, 'moved');
  copyState(agent.stateDirectory)();
  mkdirSync(file('late'));
  agent.start();
  await fleet.when('pods', pod('running'), isReady);
  for (const role of ['waiting', 'between', 'retried', 'deleted'])
    await fleet.podPhase(pod(role), 'Succeeded');
  await fleet.event(pod('waiting'), 'StateRestored');
  assert.is(condition(await fleet.get('pods', pod('waiting')), 'motelet.dev/StateRestored').status, 'True');
  assert.equal(runs(), [1, 1, 3, 1, 1]);
});

test.run();
