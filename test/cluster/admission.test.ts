import * as assert from 'uvu/assert';
import { shortageFor } from '../../src/fleet/store/capacity.ts';
import { admissionFailure } from '../../src/controllers/pods/admission.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('admission and the scheduler');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
  await fleet.admin.create('/apis/scheduling.k8s.io/v1/priorityclasses', {
    metadata: { name: 'urgent' },
    value: 1000,
  });
});

/** Its pods go to the device of the same name. */
function deploy(key: string, replicas: number, spec: object = {}) {
  const [app, namespace = 'default'] = key.split('/').reverse() as [string, string?];
  const template = {
    metadata: { labels: { app } },
    spec: {
      nodeSelector: { 'kubernetes.io/hostname': app },
      tolerations: [{ key: 'motelet.dev/namespace', operator: 'Exists' }],
      terminationGracePeriodSeconds: 1,
      containers: [hostContainer('sleep 600')],
      ...spec,
    },
  };
  return fleet.admin.create(`/apis/apps/v1/namespaces/${namespace}/replicasets`, {
    metadata: { name: app },
    spec: { replicas, selector: { matchLabels: { app } }, template },
  });
}

const stateOf = (pod: any) => pod.status.reason ?? condition(pod, 'PodScheduled')?.reason ?? pod.status.phase;

/** Resolves to all of the app's pods, failed ones included, once they are in exactly these states. */
function settlesAs(app: string, ...expected: string[]) {
  return until(`${app} to settle`, async () => {
    const { items } = await fleet.admin.get<any>(`/api/v1/pods?labelSelector=app=${app}`);
    const states = items.map(stateOf).sort().join();
    assert.is(states, expected.join(), states);
    return items as any[];
  });
}

async function namespaceWithQuota(namespace: string, spec: object) {
  await fleet.createNamespace(namespace);
  const quotas = `/api/v1/namespaces/${namespace}/resourcequotas`;
  await fleet.admin.create(quotas, { metadata: { name: 'quota' }, spec });
  await until('the quota', async () => (await fleet.admin.get<any>(`${quotas}/quota`)).status.hard);
  return `${quotas}/quota`;
}

const NO_CRITICAL_PODS = {
  hard: { pods: '0' },
  scopeSelector: {
    matchExpressions: [{ scopeName: 'PriorityClass', operator: 'In', values: ['system-node-critical'] }],
  },
};

for (const priorityClassName of ['urgent', 'system-node-critical']) {
  test(`a replica too many with the class ${priorityClassName} stays Pending, and the host pod stays`, async (context) => {
    await linkedAgent(context, fleet, priorityClassName, { pod: { allocatable: 2 } });
    const before = await fleet.get('pods', priorityClassName);
    await deploy(priorityClassName, 3, { priorityClassName });
    const pods = await settlesAs(priorityClassName, 'Running', 'Running', 'Unschedulable');
    assert.is(pods.filter(({ status }) => status.nominatedNodeName).length, 0);
    assert.is((await fleet.get('pods', priorityClassName)).metadata.uid, before.metadata.uid);
  });
}

test('a host pod that a quota keeps from its class is preempted once, and its preemptor waits for a slot', async (context) => {
  await namespaceWithQuota('rationed', NO_CRITICAL_PODS);
  const login = await fleet.addDevice('rationed/low', { pod: { allocatable: 2 } });
  fleet.startAgent(context, login);
  const before = await fleet.when('pods', 'rationed/low', isReady);
  assert.is(before.spec.priority, 0);
  await deploy('rationed/low', 3, { priorityClassName: 'urgent' });
  await settlesAs('low', 'Running', 'Running', 'WaitingForSlot');
  await fleet.when('pods', 'rationed/low', (pod) => pod.metadata.uid !== before.metadata.uid && isReady(pod));
  const pods = await settlesAs('low', 'Running', 'Running', 'WaitingForSlot');
  const [running, waiting] = ['Running', 'WaitingForSlot'].map((state) =>
    pods.find((pod) => stateOf(pod) === state),
  );
  await fleet.remove('pods', `rationed/${running.metadata.name}`);
  await fleet.podPhase(`rationed/${waiting.metadata.name}`, 'Running');
});

test('a host pod without a priority, as older gateways made it, is left alone, and gets one when it is preempted', async (context) => {
  const quota = await namespaceWithQuota('older', NO_CRITICAL_PODS);
  fleet.startAgent(context, await fleet.addDevice('older/old', { pod: { allocatable: 2 } }));
  const before = await fleet.when('pods', 'older/old', isReady);
  await fleet.admin.delete(quota);
  await fleet.runPod('older/first', 'old', 'true');
  await fleet.podPhase('older/first', 'Succeeded');
  assert.is((await fleet.get('pods', 'older/old')).metadata.uid, before.metadata.uid);
  await deploy('older/old', 3, { priorityClassName: 'urgent' });
  await fleet.when('pods', 'older/old', (pod) => pod.spec.priority > 0 && isReady(pod));
  // Whether the scheduler or the gateway takes the slot first, one pod waits and none fails.
  await until('one Pending pod', async () => {
    const { items } = await fleet.admin.get<any>('/api/v1/pods?labelSelector=app=old');
    assert.match(items.map(stateOf).sort().join(), /^Running,Running,(Unschedulable|WaitingForSlot)$/);
    return true;
  });
});

test('a Node keeps no slot for a host pod that is refused', async (context) => {
  await fleet.runPod('nameless', 'elsewhere', 'true');
  fleet.startAgent(context, await fleet.addDevice('nameless', { pod: { allocatable: 2 } }));
  await fleet.when('nodes', 'nameless', (node) => isReady(node) && node.status.allocatable.pods === '2');
  await deploy('nameless', 3);
  await settlesAs('nameless', 'Running', 'Running', 'Unschedulable');
  await fleet.remove('pods', 'nameless', { gracePeriodSeconds: 0 });
  await fleet.when('pods', 'nameless', isReady);
  await fleet.when('nodes', 'nameless', ({ status }) => status.allocatable.pods === '3');
  await settlesAs('nameless', 'Running', 'Running', 'Unschedulable');
});

test('as on a kubelet, an extended resource that the Node lacks is left to the scheduler, and huge pages are not', async (context) => {
  const device = await new WireDevice(context, await fleet.addDevice('bare')).connect();
  await fleet.nodeReady('bare');
  const asking = (limits: object) => ({ containers: [hostContainer('true', { resources: { limits } })] });
  await fleet.runPod('paged', 'bare', '', asking({ memory: '1Mi', 'hugepages-2Mi': '2Mi' }));
  assert.is((await fleet.podPhase('paged', 'Failed')).status.reason, 'OutOfhugepages-2Mi');
  await fleet.runPod('licensed', 'bare', '', asking({ 'example.com/licence': '1' }));
  await until('its command', () => device.execs.length === 1);
});

const ALLOCATABLE = { cpu: '1', memory: '1Gi', pods: '10', 'example.com/dongle': '1' };
const main = (more: object = {}) => ({ containers: [hostContainer('true', more)] });
const init = (more: object, name = 'init') => hostContainer('true', { name, ...more });
const port = (more: object = {}) => ({ ports: [{ containerPort: 80, hostPort: 80, ...more }] });
const cpu = (amount: string, bound = 'requests') => ({ resources: { [bound]: { cpu: amount } } });
const SIDECAR = { restartPolicy: 'Always' };
const dongle = main({ resources: { limits: { 'example.com/dongle': '1' } } });

/** A pod that is on the Node, another, and whether that fits beside it. */
const PAIRS: Record<string, [resident: object, candidate: object, fits: boolean]> = {
  'same-port': [main(port()), main(port()), false],
  'two-addresses': [main(port({ hostIP: '10.0.0.1' })), main(port({ hostIP: '10.0.0.2' })), true],
  'one-address': [main(port({ hostIP: '10.0.0.1' })), main(port({ hostIP: '10.0.0.1' })), false],
  'wildcard-first': [main(port({ hostIP: '0.0.0.0' })), main(port({ hostIP: '10.0.0.1' })), false],
  'wildcard-second': [main(port({ hostIP: '10.0.0.1' })), main(port()), false],
  'ipv6-wildcard': [main(port({ hostIP: '::' })), main(port({ hostIP: '10.0.0.1' })), true],
  protocols: [main(port()), main(port({ protocol: 'UDP' })), true],
  'host-network': [main(port()), { hostNetwork: true, ...main({ ports: [{ containerPort: 80 }] }) }, false],
  'init-port': [{ ...main(), initContainers: [init(port())] }, main(port()), true],
  'own-init-port': [main(port()), { ...main(), initContainers: [init(port())] }, true],
  'sidecar-port': [{ ...main(), initContainers: [init({ ...port(), ...SIDECAR })] }, main(port()), false],
  exact: [main(cpu('400m')), main(cpu('600m')), true],
  'limit-as-request': [main(cpu('400m')), main(cpu('601m', 'limits')), false],
  'init-peak': [main(cpu('400m')), { ...main(cpu('600m')), initContainers: [init(cpu('600m'))] }, true],
  'init-after-sidecar': [
    main(cpu('400m')),
    { ...main(), initContainers: [init({ ...cpu('300m'), ...SIDECAR }, 'side'), init(cpu('301m'))] },
    false,
  ],
  'init-before-sidecar': [
    main(cpu('400m')),
    { ...main(), initContainers: [init(cpu('600m')), init({ ...cpu('300m'), ...SIDECAR }, 'side')] },
    true,
  ],
  'pod-request': [main(cpu('400m')), { ...main(cpu('100m')), ...cpu('601m') }, false],
  'pod-limit': [main(cpu('400m')), { ...main(), ...cpu('601m', 'limits') }, false],
  'pod-limit-over-request': [main(cpu('400m')), { ...main(cpu('100m')), ...cpu('2', 'limits') }, true],
  overhead: [
    main(cpu('400m')),
    { ...main(cpu('600m')), runtimeClassName: 'heavy', overhead: { cpu: '1m' } },
    false,
  ],
  'nothing-on-a-full-node': [main(cpu('2')), main(), true],
  extended: [dongle, dongle, false],
  'huge-pages': [main(), main({ resources: { limits: { memory: '1Mi', 'hugepages-2Mi': '2Mi' } } }), false],
};

test("our admission, and the fit of a fleet job's or a guest's template, say what the real scheduler says", async () => {
  await fleet.create('runtimeclasses', 'heavy', {
    handler: 'motelet',
    overhead: { podFixed: { cpu: '1m' } },
  });
  const tolerations = [{ operator: 'Exists' }];
  const placed = await Promise.all(
    Object.entries(PAIRS).map(async ([name, [residentSpec, template]]) => {
      const labels = { pair: name };
      const node = await fleet.create('nodes', name, {
        metadata: { labels },
        status: { capacity: ALLOCATABLE },
      });
      const resident = await fleet.create('pods', `${name}-1`, {
        spec: { ...residentSpec, nodeName: name, tolerations },
      });
      return { name, labels, node, resident, template };
    }),
  );
  // The scheduler's watch is in order, so once it has judged this pod it knows of all the residents.
  await fleet.create('pods', 'marker', { spec: { ...main(), nodeSelector: { no: 'such' } } });
  await fleet.when('pods', 'marker', (pod) => condition(pod, 'PodScheduled'));
  for (const { name, labels, node, resident, template } of placed) {
    await fleet.create('pods', `${name}-2`, { spec: { ...template, nodeSelector: labels, tolerations } });
    const pod = await fleet.when('pods', `${name}-2`, (each) => condition(each, 'PodScheduled'));
    const entry: any = { device: {}, node, pods: [resident] };
    const fits = PAIRS[name]![2];
    assert.equal(
      {
        name,
        scheduler: pod.spec.nodeName === name,
        admission: !admissionFailure(pod, [resident], { name, labels, allocatable: ALLOCATABLE, taints: [] }),
        template: !shortageFor({ spec: template as any }, entry),
      },
      { name, scheduler: fits, admission: fits, template: fits },
    );
  }
});

test.run();
