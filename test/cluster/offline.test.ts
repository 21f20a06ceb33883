import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, killProcessesOf, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('pods while the link is down');
const APPS = '/apis/apps/v1/namespaces/default';
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    controlPlane: { controllerManager: ['--node-monitor-grace-period=4s', '--node-monitor-period=500ms'] },
    gateway: ['--lease-interval=500ms'],
  });
});

const podsOf = async (app: string) =>
  (await fleet.admin.get<any>(`/api/v1/namespaces/default/pods?labelSelector=app=${app}`)).items;

function deploy(name: string, script: string) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { nodeName: name, containers: [hostContainer(script)] } };
  return fleet.admin.create(`${APPS}/deployments`, {
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template },
  });
}

test('a stock workload has no eviction timer, and is the same process when the link returns', async (context) => {
  const { link, goUnreachable } = await linkedAgent(context, fleet, 'steady');
  const pids = join(sharedDirectory(), 'pids');
  await deploy('steady', `echo $$$$ >> ${pids}; exec sleep 600`);
  const before = await until('its tolerations to be taken over', async () => {
    const [pod] = await podsOf('steady');
    return (
      isReady(pod) && pod.spec.tolerations.every((each: any) => each.tolerationSeconds === undefined) && pod
    );
  });
  assert.equal(before.spec.tolerations.map(({ key }: any) => key).sort(), [
    'node.kubernetes.io/not-ready',
    'node.kubernetes.io/unreachable',
  ]);
  await goUnreachable();
  await fleet.when('pods', before.metadata.name, (pod) => !isReady(pod));
  link.restore();
  const after = await fleet.when('pods', before.metadata.name, isReady);
  assert.equal(
    [after.metadata.uid, after.status.containerStatuses[0].restartCount],
    [before.metadata.uid, 0],
  );
  assert.equal(linesOf(pids).map(Number).map(isAlive), [true]);
});

test("an operator's own tolerations are left as they are", async (context) => {
  await linkedAgent(context, fleet, 'custom');
  const own = {
    key: 'node.kubernetes.io/unreachable',
    operator: 'Exists',
    effect: 'NoExecute',
    tolerationSeconds: 60,
  };
  await fleet.runPod('custom-pod', 'custom', 'sleep 600', { tolerations: [own] });
  const { spec } = await fleet.when('pods', 'custom-pod', ({ metadata }) => metadata.annotations);
  assert.equal(spec.tolerations, [
    own,
    { key: 'node.kubernetes.io/not-ready', operator: 'Exists', effect: 'NoExecute' },
  ]);
});

test('past offlineTolerance a pod is evicted; Terminating pods do not pile up, and clear on return', async (context) => {
  const { link, goOffline } = await linkedAgent(context, fleet, 'gone', { pod: { offlineTolerance: '1s' } });
  const pids = join(sharedDirectory(), 'pids');
  await deploy('gone', `echo $$$$ >> ${pids}; exec sleep 600`);
  const first = await until('the pod', async () => (await podsOf('gone')).find(isReady));
  await goOffline();
  await fleet.event(first.metadata.name, 'Evicted');
  const seen = new Set<string>();
  await until('its replacement to be evicted too', async () => {
    const pods = await podsOf('gone');
    for (const { metadata } of pods) seen.add(metadata.uid);
    return seen.size >= 3 && pods.length === 2;
  });
  link.restore();
  await until('one pod, and Ready', async () => (await podsOf('gone')).map(isReady).join() === 'true');
  await until('one process', () => linesOf(pids).map(Number).map(isAlive).join() === 'false,true');
  assert.is(await fleet.get('pods', first.metadata.name), undefined);
});

test('a pod that is created and deleted while the device is away never runs, and goes without force', async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'absent');
  const runs = join(sharedDirectory(), 'runs');
  await agent.stop();
  await fleet.runPod('fleeting', 'absent', `echo fleeting >> ${runs}`);
  await fleet.runPod('lasting', 'absent', `echo lasting >> ${runs}`);
  await fleet.remove('pods', 'fleeting');
  await fleet.gone('pods', 'fleeting');
  agent.start();
  await fleet.podPhase('lasting', 'Succeeded');
  assert.equal(linesOf(runs), ['lasting']);
});

test('what was deleted, by force too, and what was changed meanwhile converges', async (context) => {
  const { link, goOffline } = await linkedAgent(context, fleet, 'behind');
  const file = (name: string, directory = sharedDirectory()) => join(directory, name);
  const graceful = file('a');
  const forced = file('b');
  const values = file('c');
  await fleet.create('configmaps', 'behind', { data: { VALUE: 'old' } });
  await fleet.runPod('graceful', 'behind', `echo $$$$ > ${graceful}; exec sleep 600`);
  await fleet.runPod('forced', 'behind', `echo $$$$ > ${forced}; exec sleep 600`);
  const reader = hostContainer(`echo "$$$$ $VALUE" >> ${values}; exec sleep 600`, {
    envFrom: [{ configMapRef: { name: 'behind' } }],
  });
  await fleet.runPod('reader', 'behind', '', { containers: [reader], restartPolicy: 'Always' });
  await until('all three', () => [graceful, forced, values].every((each) => linesOf(each).length));
  await goOffline();
  await fleet.remove('pods', 'graceful');
  await fleet.remove('pods', 'forced', { gracePeriodSeconds: 0 });
  await fleet.patch('configmaps', 'behind', { data: { VALUE: 'new' } });
  link.restore();
  await fleet.gone('pods', 'graceful');
  await until('both to end', () => ![graceful, forced].some((each) => isAlive(Number(linesOf(each)[0]))));
  await fleet.runPod('barrier', 'behind', 'true');
  await fleet.podPhase('barrier', 'Succeeded');
  process.kill(parseInt(linesOf(values)[0]!));
  assert.match(await until('its restart', () => linesOf(values)[1]), / new$/);
});

test('a job ends and a service restarts with no link; the results and logs arrive later', async (context) => {
  const { link, goOffline } = await linkedAgent(context, fleet, 'alone');
  const [go, ended, pids] = ['go', 'ended', 'pids'].map((name) => join(sharedDirectory(), name)) as [
    string,
    string,
    string,
  ];
  await fleet.runPod('lone-job', 'alone', `${waitFor(go)}; seq 100000; echo yes > ${ended}; exit 6`);
  await fleet.runPod('lone-service', 'alone', `echo $$$$ >> ${pids}; exec sleep 600`, {
    restartPolicy: 'Always',
  });
  await Promise.all(['lone-job', 'lone-service'].map((name) => fleet.when('pods', name, isReady)));
  await goOffline();
  touch(go);
  process.kill(Number(await until('its pid', () => linesOf(pids)[0])));
  await until('both', () => linesOf(ended).length === 1 && linesOf(pids).length === 2);
  link.restore();
  assert.is(ending(await fleet.podPhase('lone-job', 'Failed')).exitCode, 6);
  assert.is((await fleet.kubectl(['logs', 'lone-job', '--tail=2'])).stdout, '99999\n100000\n');
  await fleet.when(
    'pods',
    'lone-service',
    (pod) => isReady(pod) && pod.status.containerStatuses[0].restartCount === 1,
  );
});

test('after a power cut with no link, a service starts from disk with its config and token, and a job does not', async (context) => {
  const { agent, link, goOffline } = await linkedAgent(context, fleet, 'cut');
  const [starts, runs] = ['starts', 'runs'].map((name) => join(sharedDirectory(), name)) as [string, string];
  await fleet.create('secrets', 'cut', { stringData: { WORD: 'kept' } });
  const token = '"$MOTELET_VOLUMES/var/run/secrets/kubernetes.io/serviceaccount/token"';
  const service = hostContainer(`[ -s ${token} ] && echo $WORD >> ${starts}; exec sleep 600`, {
    envFrom: [{ secretRef: { name: 'cut' } }],
  });
  await fleet.runPod('cut-service', 'cut', '', {
    containers: [service],
    restartPolicy: 'Always',
    automountServiceAccountToken: true,
  });
  await fleet.runPod('cut-job', 'cut', `echo run >> ${runs}; sleep 600`, { restartPolicy: 'OnFailure' });
  await until('both', () => linesOf(starts).length + linesOf(runs).length === 2);
  await goOffline();
  await agent.kill();
  killProcessesOf(agent.stateDirectory);
  agent.start();
  await until('the service', () => linesOf(starts).length === 2);
  link.restore();
  const { status } = await fleet.podPhase('cut-job', 'Failed');
  assert.is(status.reason, 'Interrupted');
  assert.ok(status.conditions.some(({ type }: any) => type === 'motelet.dev/Interrupted'));
  await fleet.when('pods', 'cut-service', isReady);
  assert.equal([readFileSync(starts, 'utf8'), linesOf(runs)], ['kept\nkept\n', ['run']]);
});

test('a reconnect with nothing new is one small exchange, and a gateway restart sends no pod again', async (context) => {
  const { link } = await linkedAgent(context, fleet, 'thrifty', { connectivity: { offlineAfter: '1h' } });
  const env = [{ name: 'LARGE', value: 'x'.repeat(5000) }];
  for (const index of [1, 2, 3, 4, 5]) {
    await fleet.runPod(`thrifty-${index}`, 'thrifty', '', {
      containers: [hostContainer('sleep 600', { env })],
    });
    await fleet.when('pods', `thrifty-${index}`, isReady);
  }
  const afterReconnect = async (disturb: () => unknown) => {
    const before = { ...link.bytes };
    await disturb();
    await until('its status', () => link.bytes.up - before.up > 300);
    await until('a call to pass', async () => (await fleet.kubectl(['logs', 'thrifty-1'])).code === 0);
    return { up: link.bytes.up - before.up, down: link.bytes.down - before.down };
  };
  const blip = await afterReconnect(() => link.reset());
  assert.ok(blip.up < 700 && blip.down < 250, JSON.stringify(blip));
  const restart = await afterReconnect(async () => (await fleet.gateway.stop(), fleet.startGateway()));
  assert.ok(restart.down < 400, JSON.stringify(restart));
});

test("the EdgeDevice shows the link's bytes after work has moved some", async (context) => {
  const { link } = await linkedAgent(context, fleet, 'metered');
  await fleet.kubectl(['exec', 'metered', '--', 'head', '-c', '1M', '/dev/zero']);
  const { status } = await fleet.when(
    'edgedevices',
    'metered',
    (device) => device.status.connection.bytes.received > 2 ** 20,
  );
  assert.equal(
    [status.connection.bytes.received, status.connection.bytes.sent],
    [link.bytes.up, link.bytes.down],
  );
});

test.run();
