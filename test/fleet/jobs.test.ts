import * as assert from 'uvu/assert';
import {
  addSite,
  createJob,
  firstRecordedState,
  jobShows,
  podsOfJob,
  simulate,
} from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer, path } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { rejection } from '../support/wire-fleet.ts';

const test = suite('fleet jobs');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const change = (key: string, spec: object) => fleet.patch('fleetjobs', key, { spec });
const messageOf = (job: any) => job.status.conditions[0].message;

test('a failing job stops at its canary; a retry runs it again there, and failures past the limit halt it', async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'bad', 6));
  await createJob(fleet, 'bad', 'exit 3', { rollout: { maxFailures: 2, maxConcurrent: 1 } });
  const { status } = await jobShows(fleet, 'bad', {
    phase: 'Halted',
    reason: 'CanaryFailed',
    failed: 1,
    waiting: 5,
  });
  assert.equal(status.failures, [{ count: 1, devices: starts, reason: 'Error', message: 'exit code 3' }]);
  await fleet.event('bad', 'Halted');
  await change('bad', { rollout: { canary: 0 } });
  await jobShows(fleet, 'bad', { reason: 'TooManyFailures', failed: 3, running: 0 });
  assert.is(new Set(starts).size, 3);
  await change('bad', { retry: 1, rollout: { maxFailures: 6 } });
  await jobShows(fleet, 'bad', { phase: 'Failed', reason: 'DevicesFailed', failed: 6 });
  assert.is(starts.length, 9);
});

test('no more run at once than allowed; suspending starts nothing; deleting the job stops its pods', async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'slow', 5));
  await createJob(fleet, 'slow', 'sleep infinity', {
    rollout: { canary: 0, maxConcurrent: 2, maxFailures: 9 },
  });
  await jobShows(fleet, 'slow', { running: 2, waitingFor: { Turn: 3 } });
  await until('both to start', () => starts.length === 2);
  await change('slow', { suspend: true });
  await jobShows(fleet, 'slow', { phase: 'Suspended' });
  await fleet.remove('pods', (await podsOfJob(fleet, 'slow'))[0].metadata.name);
  const { status } = await jobShows(fleet, 'slow', { running: 1, failed: 1, waiting: 3 });
  assert.equal([status.failures[0].reason, starts.length], ['Stopped', 2]);
  await change('slow', { suspend: false });
  await jobShows(fleet, 'slow', { running: 2, waiting: 2 });
  await fleet.remove('fleetjobs', 'slow');
  await until('its pods to go', async () => (await podsOfJob(fleet, 'slow')).length === 0);
});

test('the deadline stops what runs and starts no more, and the job is removed after its time', async (context) => {
  const logins = await addSite(fleet, 'late', 2);
  const { starts } = await simulate(context, fleet, logins.slice(0, 1));
  await createJob(fleet, 'late', 'sleep infinity');
  await until('it to start', () => starts.length === 1);
  await change('late', { activeDeadlineSeconds: 1 });
  await jobShows(fleet, 'late', {
    phase: 'Failed',
    reason: 'DeadlineExceeded',
    running: 0,
    failed: 1,
    waiting: 1,
  });
  await simulate(context, fleet, logins.slice(1), { starts });
  await change('late', { ttlSecondsAfterFinished: 1 });
  await fleet.gone('fleetjobs', 'late');
  assert.equal(starts, ['late-1']);
});

test('devices that match later are included only on request, and one that is deleted is skipped', async (context) => {
  const [first, , later] = await addSite(fleet, 'grow', 3);
  await fleet.patch('edgedevices', 'grow-3', { spec: { node: { labels: { site: 'other' } } } });
  await fleet.when('nodes', 'grow-3', ({ metadata }) => metadata.labels.site === 'other');
  await simulate(context, fleet, [first!, later!]);
  await createJob(fleet, 'grow', 'true');
  await createJob(fleet, 'open', 'true', {
    selector: { matchLabels: { site: 'grow' } },
    includeNewDevices: true,
  });
  for (const name of ['grow', 'open']) await jobShows(fleet, name, { targeted: 2, succeeded: 1 });
  await fleet.patch('edgedevices', 'grow-3', { spec: { node: { labels: { site: 'grow' } } } });
  await jobShows(fleet, 'open', { succeeded: 2 });
  await fleet.remove('edgedevices', 'grow-2');
  await jobShows(fleet, 'grow', { phase: 'Succeeded', targeted: 1, skipped: 1 });
  await jobShows(fleet, 'open', { phase: 'Running', reason: 'WaitingForDevices', targeted: 2 });
  await change('open', { activeDeadlineSeconds: 1 });
  await jobShows(fleet, 'open', { phase: 'Succeeded' });
});

test('a device that goes offline while it runs holds no slot, unless it is the canary', async (context) => {
  const [flaky, other] = await addSite(fleet, 'drop', 2);
  const proxy = await startProxy(context, fleet.ports.mqtt);
  const { starts } = await simulate(context, fleet, [{ ...flaky!, url: `mqtt://127.0.0.1:${proxy.port}` }]);
  await createJob(fleet, 'drop', 'sleep 1', { rollout: { maxConcurrent: 1 } });
  await until('it to start', () => starts.length === 1);
  proxy.cut();
  await simulate(context, fleet, [other!], { starts });
  const held = await jobShows(fleet, 'drop', { reason: 'WaitingForDevices', waitingFor: { Turn: 1 } });
  assert.match(messageOf(held), 'the canary drop-1 went offline');
  await change('drop', { rollout: { canary: 0 } });
  await jobShows(fleet, 'drop', { succeeded: 1, running: 1 });
  proxy.restore();
  await jobShows(fleet, 'drop', { phase: 'Succeeded', succeeded: 2 });
  assert.equal(starts, ['drop-1', 'drop-2']);
});

test('a device that is cordoned, tainted or full waits, and says so', async (context) => {
  await simulate(context, fleet, await addSite(fleet, 'busy', 3));
  await fleet.kubectl(['cordon', 'busy-1']);
  await fleet.kubectl(['taint', 'node', 'busy-2', 'mine=1:NoSchedule']);
  const containers = (cpu: number, script: string) => [
    hostContainer(script, { resources: { limits: { cpu } } }),
  ];
  await fleet.runPod('hog', 'busy-3', '', { containers: containers(3, 'sleep infinity') });
  await fleet.podPhase('hog', 'Running');
  await createJob(fleet, 'busy', '', { pod: { containers: containers(2, 'true'), nodeSelector: null } });
  await jobShows(fleet, 'busy', { waitingFor: { Cordoned: 1, OutOfcpu: 1, Tainted: 1 } });
  await fleet.kubectl(['uncordon', 'busy-1']);
  await fleet.kubectl(['taint', 'node', 'busy-2', 'mine-']);
  await fleet.remove('pods', 'hog');
  await jobShows(fleet, 'busy', { phase: 'Succeeded', succeeded: 3 });
});

test("it gives nobody a pod that Pod Security, a quota or an admission rule refuses, or on another's device", async (context) => {
  await fleet.createNamespace('strict', { labels: { 'pod-security.kubernetes.io/enforce': 'baseline' } });
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'strict/safe', 2));
  const everywhere = { selector: {} };
  const template = {
    metadata: { annotations: { 'kubernetes.io/config.mirror': 'x' } },
    spec: { hostPID: true, containers: [hostContainer('true')] },
  };
  await createJob(fleet, 'strict/pss', '', { ...everywhere, template });
  const { status } = await jobShows(fleet, 'strict/pss', { phase: 'Halted', targeted: 2 });
  assert.match(status.failures[0].message, /^its pod is forbidden: violates PodSecurity/);

  const rule = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'no-ruled' } };
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] },
  ];
  const validations = [
    { expression: "!object.metadata.name.startsWith('ruled')", message: 'not by that name' },
  ];
  const items = [
    {
      ...rule,
      kind: 'ValidatingAdmissionPolicy',
      spec: { matchConstraints: { resourceRules }, validations },
    },
    {
      ...rule,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: 'no-ruled', validationActions: ['Deny'] },
    },
  ];
  await fleet.kubectl(['apply', '-f', '-'], {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });
  await until(
    'the rule to hold',
    async () => (await fleet.kubectl(['run', 'ruled', '--image=x', '--dry-run=server'])).code,
  );
  await createJob(fleet, 'strict/ruled', 'true', everywhere);
  assert.match(
    (await jobShows(fleet, 'strict/ruled', { phase: 'Halted' })).status.failures[0].message,
    'not by that name',
  );

  await fleet.kubectl(['-n', 'strict', 'create', 'quota', 'none', '--hard=pods=0']);
  await until('the quota to hold', async () =>
    (await fleet.kubectl(['-n', 'strict', 'run', 'any', '--image=x', '--dry-run=server'])).stderr.includes(
      'exceeded quota',
    ),
  );
  await createJob(fleet, 'strict/quota', 'true', everywhere);
  assert.match(
    messageOf(await jobShows(fleet, 'strict/quota', { reason: 'PodsRefused', failed: 0 })),
    'quota',
  );
  assert.equal(starts, []);
  await fleet.kubectl(['-n', 'strict', 'delete', 'quota', 'none']);
  await jobShows(fleet, 'strict/quota', { phase: 'Succeeded', succeeded: 2 });
});

test('a template that cannot work says why, and holds nothing up', async (context) => {
  await simulate(context, fleet, await addSite(fleet, 'odd', 2));
  const odd = (name: string, pod: object) =>
    createJob(fleet, name, 'true', { selector: { matchLabels: { site: 'odd' } }, pod });
  assert.match((await rejection(odd('bound', { nodeName: 'odd-1' }))).message, 'the selector chooses');
  assert.match((await rejection(odd('again', { restartPolicy: 'Always' }))).message, 'Never');
  await odd('shape', { containers: 'main' });
  assert.match(
    messageOf(await jobShows(fleet, 'shape', { phase: 'Failed', reason: 'InvalidTemplate' })),
    'template.spec.containers',
  );
  await odd('typo', { containers: [{ name: 'main', image: 'x', comand: ['true'] }] });
  assert.match(
    (await jobShows(fleet, 'typo', { phase: 'Halted' })).status.failures[0].message,
    /unknown field.*comand/,
  );
  await odd('image', { containers: [{ name: 'main', image: 'busybox' }] });
  assert.is(
    (await jobShows(fleet, 'image', { phase: 'Halted', running: 0 })).status.failures[0].reason,
    'UnsupportedImage',
  );
  assert.match(
    (await rejection(change('image', { template: { spec: { hostPID: true } } }))).message,
    'cannot be changed',
  );
  await createJob(fleet, 'nowhere', 'true');
  await jobShows(fleet, 'nowhere', { phase: 'Failed', reason: 'NoDevices' });
});

test('a pod that is removed by force counts as failed, and a copy without the record does not run', async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'lost', 1));
  await createJob(fleet, 'lost', 'sleep infinity');
  await jobShows(fleet, 'lost', { running: 1 });
  await until('it to start', () => starts.length === 1);
  const { name } = (await podsOfJob(fleet, 'lost'))[0].metadata;
  await fleet.patch('pods', name, { metadata: { finalizers: null } });
  await fleet.admin.delete(path('pods', name), { gracePeriodSeconds: 0 });
  const { apiVersion, kind, metadata, spec, status } = await jobShows(fleet, 'lost', { phase: 'Failed' });
  assert.is(status.failures[0].reason, 'Interrupted');
  await fleet.create('fleetjobs', 'restored', {
    apiVersion,
    kind,
    metadata: { annotations: metadata.annotations },
    spec,
  });
  await jobShows(fleet, 'restored', { phase: 'Halted', reason: 'RecordLost' });
  assert.is(starts.length, 1);
});

test("a fleet job's pod is on record before it starts, however short it is", async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'recorded', 1));
  assert.equal([await firstRecordedState(context, fleet, 'recorded'), starts.length], ['waiting', 1]);
});

test('suspending lets a pod end that has only just started', async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'brief', 1));
  await createJob(fleet, 'brief', 'sleep 1');
  await until('it to start', () => starts.length === 1);
  await change('brief', { suspend: true });
  await jobShows(fleet, 'brief', { phase: 'Succeeded' });
});

test('a sleeping canary gives way to a device that is awake, and runs it at its next wake', async (context) => {
  const [sleeper, awake] = await addSite(fleet, 'doze', 2);
  await fleet.patch('edgedevices', 'doze-1', { spec: { connectivity: { wakeInterval: '1h' } } });
  await (await simulate(context, fleet, [sleeper!])).stop();
  await fleet.when('edgedevices', 'doze-1', ({ status }) => status.phase === 'Sleeping');
  await createJob(fleet, 'doze', 'true');
  assert.match(
    messageOf(await jobShows(fleet, 'doze', { reason: 'WaitingForDevices', running: 1 })),
    'wakes',
  );
  const { starts } = await simulate(context, fleet, [awake!]);
  await jobShows(fleet, 'doze', { succeeded: 1, running: 1 });
  await simulate(context, fleet, [sleeper!], { starts });
  await jobShows(fleet, 'doze', { phase: 'Succeeded', succeeded: 2 });
  assert.equal(starts, ['doze-2', 'doze-1']);
});

test('a device that will not return is written off by deleting its pod with force', async (context) => {
  const { starts, stop } = await simulate(context, fleet, await addSite(fleet, 'dead', 1));
  await createJob(fleet, 'dead', 'sleep infinity');
  await until('it to start', () => starts.length === 1);
  await stop();
  const { name } = (await podsOfJob(fleet, 'dead'))[0].metadata;
  await fleet.remove('pods', name, { gracePeriodSeconds: 0 });
  assert.is((await jobShows(fleet, 'dead', { phase: 'Failed' })).status.failures[0].reason, 'Interrupted');
  await fleet.gone('pods', name);
});

test('editing a job that has ended does not run it on a device that it skipped', async (context) => {
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'past', 2));
  const label = async (site: string) => {
    await fleet.patch('edgedevices', 'past-2', { spec: { node: { labels: { site } } } });
    await fleet.when('nodes', 'past-2', ({ metadata }) => metadata.labels.site === site);
  };
  await createJob(fleet, 'past', 'true', { suspend: true });
  await jobShows(fleet, 'past', { targeted: 2 });
  await label('other');
  await change('past', { suspend: false });
  await jobShows(fleet, 'past', { phase: 'Succeeded', skipped: 1 });
  await label('past');
  await change('past', { ttlSecondsAfterFinished: 1000 });
  await jobShows(fleet, 'past', { phase: 'Succeeded', skipped: 1 });
  assert.equal(starts, ['past-1']);
});

test.run();
