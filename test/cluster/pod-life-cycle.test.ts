import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { PodStore } from '../../devices/state/pod-store.ts';
import { isRunning } from '../../devices/system/helper.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linkedAgent } from '../support/linked-agent.ts';
import { ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import type { PodRecord } from '../../devices/agent/pods/pod-record.ts';

const test = suite("corners of a pod's life cycle");
const IDLE = 'while :; do sleep 1 & wait; done';
const QUICK = { periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 5 };
let fleet: Fleet;
let agent: Awaited<ReturnType<typeof linkedAgent>>['agent'];

test.before(async (context) => {
  fleet = await startFleet(context);
  ({ agent } = await linkedAgent(context, fleet, 'agent', { pod: { allocatable: 100 } }));
});

const file = () => join(sharedDirectory(), 'file');
const shell = (script: string) => ({ exec: { command: ['sh', '-c', script] } });
const first = (pod: any) => pod.status.containerStatuses?.[0];
const start = (name: string, script: string, more: object, spec: object = {}) =>
  fleet.runPod(name, 'agent', '', { containers: [hostContainer(script, more)], ...spec });

async function restartAgent(meanwhile: () => unknown = () => {}) {
  await agent.kill();
  await fleet.when('pods', 'agent', (pod) => !isReady(pod));
  await meanwhile();
  agent.start();
  await fleet.when('pods', 'agent', isReady);
}

test('a deleted Secret holds up new pods, and takes no probe or hook from one that runs', async () => {
  const stopped = file();
  const envFrom = [{ secretRef: { name: 'fleeting' } }];
  await fleet.create('secrets', 'fleeting', { stringData: { A: '1' } });
  const { metadata } = await start('holder', IDLE, {
    envFrom,
    readinessProbe: { ...QUICK, ...shell('false') },
    lifecycle: { preStop: shell(`touch ${stopped}`) },
  });
  await fleet.podPhase('holder', 'Running');
  await fleet.remove('secrets', 'fleeting');
  await until('the device to hear', () =>
    Buffer.from(new PodStore<PodRecord>(agent.stateDirectory).load(metadata.uid).spec, 'base64').includes(
      'not found',
    ),
  );
  await start('latecomer', 'true', { envFrom });
  await fleet.when(
    'pods',
    'latecomer',
    (pod) => first(pod)?.state.waiting.message === 'secret "fleeting" not found',
  );
  await restartAgent();
  await fleet.kubectl(['exec', 'holder', '--', 'true']);
  assert.not.ok(isReady(await fleet.get('pods', 'holder')));
  await fleet.remove('pods', 'holder');
  await fleet.gone('pods', 'holder');
  assert.ok(existsSync(stopped));
});

test("the next agent keeps a probe's initial delay, a pod's readiness, and the time at which a job ended", async () => {
  const go = file();
  const pid = file();
  await start('slow', IDLE, {
    livenessProbe: { ...QUICK, ...shell('false'), initialDelaySeconds: 300 },
    readinessProbe: { ...shell('true'), periodSeconds: 2, successThreshold: 2 },
  });
  await start('brief', `echo $$$$ > ${pid}; ${waitFor(go)}`, {});
  await fleet.when('pods', 'slow', isReady);
  let endedBy = 0;
  await restartAgent(async () => {
    touch(go);
    await until('the job to end', () => !isAlive(Number(linesOf(pid)[0])));
    endedBy = Date.now() + 500;
    await until('a later second', () => Date.now() > endedBy + 1000);
  });
  assert.ok(Date.parse(ending(await fleet.podPhase('brief', 'Succeeded')).finishedAt) <= endedBy);
  await fleet.when('pods', 'slow', isReady);
  assert.is((await fleet.kubectl(['exec', 'slow', '--', 'echo', 'alive'])).stdout, 'alive\n');
});

test('a stop that an agent restart interrupts runs no hook and sends no SIGTERM twice', async () => {
  const steps = file();
  const { metadata } = await start(
    'lingering',
    `trap 'echo term >> ${steps}' TERM; echo up >> ${steps}; ${IDLE}`,
    { lifecycle: { preStop: shell(`echo hook >> ${steps}`) } },
    { terminationGracePeriodSeconds: 5 },
  );
  await until('its start', () => linesOf(steps).length);
  await fleet.remove('pods', 'lingering');
  await until(
    'SIGTERM',
    () =>
      new PodStore<PodRecord>(agent.stateDirectory).load(metadata.uid).containers.main!.run!.hasHadSigterm,
  );
  await restartAgent();
  await fleet.gone('pods', 'lingering');
  assert.equal(linesOf(steps), ['up', 'hook', 'term']);
});

test("a sidecar's preStop runs at once, and its SIGTERM after the main container has ended", async () => {
  const steps = file();
  const drained = file();
  const sidecar = hostContainer(`trap 'echo sidecar >> ${steps}; exit' TERM; echo up >> ${steps}; ${IDLE}`, {
    name: 'proxy',
    restartPolicy: 'Always',
    lifecycle: { preStop: shell(`touch ${drained}`) },
  });
  await start(
    'draining',
    `trap '' TERM; echo up >> ${steps}; ${waitFor(drained)}; sleep 0.3; echo main >> ${steps}`,
    {},
    { initContainers: [sidecar] },
  );
  await until('both', () => linesOf(steps).length === 2);
  await fleet.remove('pods', 'draining');
  await fleet.gone('pods', 'draining');
  assert.equal(linesOf(steps).slice(2), ['main', 'sidecar']);
});

test('a pod with no grace period still gets SIGTERM', async () => {
  const steps = file();
  await start(
    'abrupt',
    `trap 'echo term >> ${steps}; exit' TERM; echo up >> ${steps}; ${IDLE}`,
    {},
    { terminationGracePeriodSeconds: 0 },
  );
  await until('its start', () => linesOf(steps).length);
  await fleet.remove('pods', 'abrupt');
  assert.is(await until('SIGTERM', () => linesOf(steps)[1]), 'term');
});

test('a container may signal its own process group; one that kills it backs off', async () => {
  await start('signaller', "trap 'echo got' USR1; kill -USR1 0; sleep 0.2", {});
  await fleet.podPhase('signaller', 'Succeeded');
  await start('suicidal', 'kill -9 0', {}, { restartPolicy: 'Always' });
  assert.is(
    first(
      await fleet.when('pods', 'suicidal', (pod) => first(pod)?.state.waiting?.reason === 'CrashLoopBackOff'),
    ).restartCount,
    1,
  );
  await fleet.remove('pods', 'suicidal');
});

test('probes expand variables, escape paths and follow redirects; hooks take any status', async (context) => {
  const server = createServer(({ url }, response) =>
    response.writeHead(url === '/a%20b' ? 302 : 500, { location: '/broken' }).end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const { port } = server.address() as AddressInfo;
  await start('expanding', IDLE, {
    env: [{ name: 'WHERE', value: '/' }],
    readinessProbe: { ...QUICK, exec: { command: ['test', '-d', '$(WHERE)'] } },
    lifecycle: { postStart: { httpGet: { port } } },
  });
  await fleet.when('pods', 'expanding', isReady);
  await start('redirected', IDLE, { readinessProbe: { ...QUICK, httpGet: { port, path: '/a b' } } });
  assert.match((await fleet.event('redirected', 'Unhealthy')).message, /statuscode: 500$/);
});

test('a probe that cannot be tried is reported, and stops nothing', async () => {
  const probes = {
    program: { exec: { command: ['no-such-program'] } },
    port: { tcpSocket: { port: 'unknown' } },
  };
  for (const [name, probe] of Object.entries(probes)) {
    await start(`no-${name}`, IDLE, { livenessProbe: { ...QUICK, ...probe } });
    assert.match((await fleet.event(`no-${name}`, 'Unhealthy')).message, /^Liveness probe errored: /);
    assert.is((await fleet.kubectl(['exec', `no-${name}`, '--', 'echo', 'alive'])).stdout, 'alive\n');
  }
});

test("a damaged record leaves none of an interactive pod's helpers behind", async () => {
  const { metadata } = await start('console', 'cat', { stdin: true });
  await fleet.when('pods', 'console', isReady);
  const store = new PodStore<PodRecord>(agent.stateDirectory);
  const { helpers } = store.load(metadata.uid).containers.main!.run!.handle as any;
  await restartAgent(() => writeFileSync(join(store.directoryOf(metadata.uid), 'pod.json'), '{'));
  assert.is((await fleet.podPhase('console', 'Failed')).status.reason, 'Interrupted');
  assert.equal([helpers.inputHolder, helpers.outputHolder].map(isRunning), [false, false]);
});

test.run();
