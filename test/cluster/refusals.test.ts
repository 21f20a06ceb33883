import * as assert from 'uvu/assert';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';

const test = suite('how a refused pod is shown');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const shownAs = async (name: string) =>
  (await fleet.kubectl(['get', 'pod', name, '--no-headers'])).stdout.split(/\s+/)[2];

test("pods that waited for their device and are then refused show the refusal, as a kubelet's do", async (context) => {
  const { link, goOffline } = await linkedAgent(context, fleet, 'small', { pod: { allocatable: 1 } });
  await fleet.runPod('lodger', 'small', 'sleep 600');
  await fleet.when('pods', 'lodger', isReady);
  await goOffline();
  await fleet.runPod('plain', 'small', 'true');
  await fleet.runPod('prepared', 'small', 'true', {
    initContainers: [hostContainer('true', { name: 'init' })],
  });
  for (const name of ['plain', 'prepared'])
    await fleet.when('pods', name, ({ status }) => status.reason === 'DeviceOffline');
  link.restore();
  for (const name of ['plain', 'prepared']) {
    const { status } = await fleet.podPhase(name, 'Failed');
    assert.equal([status.containerStatuses, status.initContainerStatuses], [undefined, undefined]);
    assert.is(await shownAs(name), 'OutOfpods');
  }
});

test('so does a pod that is refused at once, or that fails while a container still waits', async (context) => {
  await linkedAgent(context, fleet, 'roomy');
  const env = [{ name: 'A', valueFrom: { secretKeyRef: { name: 'absent', key: 'a' } } }];
  const stuck = { activeDeadlineSeconds: 1, containers: [hostContainer('true', { env })] };
  await fleet.runPod('misplaced', 'roomy', 'true', { nodeSelector: { no: 'such' } });
  await fleet.runPod('stuck', 'roomy', '', stuck);
  await fleet.runPod('halfway', 'roomy', '', {
    ...stuck,
    initContainers: [hostContainer('true', { name: 'init' })],
  });
  const expected = { misplaced: 'NodeAffinity', stuck: 'DeadlineExceeded', halfway: 'DeadlineExceeded' };
  for (const [name, reason] of Object.entries(expected)) {
    await fleet.podPhase(name, 'Failed');
    assert.is(await shownAs(name), reason);
  }
});

test.run();
