import '../support/own-network.ts';
import { BUSYBOX, startBox } from '../support/box.ts';
import { startContainerFleet } from '../support/container-fleet.ts';
import { loadCases, replayAll } from '../support/kubelet-cases.ts';
import { suite } from '../support/suite.ts';

const test = suite('containers do what a kubelet did', { timeoutMs: 180_000 });

replayAll(test, loadCases({ NODE: 'box', IMAGE: BUSYBOX, NAMESPACE: 'default' }), 4, async (context) => {
  const fleet = await startContainerFleet(context);
  await fleet.addBoxDevice(context, await startBox(context), 'box', { allow: 'containers,host-network' });
  return fleet;
});

test.run();
