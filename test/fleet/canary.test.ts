import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { addSite, asOperator, createJob, jobShows, podsOfJob, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer } from '../support/objects.ts';
import { linesOf, sharedDirectory } from '../support/processes.ts';
import { fillableDisk } from '../support/small-disk.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('a canary that cannot start');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

for (const directory of ['state', 'work']) {
  test(`with a full ${directory} disk it makes way, the command returns, and it runs once when fixed`, async (context) => {
    const [full, ...others] = await addSite(fleet, directory, 3);
    const disk = fillableDisk(context);
    fleet.startAgent(context, full!, ['--allow=host', `--${directory}-dir=${disk.path}/${directory}`]);
    await fleet.nodeReady(full!.name);
    disk.fill();
    const runs = join(sharedDirectory(), 'runs');
    // Alone, it is the canary whatever is known of its disk.
    const alone = await asOperator(
      fleet,
      'run',
      `-lsite=${directory}`,
      `--name=${directory}`,
      '--',
      'sh',
      '-c',
      `echo ran >> ${runs}`,
    );
    assert.is(alone.code, 2, alone.stdout + alone.stderr);
    assert.match(alone.stdout, /-1: .*no space left/);
    const { starts } = await simulate(context, fleet, others);
    await jobShows(fleet, directory, { succeeded: 2, failed: 0 });
    assert.match(
      (await fleet.event(directory, 'DeviceDeferred')).message,
      /-1 cannot start it.*no space left/,
    );
    assert.is((await asOperator(fleet, 'job', 'follow', directory)).code, 2);
    disk.free();
    await jobShows(fleet, directory, { phase: 'Succeeded', succeeded: 3 });
    assert.equal([linesOf(runs), starts.length], [['ran'], 2]);
  });
}

test('a device that turns out to have no room is no failed canary', async (context) => {
  const logins = await addSite(fleet, 'room', 2);
  await fleet.admin.create('/apis/node.k8s.io/v1/runtimeclasses', {
    metadata: { name: 'heavy' },
    handler: 'motelet',
    overhead: { podFixed: { cpu: '1000' } },
  });
  await simulate(context, fleet, logins);
  // The overhead is added to the pod, so the template seems to fit.
  await createJob(fleet, 'room', 'true', { pod: { runtimeClassName: 'heavy' } });
  await jobShows(fleet, 'room', { phase: 'Running', failed: 0, waitingFor: { OutOfcpu: 2 } });
});

test('what may be missing everywhere is tried on a few devices, and a missing Secret on one', async (context) => {
  const logins = await addSite(fleet, 'path', 5);
  for (const login of logins) fleet.startAgent(context, login, ['--allow=host,privileged']);
  for (const { name } of logins) await fleet.nodeReady(name);
  const path = join(sharedDirectory(), 'missing');
  await createJob(fleet, 'path', '', {
    pod: {
      containers: [hostContainer('true', { volumeMounts: [{ name: 'data', mountPath: '/data' }] })],
      volumes: [{ name: 'data', hostPath: { path, type: 'File' } }],
    },
  });
  await jobShows(fleet, 'path', { reason: 'PodsWaiting', running: 1, failed: 0, waiting: 4 });
  await until('one pod', async () => (await podsOfJob(fleet, 'path')).length === 1);
  await jobShows(fleet, 'path', { waitingFor: { CannotStart: 3, Turn: 1 } });

  await createJob(fleet, 'secret', '', {
    selector: { matchLabels: { site: 'path' } },
    pod: { containers: [hostContainer('true', { envFrom: [{ secretRef: { name: 'missing' } }] })] },
  });
  await jobShows(fleet, 'secret', { reason: 'PodsWaiting', running: 1, waitingFor: { Turn: 4 } });
});

test.run();
