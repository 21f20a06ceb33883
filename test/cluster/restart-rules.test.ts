import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { example } from '../support/manual.ts';
import { condition, ending, hostContainer } from '../support/objects.ts';
import { killProcessesOf, linesOf, sharedDirectory } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("containers' own restart policies and rules");
const NEVER = { restartPolicy: 'Never' };
const ON_42 = parse(example('pods', 'restartPolicyRules'));
const directory = sharedDirectory();
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    controlPlane: { apiServer: ['--feature-gates=ContainerRestartRules=true'] },
  });
  await linkedAgent(context, fleet, 'box', { pod: { allocatable: 20 } });
});

const runsOf = (name: string) => linesOf(join(directory, name)).length;
/** Its first run does `first`, and any other `later`. */
const counted = (name: string, first: string, later: string, more: object = {}) =>
  hostContainer(`cd ${directory}; echo >>${name}; [ $(wc -l <${name}) = 1 ] && { ${first}; }; ${later}`, {
    name,
    ...more,
  });

test("a container with Never runs once in a pod with Always, and its result is the pod's", async () => {
  for (const [name, code, phase] of [
    ['good', 0, 'Succeeded'],
    ['bad', 3, 'Failed'],
  ] as const) {
    const containers = [counted(name, `exit ${code}`, 'exit 9', NEVER)];
    await fleet.runPod(name, 'box', '', { restartPolicy: 'Always', containers });
    const pod = await fleet.podPhase(name, phase);
    assert.equal([ending(pod).exitCode, runsOf(name)], [code, 1]);
    assert.not.ok(condition(pod, 'motelet.dev/FieldsIgnored'));
  }
});

test('a rule restarts a container or an init container for its codes, and for no others', async () => {
  await fleet.runPod('ruled', 'box', '', {
    initContainers: [counted('ruled-init', 'exit 42', 'exit 0', ON_42)],
    containers: [counted('ruled', 'exit 42', 'exit 7', ON_42)],
  });
  const pod = await fleet.podPhase('ruled', 'Failed');
  assert.equal([ending(pod).exitCode, runsOf('ruled-init'), runsOf('ruled')], [7, 2, 2]);
});

test('an init container with Never fails a pod with Always', async () => {
  await fleet.runPod('gated', 'box', '', {
    restartPolicy: 'Always',
    initContainers: [counted('gate', 'exit 1', 'exit 0', NEVER)],
    containers: [counted('gated', 'true', 'true')],
  });
  await fleet.podPhase('gated', 'Failed');
  assert.equal([runsOf('gate'), runsOf('gated')], [1, 0]);
});

test('a container with Always keeps a pod with Never running', async () => {
  const containers = [
    counted('kept', 'exit 0', 'sleep 600', { restartPolicy: 'Always' }),
    counted('once', 'exit 1', 'true'),
  ];
  await fleet.runPod('kept', 'box', '', { containers });
  const pod = await fleet.when('pods', 'kept', ({ status }) => {
    const [kept, once] = status.containerStatuses ?? [];
    return kept?.restartCount === 1 && kept.state.running && once.state.terminated;
  });
  assert.equal([pod.status.phase, runsOf('once')], ['Running', 1]);
});

test('no rule repeats a run that was cut off, and a service beside it comes back', async (context) => {
  const { agent } = await linkedAgent(context, fleet, 'cut');
  const anyFailure = {
    ...NEVER,
    restartPolicyRules: [{ action: 'Restart', exitCodes: { operator: 'NotIn', values: [0] } }],
  };
  const idle = (name: string, more?: object) => counted(name, 'true', 'sleep 600', more);
  await fleet.runPod('alone', 'cut', '', {
    restartPolicy: 'Always',
    containers: [idle('alone', anyFailure)],
  });
  await fleet.runPod('beside', 'cut', '', {
    restartPolicy: 'Always',
    containers: [idle('beside', anyFailure), idle('service')],
  });
  await until('all three', () => ['alone', 'beside', 'service'].every(runsOf));
  await agent.kill();
  killProcessesOf(agent.stateDirectory);
  agent.start();
  assert.is((await fleet.podPhase('alone', 'Failed')).status.reason, 'Interrupted');
  await until('the service', () => runsOf('service') === 2);
  const pod = await fleet.when('pods', 'beside', ending);
  assert.equal([pod.status.phase, ending(pod).reason], ['Running', 'Interrupted']);
  assert.equal([runsOf('alone'), runsOf('beside')], [1, 1]);
});

test.run();
