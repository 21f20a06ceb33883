import { HOST_IMAGE } from '../../src/resources/names.ts';
import { startFleet } from '../support/fleet.ts';
import { loadCases, replayAll } from '../support/kubelet-cases.ts';
import { suite } from '../support/suite.ts';

const test = suite('process pods do what a kubelet did', { timeoutMs: 180_000 });
const cases = loadCases({ NODE: 'agent', IMAGE: HOST_IMAGE, NAMESPACE: 'default' }).filter(
  ({ needs }) => needs === 'process',
);

replayAll(test, cases, 8, async (context) => {
  const fleet = await startFleet(context);
  fleet.startAgent(context, await fleet.addDevice('agent', { pod: { allocatable: 100 } }), ['--allow=host']);
  await fleet.nodeReady('agent');
  return fleet;
});

test.run();
