import * as assert from 'uvu/assert';
import { startFleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';

const test = suite("an API server's own default tolerations");
const UNREACHABLE = 'node.kubernetes.io/unreachable';

test("offlineTolerance replaces them, and a pod's own limit still counts", async (context) => {
  const fleet = await startFleet(context, {
    controlPlane: {
      apiServer: ['--default-not-ready-toleration-seconds=20', '--default-unreachable-toleration-seconds=1'],
      controllerManager: ['--node-monitor-grace-period=4s', '--node-monitor-period=500ms'],
    },
    gateway: ['--lease-interval=500ms'],
  });
  const { goUnreachable } = await linkedAgent(context, fleet, 'far');
  const own = { key: UNREACHABLE, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 3 };
  await fleet.runPod('own', 'far', 'sleep 600', { tolerations: [own] });
  await fleet.runPod('stock', 'far', 'sleep 600', { tolerations: [{ key: 'other', operator: 'Exists' }] });
  const limitsOf = async (name: string) => {
    const pod = await fleet.when('pods', name, (each) => isReady(each) && each.metadata.annotations);
    return pod.spec.tolerations.map((each: any) => each.tolerationSeconds);
  };
  assert.equal(await limitsOf('own'), [3, undefined]);
  assert.equal(await limitsOf('stock'), [undefined, undefined, undefined]);

  await goUnreachable();
  await fleet.when('pods', 'own', ({ metadata }) => metadata.deletionTimestamp);
  assert.is((await fleet.get('pods', 'stock')).metadata.deletionTimestamp, undefined);
  await fleet.patch('edgedevices', 'far', { spec: { pod: { offlineTolerance: '1s' } } });
  assert.match((await fleet.event('stock', 'Evicted')).message, 'offlineTolerance of 1s');
});

test.run();
