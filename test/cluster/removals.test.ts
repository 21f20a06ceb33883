import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { pathOf } from '../../src/kube/paths.ts';
import { ABANDONED_LABEL } from '../../src/controllers/pods/basic/abandoned-jobs.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { isAlive, linesOf, sharedDirectory, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite('removing namespaces and Motelet, under running pods');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

/** A script that runs until it is killed. */
function endless() {
  const directory = sharedDirectory();
  const runs = join(directory, 'runs');
  return {
    script: `echo $$$$ >> ${runs}; ${waitFor(join(directory, 'never'))}`,
    pid: async () => Number(await until('it to start', () => linesOf(runs)[0])),
  };
}

async function runEndless(key: string, node: string, spec = {}) {
  const { script, pid } = endless();
  await fleet.runPod(key, node, script, spec);
  await fleet.podPhase(key, 'Running');
  return pid();
}

async function connect(context: Context, key: string, kind: 'agent' | 'basic', spec = {}) {
  const login = await fleet.addDevice(key, { connectivity: { offlineAfter: '200ms' }, ...spec });
  const link = await startProxy(context, fleet.ports.mqtt);
  const through = { ...login, url: `mqtt://127.0.0.1:${link.port}` };
  const basic = kind === 'basic' ? await new BasicDevice(context, through).connect() : undefined;
  if (!basic) fleet.startAgent(context, through);
  const { status, spec: stored } = await fleet.when('edgedevices', key, (device) => device.status.nodeName);
  await fleet.nodeReady(status.nodeName);
  return {
    node: status.nodeName,
    cut: () => link.cut(),
    /** The link breaks when a basic device answers that its signal has found a process. */
    cutAtKill: () => link.freezeAt((chunk) => chunk.includes('alive\n')).then(() => link.cut()),
    async registerAgain() {
      await fleet.create('edgedevices', key, {
        apiVersion: 'motelet.dev/v1alpha1',
        kind: 'EdgeDevice',
        spec: stored,
      });
      await fleet.when('edgedevices', key, (device) => device.status);
    },
    async goOffline() {
      link.cut();
      await fleet.when('nodes', status.nodeName, (node) => !isReady(node));
    },
    async comeBack() {
      link.restore();
      await basic?.connect();
    },
  };
}

async function createGuardedJob(namespace: string, node: string) {
  const { script, pid } = endless();
  const template = { spec: { nodeName: node, restartPolicy: 'Never', containers: [hostContainer(script)] } };
  await fleet.admin.create(`/apis/batch/v1/namespaces/${namespace}/jobs`, {
    metadata: { name: 'guarded' },
    spec: { ...parse(example('pods', 'podFailurePolicy')), template },
  });
  return pid();
}

const abandoned = async () =>
  (
    await fleet.admin.get<any>(
      `${pathOf('leases', { namespace: 'motelet-system' })}?labelSelector=${ABANDONED_LABEL}`,
    )
  ).items;

const untilGone = (namespace: string) =>
  until(
    `the namespace ${namespace} to go`,
    async () => {
      const left = await fleet.get('namespaces', namespace);
      return !left || Promise.reject(new Error(JSON.stringify(left.status)));
    },
    { timeoutMs: 90_000 },
  );

test('a namespace goes with its offline devices, whatever pods they have, and those stop if the devices are made again', async (context) => {
  await fleet.createNamespace('closing');
  const site = { node: { labels: { site: 'closing' } } };
  const agent = await connect(context, 'closing/held', 'agent', site);
  const basic = await connect(context, 'closing/plain', 'basic', site);
  const away = await connect(context, 'closing/away', 'basic', { connectivity: { offlineAfter: '1h' } });
  await fleet.addDevice('closing/unseen', site);
  const unseen = await fleet.when('edgedevices', 'closing/unseen', ({ status }) => status.nodeName);
  await fleet.runPod('closing/waiting', unseen.status.nodeName, 'true');
  const service = await runEndless('closing/service', agent.node, { restartPolicy: 'Always' });
  const job = await runEndless('closing/job', basic.node);
  const brief = await runEndless('closing/brief', away.node, { terminationGracePeriodSeconds: 2 });
  await createGuardedJob('closing', agent.node);
  await fleet.create('fleetjobs', 'closing/all', {
    apiVersion: 'motelet.dev/v1alpha1',
    kind: 'FleetJob',
    spec: {
      selector: { matchLabels: { site: 'closing' } },
      rollout: { canary: 0 },
      template: { spec: { containers: [hostContainer(endless().script)] } },
    },
  });
  await fleet.when('fleetjobs', 'closing/all', ({ status }) => status.running === 2);
  away.cut();
  await Promise.all([agent.goOffline(), basic.goOffline()]);
  await fleet.remove('namespaces', 'closing');
  await untilGone('closing');
  for (const { node } of [agent, basic, away]) await fleet.gone('nodes', node);
  assert.equal([service, job, brief].map(isAlive), [true, true, true]);
  await fleet.createNamespace('closing');
  const answerLost = away.cutAtKill();
  for (const device of [agent, basic, away]) {
    await device.registerAgain();
    await device.comeBack();
  }
  await until('their pods to be stopped', () => ![service, job, brief].some(isAlive), { timeoutMs: 90_000 });
  // A record goes only once its device has answered, which is after the process has gone.
  await answerLost;
  await until('only the record without an answer to be left', async () => {
    const holders = (await abandoned()).map(({ spec }: any) => spec.holderIdentity);
    return holders.join() === 'closing/away';
  });
  await away.comeBack();
  await until('that record to go too', async () => (await abandoned()).length === 0);
});

test("a namespace with pods on another's offline devices goes, and they stop when those return to a later gateway", async (context) => {
  await fleet.createNamespace('guest', { annotations: { 'motelet.dev/device-namespaces': 'default' } });
  const open = { pod: { allowedNamespaces: ['guest'] } };
  const agent = await connect(context, 'host-agent', 'agent', open);
  const basic = await connect(context, 'host-basic', 'basic', open);
  const guests = [await runEndless('guest/a', agent.node), await runEndless('guest/b', basic.node)];
  const own = await runEndless('own', basic.node);
  await Promise.all([agent.goOffline(), basic.goOffline()]);
  await fleet.remove('namespaces', 'guest');
  await untilGone('guest');
  assert.equal(guests.map(isAlive), [true, true]);
  await fleet.gateway.kill();
  await fleet.startGateway();
  await Promise.all([agent.comeBack(), basic.comeBack()]);
  await until('the guests to be stopped', () => !guests.some(isAlive), { timeoutMs: 60_000 });
  await until('the record of them to go', async () => (await abandoned()).length === 0);
  assert.ok(isAlive(own));
});

test('uninstalling says of no pod that runs on that it has ended, and keeps a guarded Job from a second run', async (context) => {
  const pids: Record<string, number> = {};
  for (const kind of ['agent', 'basic'] as const)
    for (const name of [`${kind}-on`, `${kind}-off`]) {
      const device = await connect(context, name, kind);
      pids[`${name}-pod`] = await runEndless(`${name}-pod`, name);
      if (name.endsWith('-off')) await device.goOffline();
    }
  await createGuardedJob('default', 'agent-on');
  await fleet.runPod('unbegun', 'agent-off', 'true');
  const last: Record<string, any> = {};
  const shows = await observe(context, fleet, 'pods', (pod) => {
    last[pod.metadata.labels?.['job-name'] ?? pod.metadata.name] = pod;
  });
  await fleet.gateway.kill();
  for (const lease of (
    await fleet.admin.get<any>('/apis/coordination.k8s.io/v1/namespaces/motelet-system/leases')
  ).items)
    await fleet.remove('leases', `motelet-system/${lease.metadata.name}`);
  const { code, stderr } = await motelet(['uninstall', '--kubeconfig', fleet.plane.kubeconfig]);
  assert.is(code, 0, stderr);
  assert.match(stderr, /not stopped, and may run on: .*default\/basic-on-pod/);
  await shows((pods) => [...pods.values()].every(({ metadata }) => metadata.deletionTimestamp));
  for (const [name, pid] of Object.entries(pids)) {
    const { phase, reason } = last[name].status;
    assert.equal(
      [isAlive(pid), phase, reason, isReady(last[name]), condition(last[name], 'motelet.dev/Interrupted')],
      [true, 'Unknown', 'Uninstalled', false, undefined],
    );
  }
  assert.equal([last.unbegun.status.phase, last.unbegun.status.reason], ['Failed', 'Uninstalled']);
  assert.is(last.guarded.status.phase, 'Unknown');
  // As the pod garbage collector does, a minute after the Node has gone.
  await fleet.admin.patch(`/api/v1/namespaces/default/pods/${last.guarded.metadata.name}/status`, 'merge', {
    status: { phase: 'Failed' },
  });
  const failure = await until('the Job to fail', async () =>
    condition(await fleet.admin.get('/apis/batch/v1/namespaces/default/jobs/guarded'), 'Failed'),
  );
  assert.is(failure.reason, 'PodFailurePolicy');
});

test.run();
