import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { addRevisions, backUpEtcd, OWN_CONTROL_PLANE } from '../support/etcd-backup.ts';
import { createJob, jobShows, podsOfJob } from '../support/fleet-jobs.ts';
import { startFleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { ending, isReady } from '../support/objects.ts';
import { linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('jobs in a cluster that has gone back in time');

test('no pod and no fleet job runs again, and each has its true result', async (context) => {
  const fleet = await startFleet(context, OWN_CONTROL_PLANE);
  const directory = sharedDirectory();
  const counted = (name: string, script: string) => `echo >>${join(directory, name)}; ${script}`;
  const spec = { node: { labels: { site: 'shop' } }, pod: { allocatable: 20 } };
  const { link, goOffline } = await linkedAgent(context, fleet, 'till', spec);
  const selector = { matchLabels: { site: 'shop' } };
  await fleet.runPod('running', 'till', counted('running', `${waitFor(join(directory, 'go'))}; exit 5`));
  await fleet.when('pods', 'running', isReady);
  await goOffline();
  await fleet.runPod('kept', 'till', counted('kept', 'exit 3'));
  await fleet.runPod('deleted', 'till', counted('deleted', 'exit 4'));
  for (const name of ['held', 'cleared']) {
    await createJob(fleet, name, counted(name, 'true'), { selector });
    await jobShows(fleet, name, { waiting: 1 });
  }
  const backup = await backUpEtcd(fleet);

  link.restore();
  touch(join(directory, 'go'));
  for (const name of ['running', 'kept', 'deleted']) await fleet.podPhase(name, 'Failed');
  for (const name of ['held', 'cleared']) await jobShows(fleet, name, { succeeded: 1 });
  for (const name of ['deleted', (await podsOfJob(fleet, 'cleared'))[0].metadata.name]) {
    await fleet.remove('pods', name);
    await fleet.gone('pods', name);
  }
  await addRevisions(fleet, 400);
  await backup.restore();
  await until('the gateway to notice', () => fleet.gateway.logText().includes('gone back in time'));

  for (const [name, code] of Object.entries({ running: 5, kept: 3, deleted: 4 }))
    assert.is(ending(await fleet.podPhase(name, 'Failed')).exitCode, code);
  for (const name of ['held', 'cleared']) await jobShows(fleet, name, { succeeded: 1 });
  assert.match((await fleet.event('deleted', 'RanBefore')).message, 'not started again');
  for (const name of ['running', 'kept', 'deleted', 'held', 'cleared'])
    assert.equal([name, linesOf(join(directory, name)).length], [name, 1]);
});

test.run();
