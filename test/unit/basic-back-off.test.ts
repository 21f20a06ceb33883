import * as assert from 'uvu/assert';
import { JobContainer } from '../../src/controllers/pods/basic/job-container.ts';
import { timestamp } from '../../src/kube/objects.ts';
import { hostContainer } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('the back-off of a container on a basic device');
const spec = hostContainer('false');
const pod: any = { metadata: { uid: 'u', name: 'p', namespace: 'n' }, spec: { containers: [spec] } };
const context: any = { keeper: { logs: { open: () => undefined } }, wake: () => {} };

/** It has restarted this often, and has just crashed again. */
function takenOver(restartCount: number) {
  const containerID = 'motelet://7.0';
  const terminated = { exitCode: 1, startedAt: timestamp(), finishedAt: timestamp(), containerID };
  const state = { waiting: { reason: 'CrashLoopBackOff' } };
  return new JobContainer(
    pod,
    spec,
    { restartCount, containerID, state, lastState: { terminated } } as any,
    context,
  );
}

function shownWait(container: JobContainer) {
  container.showRestarting();
  const { reason, message } = container.progress.state!.waiting!;
  return [message?.split(' ')[1] ?? reason, container.state.notBefore! - Date.parse(timestamp())];
}

async function crashAfter(container: JobContainer, ranMs: number) {
  const outcome = { exitCode: 1, reason: 'Error' };
  container.process = { outcome, startedAt: Date.now() - ranMs, dispose: () => {} } as any;
  await container.collect({ pod } as any, true);
  return shownWait(container);
}

test('the next gateway goes on from the restart count, and shows the wait that it keeps', (context) => {
  virtualTime(context);
  assert.equal(shownWait(takenOver(3)), ['40s', 40_000]);
});

test('it begins anew after a long run, however often the container has restarted', async (context) => {
  virtualTime(context);
  const container = takenOver(9);
  assert.equal(await crashAfter(container, 600_000), ['ContainerCreating', 0]);
  assert.equal(await crashAfter(container, 1000), ['10s', 10_000]);
  assert.equal(await crashAfter(container, 1000), ['20s', 20_000]);
  assert.is(container.progress.restartCount, 12);
});

test.run();
