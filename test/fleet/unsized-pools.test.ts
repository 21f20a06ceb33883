import * as assert from 'uvu/assert';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { poolsOf } from '../support/pools.ts';
import { suite } from '../support/suite.ts';

const test = suite('pools without a size');
let fleet: Fleet;
let pools: ReturnType<typeof poolsOf>;

test.before(async (context) => {
  fleet = await startFleet(context);
  pools = poolsOf(fleet);
});

test('nothing that runs is parked until a size is asked for', async (context) => {
  const [first, second, third] = await addSite(fleet, 'live', 4);
  await simulate(context, fleet, [first!, second!]);
  const leaving = await simulate(context, fleet, [third!]);
  for (const at of [1, 2, 3]) await pools.phase(`live-${at}`, 'Running');
  await fleet.runPod('work', 'live-1', 'sleep 1000');
  await fleet.podPhase('work', 'Running');
  await leaving.stop();
  await fleet.when('edgedevices', 'live-3', ({ status }) => !status.connection.connected);
  await fleet.patch('edgedevices', 'live-2', { spec: { disabled: true } });

  await pools.create('live', { maxSize: 2 });
  await pools.shows('live', { target: 3, active: 3, parking: 0, standby: 1, reason: 'AtTarget' });
  assert.is((await fleet.get('pods', 'work')).metadata.deletionTimestamp, undefined);
  assert.match((await pools.scale('live', 3)).stderr, 'replicas must be from minSize to maxSize');

  await pools.set('live', { release: ['live-2'] });
  await pools.shows('live', { target: 2, active: 2, standby: 2 });
  assert.is((await pools.scale('live', 0)).code, 0);
  await pools.shows('live', { target: 0, active: 0, standby: 4 });
});

test('taking replicas out of a manifest parks nothing, and minSize still wakes', async (context) => {
  await pools.create('kept', { replicas: 2 });
  await simulate(context, fleet, await addSite(fleet, 'kept', 3));
  await pools.shows('kept', { active: 2, standby: 1 });
  await pools.set('kept', { replicas: null });
  await pools.shows('kept', { target: 2, active: 2, standby: 1 });
  await pools.set('kept', { minSize: 3 });
  await pools.shows('kept', { target: 3, active: 3 });
});

test.run();
