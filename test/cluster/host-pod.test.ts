import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { ARHAT } from '../support/arhat.ts';
import { NO_ARHAT, startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, isReady } from '../support/objects.ts';
import { isAlive } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('the host pod');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

async function connect(context: Context, key: string) {
  return new WireDevice(
    context,
    await fleet.addDevice(key, { connectivity: { offlineAfter: '200ms' } }),
  ).connect();
}

const problemOf = async (key: string, status: string) =>
  condition(
    await fleet.when('edgedevices', key, (device) => condition(device, 'HostPodCreated')?.status === status),
    'HostPodCreated',
  );

test('it is Ready while the device is connected, takes no slot, and has no IP for a Service to pick', async (context) => {
  const device = await connect(context, 'pi');
  const { status, spec } = await fleet.when('pods', 'pi', isReady);
  assert.equal([status.phase, status.podIP, spec.volumes], ['Running', undefined, undefined]);
  assert.is((await fleet.get('nodes', 'pi')).status.allocatable.pods, '17');
  device.drop();
  await fleet.when('pods', 'pi', (pod) => !isReady(pod));
  await device.connect();
  await fleet.when('pods', 'pi', isReady);
  assert.equal(device.execs, []);
});

test('it does not block a drain, comes back when deleted, and goes when switched off', async (context) => {
  await connect(context, 'drained');
  const { uid } = (await fleet.when('pods', 'drained', isReady)).metadata;
  assert.is((await fleet.kubectl(['drain', 'drained', '--timeout=20s'])).code, 0);
  assert.is((await fleet.get('pods', 'drained')).metadata.uid, uid);
  await fleet.remove('pods', 'drained');
  await fleet.when('pods', 'drained', (pod) => pod.metadata.uid !== uid && isReady(pod));
  await fleet.patch('edgedevices', 'drained', { spec: { pod: { hostPod: false } } });
  await fleet.gone('pods', 'drained');
  await fleet.when('nodes', 'drained', ({ status }) => status.allocatable.pods === '16');
});

test('it passes restricted Pod Security, and takes nothing from a LimitRange', async (context) => {
  await fleet.createNamespace('strict', { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
  const limits = [{ type: 'Container', default: { cpu: '1', memory: '1Gi' } }];
  await fleet.admin.create('/api/v1/namespaces/strict/limitranges', {
    metadata: { name: 'defaults' },
    spec: { limits },
  });
  await connect(context, 'strict/confined');
  const { spec } = await fleet.when('pods', 'strict/confined', isReady);
  assert.equal(spec.containers[0].resources.requests, { cpu: '0', memory: '0' });
});

test('a refusal is a condition of the device, and does not hold up its Node', async (context) => {
  await fleet.createNamespace('full');
  const quotas = '/api/v1/namespaces/full/resourcequotas';
  await fleet.admin.create(quotas, { metadata: { name: 'none' }, spec: { hard: { pods: '0' } } });
  await until(
    'the quota to be in force',
    async () => (await fleet.admin.get<any>(`${quotas}/none`)).status.hard,
  );
  await connect(context, 'full/refused');
  await fleet.nodeReady('refused');
  assert.match((await problemOf('full/refused', 'False')).message, /exceeded quota/);
});

test("another's pod of the same name is left alone, and the name is taken when it is free", async (context) => {
  await fleet.runPod('clash', 'elsewhere', 'true');
  await connect(context, 'clash');
  assert.is((await problemOf('clash', 'False')).reason, 'NameTaken');
  assert.is((await fleet.get('pods', 'clash')).spec.nodeName, 'elsewhere');
  await fleet.remove('pods', 'clash', { gracePeriodSeconds: 0 });
  await fleet.when('pods', 'clash', isReady);
  await problemOf('clash', 'True');
});

test("its log is the agent's own, with kubectl's options", async (context) => {
  const link = await startProxy(context, fleet.ports.mqtt);
  await startDevice(context, fleet, 'agent', {
    ...(await fleet.addDevice('talker')),
    url: `mqtt://127.0.0.1:${link.port}`,
  });
  const logs = async (...flags: string[]) => (await fleet.kubectl(['logs', 'talker', ...flags])).stdout;
  const follower = fleet.spawnKubectl(context, ['logs', '-f', 'talker']);
  await once(follower.stdout, 'readable');
  link.reset();
  // The API server ends a log cleanly however its source ended, so the reason can only be in the text.
  assert.match(await text(follower.stdout), /the log was cut short: the link to the device was lost/);
  await until('three lines', async () => (await logs()).split('\n').length === 4);
  assert.match(await logs('--tail=1', '--timestamps'), /^\S+Z \{.*"msg":"connected"\}\n$/);
  assert.equal([await logs('--tail=0'), await logs('--limit-bytes=8')], ['', '{"level"']);
  assert.is(await logs('--since=1h'), await logs());
  assert.is(await logs(`--since-time=${new Date(Date.now() + 5000).toISOString()}`), '');
});

if (ARHAT) {
  test('the real arhat runs jobs, cancels them, and serves its log', async (context) => {
    await startDevice(context, fleet, 'arhat', await fleet.addDevice('arhat'));
    await fleet.runPod('arhat-job', 'arhat', 'echo out; exit 7');
    assert.is(
      (await fleet.podPhase('arhat-job', 'Failed')).status.containerStatuses[0].state.terminated.exitCode,
      7,
    );
    assert.is((await fleet.kubectl(['logs', 'arhat-job'])).stdout, 'out\n');
    await fleet.runPod('arhat-long', 'arhat', 'sleep 600 & echo $!; wait');
    const child = await until('its pid', async () =>
      Number((await fleet.kubectl(['logs', 'arhat-long'])).stdout),
    );
    await fleet.remove('pods', 'arhat-long');
    await fleet.gone('pods', 'arhat-long');
    assert.not.ok(isAlive(child));
    assert.match((await fleet.kubectl(['logs', 'arhat', '--tail=1'])).stdout, /^.+\n$/);
  });
} else {
  test.optional('the real arhat runs jobs, cancels them, and serves its log', NO_ARHAT);
}

test.run();
