import '../support/own-network.ts';
import { example, wordsOf } from '../support/manual.ts';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { suite } from '../support/suite.ts';

const test = suite('pods and their peripherals');
const CAMERA = 'peripheral.motelet.dev/camera';
const ONE_CAMERA = parse(example('peripherals', 'limits:'));
let fleet: ContainerFleet;
let box: Box;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

/** A device file that reads as zeros, and that only its group can open. */
const plug = (name: string) => box.shell(`mknod -m 660 ${name} c 1 5; chgrp 44 ${name}`);
const unplug = (name: string) => box.shell(`rm ${name}`);
const allocatable = (count: string) =>
  fleet.when('nodes', 'box', ({ status }) => status.allocatable[CAMERA] === count);
const discovered = async () =>
  JSON.parse((await fleet.kubectl(['get', 'peripherals', '-o', 'json'])).stdout).items;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  await fleet.addBoxDevice(context, box, 'bare');
  const line = example('peripherals', '--discover', { '/dev/v4l/by-id/*-index0': `${box.directory}/video*` });
  const flags = [`--engine=${box.socket}`, ...wordsOf(line).slice(2)];
  agent = await fleet.addBoxDevice(context, box, 'box', { allow: 'host', flags });
});

test('a camera that is plugged in appears, draws the pod that needs it, and is in its container', async () => {
  const script = `head -c 3 $MOTELET_PERIPHERAL_FILES | wc -c; echo $MOTELET_PERIPHERAL_CAMERA $MOTELET_PERIPHERAL_FILES`;
  const spec = {
    runtimeClassName: 'motelet-default',
    securityContext: { runAsUser: 1000 },
    containers: [busybox(script, ONE_CAMERA)],
  };
  await fleet.runPod('snap', '', '', spec);
  await fleet.event('snap', 'FailedScheduling');
  await plug('video0');
  const output = await fleet.outputOf('snap');
  const [{ metadata, spec: found }] = await discovered();
  assert.equal(
    [found.deviceName, found.class, metadata.labels['motelet.dev/discovered']],
    ['box', 'camera', 'true'],
  );
  assert.is(output, `3\n${metadata.name} ${box.directory}/video0\n`);
  assert.not(condition(await fleet.get('pods', 'snap'), 'motelet.dev/FieldsIgnored'));
});

test('each camera goes to one pod; a pod beyond them waits, and gets the one that is given up', async () => {
  await plug('video1');
  await allocatable('2');
  const holder = hostContainer(`echo $MOTELET_PERIPHERALS; ${IDLE}`, ONE_CAMERA);
  await Promise.all(['left', 'right'].map((name) => fleet.runPod(name, 'box', '', { containers: [holder] })));
  const assigned = async (name: string) =>
    condition(await fleet.when('pods', name, isReady), 'motelet.dev/PeripheralsAssigned').message;
  const left = await assigned('left');
  const right = await assigned('right');
  assert.is.not(left, right);
  await fleet.gateway.stop();
  await fleet.startGateway();
  await fleet.runPod('third', 'box', '', { containers: [holder] });
  await fleet.when('pods', 'third', ({ status }) => status.reason === 'WaitingForPeripheral');
  await fleet.remove('pods', 'right');
  assert.is(await assigned('third'), right);
  await fleet.shows('third', 'echo camera=$MOTELET_PERIPHERALS', `${right}\n`);
  await fleet.kubectl(['delete', 'pod', 'left', 'third']);
  await unplug('video1');
  await allocatable('1');
});

test('after a reboot with its camera a pod starts once; unplugging takes the camera out of allocatable', async () => {
  const { metadata } = await fleet.runPod('watch', 'box', '', {
    restartPolicy: 'Always',
    containers: [busybox(IDLE, ONE_CAMERA)],
  });
  await fleet.when('pods', 'watch', isReady);
  await box.cutPower();
  // USB comes up after the agent.
  await unplug('video0');
  agent.start();
  await fleet.waitsWith('watch', 'WaitingForPeripheral');
  await plug('video0');
  const pod = await fleet.when('pods', 'watch', isReady);
  assert.equal([pod.metadata.uid, pod.status.containerStatuses[0].restartCount], [metadata.uid, 1]);
  await allocatable('1');
  await unplug('video0');
  assert.is((await allocatable('0')).status.capacity[CAMERA], '2');
  for (const { metadata: each } of await discovered())
    await peripheralsOf(fleet).inState(each.name, 'Errored');
});

test.run();
