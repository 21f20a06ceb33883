import { pathOf } from '../../src/kube/paths.ts';
import { Slots } from '../../src/kube/slots.ts';
import { Watched } from '../../src/kube/watched.ts';
import { HOST_IMAGE } from '../../src/resources/names.ts';
import { createLogger } from '../../src/telemetry/logger.ts';
import { startFleet } from '../support/fleet.ts';
import { loadCases, replay } from '../support/kubelet-cases.ts';
import { suite } from '../support/suite.ts';

const test = suite('our agent does what a kubelet did', { timeoutMs: 180_000 });
const AT_ONCE = 8;
const cases = loadCases({ NODE: 'agent', IMAGE: HOST_IMAGE, NAMESPACE: 'default' });
const outcomes = new Map<string, Promise<void>>();

test.before(async (context) => {
  const fleet = await startFleet(context);
  fleet.startAgent(context, await fleet.addDevice('agent', { pod: { allocatable: 100 } }), ['--allow=host']);
  await fleet.nodeReady('agent');

  const lastSeen = new Map<string, object>();
  const pods = new Watched<any>(fleet.admin, createLogger('silent'), { path: pathOf('pods') });
  pods.onChange((current, previous) =>
    lastSeen.set((current ?? previous).metadata.name, current ?? { ...previous, isGone: true }),
  );
  const stopping = new AbortController();
  const watching = pods.run(stopping.signal);
  context.defer(() => (stopping.abort(), watching));

  // Most of a case is waiting, so they overlap.
  const slots = new Slots(AT_ONCE);
  for (const each of cases.filter(({ name }) => name.includes(process.env.ONLY ?? ''))) {
    const outcome = slots.use('lease', () => replay(fleet, (name) => lastSeen.get(name), each));
    outcome.catch(() => {});
    outcomes.set(each.name, outcome);
  }
});

for (const { name } of cases) test(name, () => outcomes.get(name));

test.run();
