import * as assert from 'uvu/assert';
import { addSite, createJob, jobShows, podsOfJob, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('a rollout to a hundred devices', { timeoutMs: 180_000 });
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

test('with 20 offline, 80 finish and 20 catch up, once each, though the gateway dies and pods are deleted', async (context) => {
  const logins = await addSite(fleet, 'north', 100, { connectivity: {} });
  const { starts } = await simulate(context, fleet, logins.slice(20));
  await createJob(fleet, 'north', 'echo hello', { rollout: { maxConcurrent: 10 } });
  for (const started of [15, 50]) {
    await until(`${started} starts`, () => starts.length >= started, { timeoutMs: 60_000 });
    await fleet.gateway.kill();
    await fleet.kubectl(['delete', 'pods', '--field-selector=status.phase=Succeeded', '--wait=false']);
    await fleet.startGateway();
  }
  await jobShows(fleet, 'north', { succeeded: 80, running: 0, waitingFor: { DeviceOffline: 20 } }, 60_000);
  await fleet.admin.delete('/api/v1/namespaces/default/pods?labelSelector=motelet.dev/fleet-job');
  await until('the pods to go', async () => (await podsOfJob(fleet, 'north')).length === 0);
  await fleet.gateway.kill();
  await fleet.startGateway();
  await simulate(context, fleet, logins.slice(0, 20), { starts });
  await jobShows(fleet, 'north', { phase: 'Succeeded', succeeded: 100, failed: 0 }, 60_000);
  assert.equal(starts.toSorted(), logins.map(({ name }) => String(name)).sort());
  await until('the finalizers to go', async () =>
    (await podsOfJob(fleet, 'north')).every(({ metadata }) => !metadata.finalizers),
  );
});

test('failures halt it, and a device that returns then does not run it', async (context) => {
  const logins = await addSite(fleet, 'south', 20);
  const { starts } = await simulate(context, fleet, logins.slice(4), { isBasic: true });
  await createJob(fleet, 'south', 'false', { rollout: { canary: 0, maxConcurrent: 3, maxFailures: 2 } });
  const { status } = await jobShows(fleet, 'south', { phase: 'Halted', running: 0 });
  assert.ok(status.failed >= 3 && status.failed <= 5, String(status.failed));
  await simulate(context, fleet, logins.slice(0, 4), { starts });
  await jobShows(fleet, 'south', { phase: 'Halted', waitingFor: { Turn: 20 - status.failed } });
  assert.is(starts.length, status.failed);
});

test.run();
