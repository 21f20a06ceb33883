import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { hindranceOf } from '../../src/fleet/outcome.ts';
import { DELIVERED_CONDITION } from '../../src/kube/pod-facts.ts';
import { awaitsLink } from '../../src/controllers/pods/waiting-for-device.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { linesOf, sharedDirectory } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('starting and restarting jobs on basic devices');
const { EXPIRED, NOT_FOUND } = wire.ErrorMsg.Kind;
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    controlPlane: { apiServer: ['--feature-gates=ContainerRestartRules=true'] },
  });
});

async function wireDevice(context: Context, name: string, agent?: wire.AgentInfo.$Properties) {
  const device = new WireDevice(context, await fleet.addDevice(name));
  if (agent) device.status.agent = { name: 'small', allow: ['host'], ...agent };
  await device.connect();
  await fleet.nodeReady(name);
  return device;
}

const statusOf = (pod: any) => pod.status.containerStatuses?.[0];

async function phasesOf(context: Context, name: string) {
  const phases = new Set<string>();
  await observe(context, fleet, 'pods', (pod) => pod.metadata.name === name && phases.add(pod.status.phase));
  return phases;
}

test('a job is Running once the device says so, and one that says nothing until the end still succeeds', async (context) => {
  const device = await wireDevice(context, 'terse');
  for (const name of ['announced', 'silent']) await fleet.runPod(name, 'terse', name);
  await until('both commands', () => device.execs.length === 2);
  const sidOf = (name: string) => device.execs.find(({ command }) => command[2] === name)!.sid;
  const waiting = await fleet.when('pods', 'silent', (pod) => statusOf(pod).state.waiting.message);
  assert.equal(
    [waiting.status.phase, isReady(waiting), statusOf(waiting).state.waiting.reason],
    ['Pending', false, 'ContainerCreating'],
  );
  assert.match(statusOf(waiting).state.waiting.message, /has not confirmed the start.* \d+ bytes/);
  assert.is(hindranceOf(waiting), undefined, 'a fleet job and its command wait for it');
  assert.ok(awaitsLink(waiting), 'its device is kept awake');
  assert.is(condition(waiting, DELIVERED_CONDITION).status, 'True', 'no gateway would send it again');
  device.send({ kind: Msg.DATA, sid: sidOf('announced') });
  const running = await fleet.podPhase('announced', 'Running');
  assert.equal([isReady(running), condition(running, DELIVERED_CONDITION)], [true, undefined]);
  device.send({ kind: Msg.DATA, sid: sidOf('silent'), complete: true, payload: Buffer.from('all\n') });
  await fleet.podPhase('silent', 'Succeeded');
  assert.equal([(await fleet.kubectl(['logs', 'silent'])).stdout, device.execs.length], ['all\n', 2]);
});

test('a command that the device dropped in silence is never Running, fails with its size, and is not repeated', async (context) => {
  const device = await wireDevice(context, 'deaf', { capabilities: ['kill'] });
  device.onCommand = ({ kind, sid }) => kind === Cmd.SIGNAL && device.fail(sid, { kind: NOT_FOUND });
  const phases = await phasesOf(context, 'dropped');
  await fleet.runPod('dropped', 'deaf', 'x'.repeat(300), { restartPolicy: 'OnFailure' });
  const { status } = await fleet.podPhase('dropped', 'Failed');
  assert.match(status.message, /command of \d{3} bytes was too large for its MQTT library/);
  assert.equal([status.reason, phases.has('Running'), device.execs.length], ['Interrupted', false, 1]);
});

test('a command over the limit that the device announces is not sent, and the error names the limit', async (context) => {
  const device = await wireDevice(context, 'tiny', { capabilities: ['kill'], maxPacketBytes: 256 });
  await fleet.runPod('large', 'tiny', 'x'.repeat(300));
  const { reason, message } = ending(await fleet.podPhase('large', 'Failed'));
  assert.match(message, 'over the 256 that the device can take');
  assert.equal([reason, device.execs.length], ['StartError', 0]);
});

test('a start that had expired is made again under a new id, and counts as no restart', async (context) => {
  const device = await wireDevice(context, 'stale');
  const phases = await phasesOf(context, 'expired');
  await fleet.runPod('expired', 'stale', 'true');
  const first = await until('the command', () => device.execs[0]);
  device.fail(first.sid, { kind: EXPIRED, description: 'it came too late' });
  const second = await until('the second command', () => device.execs[1]);
  assert.is(statusOf(await fleet.get('pods', 'expired')).containerID, `motelet://${second.sid}.0`);
  assert.equal([second.sid === first.sid, [...phases]], [false, ['Pending']]);
  device.send({ kind: Msg.DATA, sid: second.sid, complete: true });
  assert.is(statusOf(await fleet.podPhase('expired', 'Succeeded')).restartCount, 0);
  assert.match((await fleet.event('expired', 'NotStarted')).message, 'it did not run: it came too late');
});

test('a start whose link ends before all of the command has left is made again, once', async (context) => {
  const device = await wireDevice(context, 'cut', { capabilities: ['kill', 'slices'] });
  await fleet.runPod('unsent', 'cut', 'x'.repeat(30_000));
  await until('the upload', () => device.commands.some(({ kind }) => kind === Cmd.UPLOAD));
  device.drop();
  assert.match((await fleet.event('unsent', 'NotStarted')).message, /^it did not run: .*tried again$/);
  device.status.agent!.capabilities = ['kill'];
  await device.connect();
  const { sid } = await until('the command', () => device.execs[0]);
  device.send({ kind: Msg.DATA, sid, complete: true });
  const { restartCount, containerID } = statusOf(await fleet.podPhase('unsent', 'Succeeded'));
  assert.equal([restartCount, containerID, device.execs.length], [0, `motelet://${sid}.0`, 1]);
});

test('a gateway that stops pauses the jobs on arhat, but for one whose pod refuses that', async (context) => {
  const device = await wireDevice(context, 'timed');
  const sids = [];
  for (const name of ['pausable', 'punctual']) {
    await fleet.runPod(name, 'timed', name);
    const annotations = { 'motelet.dev/pause-for-handover': 'false' };
    if (name === 'punctual') await fleet.patch('pods', name, { metadata: { annotations } });
    const { sid } = await until('the command', () => device.execs.find(({ command }) => command[2] === name));
    device.send({ kind: Msg.DATA, sid });
    await fleet.podPhase(name, 'Running');
    sids.push(String(sid));
  }
  await fleet.gateway.stop();
  await fleet.startGateway();
  const paused = device.execs.flatMap(({ command }) => (command[3] === 'motelet-pause' ? command[4] : []));
  assert.equal(paused, [sids[0]]);
});

test('a start that was sent and never confirmed is not repeated by the next gateway', async (context) => {
  const device = await wireDevice(context, 'unsure', { capabilities: ['kill'] });
  await fleet.runPod('unknown', 'unsure', 'true', { restartPolicy: 'OnFailure' });
  await until('the command', () => device.execs[0]);
  await fleet.gateway.kill();
  await fleet.startGateway();
  device.onCommand = ({ kind, sid }) => kind === Cmd.SIGNAL && device.fail(sid, { kind: NOT_FOUND });
  await device.connect();
  const { status } = await fleet.podPhase('unknown', 'Failed');
  assert.equal([status.reason, device.execs.length], ['Interrupted', 1]);
});

test("a container's own restart policy and rules overrule the pod's", async (context) => {
  await new BasicDevice(context, await fleet.addDevice('ruled')).connect();
  const directory = sharedDirectory();
  const rule = (operator: string) => [{ action: 'Restart', exitCodes: { operator, values: [42] } }];
  // The pod's policy, the container's fields, its exit codes in turn, and the pod's end.
  const cases = {
    never: ['Always', { restartPolicy: 'Never' }, [1], 'Failed'],
    again: ['Never', { restartPolicy: 'OnFailure' }, [1, 0], 'Succeeded'],
    listed: ['Never', { restartPolicy: 'Never', restartPolicyRules: rule('In') }, [42, 3], 'Failed'],
    unlisted: ['Always', { restartPolicy: 'Never', restartPolicyRules: rule('NotIn') }, [0, 42], 'Failed'],
  } as const;
  for (const [name, [restartPolicy, fields, codes]] of Object.entries(cases)) {
    const runs = `${directory}/${name}`;
    const script = `echo >> ${runs}; set -- - ${codes.join(' ')}; shift $(wc -l < ${runs}); exit $1`;
    await fleet.runPod(name, 'ruled', '', { restartPolicy, containers: [hostContainer(script, fields)] });
  }
  for (const [name, [, , codes, phase]] of Object.entries(cases)) {
    const pod = await fleet.podPhase(name, phase);
    assert.equal(
      [name, linesOf(`${directory}/${name}`).length, statusOf(pod).restartCount, ending(pod).exitCode],
      [name, codes.length, codes.length - 1, codes.at(-1)],
    );
  }
});

test('a job that is Interrupted leaves the service beside it running', async (context) => {
  const device = await wireDevice(context, 'mixed', { capabilities: ['kill'] });
  const containers = [
    hostContainer('job', { name: 'job', restartPolicy: 'OnFailure' }),
    hostContainer('service', { name: 'service' }),
  ];
  await fleet.runPod('beside', 'mixed', '', { restartPolicy: 'Always', containers });
  await until('both commands', () => device.execs.length === 2);
  const service = device.execs.find(({ command }) => command[2] === 'service')!.sid;
  const signalled: number[] = [];
  device.onCommand = ({ kind, sid }) => {
    if (kind !== Cmd.SIGNAL) return;
    signalled.push(sid);
    device.fail(sid, { kind: NOT_FOUND });
  };
  device.send({ kind: Msg.DATA, sid: service });
  await fleet.when('pods', 'beside', (pod) => statusOf(pod)?.state.terminated?.reason === 'Interrupted');
  device.send({ kind: Msg.DATA, sid: service, seq: 1, complete: true });
  await until('the service to be restarted', () => device.execs.length === 3);
  const { status } = await fleet.podPhase('beside', 'Running');
  assert.equal([device.execs[2]!.command[2], status.reason, signalled.length], ['service', undefined, 1]);
});

test.run();
