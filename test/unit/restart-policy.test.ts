import * as assert from 'uvu/assert';
import { staticSpecOf } from '../../src/controllers/pods/full/static-spec.ts';
import { isService } from '../../src/controllers/pods/spec/restart-terms.ts';
import { obstacleTo } from '../../src/controllers/pods/support.ts';
import { decodeBody, wire } from '../../src/protocol/envelope.ts';
import { shouldRestart } from '../../src/lifecycle/restart-policy.ts';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { guestPodOf } from '../../src/share/guest-pod.ts';
import { hostContainer } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { podSpecBytes } from '../../src/dialects/motelet/pods/pod-spec.ts';

const test = suite("a container's own restart policy");
const AGENT = { capabilities: ['pods', 'restart-rules'], allow: ['host'] };
const RELEASED_AGENT = { capabilities: ['pods'], allow: ['host'] };

const rule = (operator: string, values: number[], action = 'Restart') => ({
  action,
  exitCodes: { operator, values },
});
const never = (...restartPolicyRules: ReturnType<typeof rule>[]) => ({
  restartPolicy: 'Never',
  restartPolicyRules,
});
const podWith = (restartPolicy: string, main: object, init?: object): any => ({
  metadata: { uid: 'u', name: 'p', namespace: 'default' },
  spec: {
    restartPolicy,
    containers: [hostContainer('true', main)],
    initContainers: init && [hostContainer('true', { name: 'init', ...init })],
  },
});

test('rules come first, then its own policy, then that of its pod', () => {
  const restartedAfter = (container: object, podPolicy: string, isInit = false) =>
    [0, 1, 42].filter((exitCode) =>
      shouldRestart(
        { restartPolicy: podPolicy },
        { ...container, role: isInit ? 'init' : 'main' },
        { exitCode },
      ),
    );
  assert.equal(restartedAfter({}, 'Always'), [0, 1, 42]);
  assert.equal(restartedAfter({}, 'OnFailure'), [1, 42]);
  assert.equal(restartedAfter({}, 'Never'), []);
  assert.equal(restartedAfter(never(), 'Always'), []);
  assert.equal(restartedAfter({ restartPolicy: 'OnFailure' }, 'Always'), [1, 42]);
  assert.equal(restartedAfter({ restartPolicy: 'Always' }, 'Never'), [0, 1, 42]);
  assert.equal(restartedAfter(never(rule('In', [42])), 'Always'), [42]);
  assert.equal(restartedAfter(never(rule('NotIn', [42])), 'Never'), [0, 1]);
  assert.equal(restartedAfter(never(rule('In', [1]), rule('In', [0])), 'Never'), [0, 1]);
  assert.equal(restartedAfter(never(rule('NotIn', [])), 'Never'), [0, 1, 42]);
  assert.equal(restartedAfter(never(rule('NotIn', [42])), 'Never', true), [1]);
  assert.equal(restartedAfter({}, 'Always', true), [1, 42]);
});

test('one that a probe ended restarts whatever its code, unless its policy is Never', () => {
  const exit = { exitCode: 0, wasUnhealthy: true };
  assert.is(
    shouldRestart({ restartPolicy: 'Never' }, { role: 'main', restartPolicy: 'OnFailure' }, exit),
    true,
  );
  assert.is(shouldRestart({ restartPolicy: 'Always' }, { role: 'main', ...never() }, exit), false);
});

test('an agent that does not know the fields is refused only the pods in which they matter', () => {
  const matter = [
    podWith('Always', never()),
    podWith('Never', { restartPolicy: 'Always' }),
    podWith('Never', never(rule('In', [42]))),
    podWith('Always', {}, never()),
  ];
  for (const pod of matter) {
    assert.match(obstacleTo(pod, RELEASED_AGENT)!.message, /cannot honour restartPolicy.*upgrade the agent/);
    assert.is(obstacleTo(pod, AGENT), undefined);
    assert.is(obstacleTo(pod, { allow: ['host'] }), undefined);
    assert.is(isService(pod), false);
  }
  for (const init of [{ restartPolicy: 'Always' }, { restartPolicy: 'OnFailure' }]) {
    const pod = podWith('Always', { restartPolicy: 'Always' }, init);
    assert.is(obstacleTo(pod, RELEASED_AGENT), undefined);
    assert.is(isService(pod), true);
  }
});

test("another action than Restart is refused, as is a restart of aranya's image", () => {
  const all = never(rule('In', [42], 'RestartAllContainers'));
  for (const pod of [podWith('Never', all), podWith('Never', {}, { ...all, restartPolicy: 'Always' })])
    assert.match(obstacleTo(pod, AGENT)!.message, 'cannot honour the action RestartAllContainers');
  const hostexec = podWith('Never', { image: HOSTEXEC_IMAGE, restartPolicy: 'OnFailure' });
  assert.match(obstacleTo(hostexec, AGENT)!.message, `${HOSTEXEC_IMAGE} cannot honour restartPolicy`);
});

test("a lender's pod has the borrower's policies and rules", () => {
  const terms = never(rule('NotIn', [0, 3]));
  const sent = podSpecBytes(staticSpecOf(podWith('Always', terms, never())));
  const lent: any = { namespace: 'default', guestNamespace: 'guests', selector: {}, allow: [] };
  const { spec } = guestPodOf(decodeBody(wire.PodSpec, sent), 'amd64', lent).pod;
  const { restartPolicy, restartPolicyRules } = spec.containers[0]!;
  assert.equal({ restartPolicy, restartPolicyRules }, terms);
  assert.is(spec.initContainers![0]!.restartPolicy, 'Never');
});

test.run();
