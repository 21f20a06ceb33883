import '../support/own-network.ts';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { BUSYBOX, PRIVATE_REGISTRY, REGISTRY, REGISTRY_LOGIN, startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('images');
let fleet: ContainerFleet;
let box: Box;
let registry: Awaited<ReturnType<Box['startRegistry']>>;
let stateDirectory: string;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  registry = await box.startRegistry(REGISTRY);
  await box.startRegistry(PRIVATE_REGISTRY);
  ({ stateDirectory } = await fleet.addBoxDevice(context, box, 'box'));
});

function runImage(name: string, image: string, container: object = {}, spec: object = {}) {
  return fleet.runPod(name, 'box', '', {
    containers: [busybox('cat /version', { image, ...container })],
    ...spec,
  });
}

async function eventsOf(name: string) {
  const { items } = await fleet.admin.get<any>(`/api/v1/events?fieldSelector=involvedObject.name=${name}`);
  return items.map(({ type, reason, message }: any) => `${type} ${reason} ${message}`).join('\n');
}

const hasEvent = (name: string, pattern: RegExp) =>
  until(`an Event ${pattern}`, async () => pattern.test(await eventsOf(name)));

test('an image is pulled once, with Events, and then listed in the Node', async () => {
  const image = `${REGISTRY}/app:1`;
  await box.publish(image, [], { version: 'one' });
  await runImage('first', image);
  assert.is(await fleet.outputOf('first'), 'one');
  await hasEvent('first', /Normal Pulling Pulling image "localhost:5000\/app:1"/);
  await hasEvent('first', /Normal Pulled Successfully pulled image .* in [\d.]+s/);
  await fleet.when('nodes', 'box', ({ status }) =>
    status.images.some(({ names }: any) => names.includes(image)),
  );
  await runImage('second', image);
  await hasEvent('second', /Normal Pulled Container image .* already present on machine/);
  assert.not.match(await eventsOf('second'), 'Pulling');
});

test('only the policy Always sees a tag that has moved, and a digest pins an image', async () => {
  const image = `${REGISTRY}/moving:1`;
  await box.publish(image, [], { version: 'old' });
  await runImage('before', image);
  const { imageID } = (await fleet.podPhase('before', 'Succeeded')).status.containerStatuses[0];
  await box.addImage('localhost/next:1', [], { version: 'new' });
  await box.shell(`podman push -q localhost/next:1 ${image}; podman rmi localhost/next:1`);
  await runImage('cached', image, { imagePullPolicy: 'IfNotPresent' });
  assert.is(await fleet.outputOf('cached'), 'old');
  await runImage('always', image, { imagePullPolicy: 'Always' });
  assert.is(await fleet.outputOf('always'), 'new');
  await runImage('pinned', imageID);
  assert.is(await fleet.outputOf('pinned'), 'old');
});

test("a pull that fails backs off with a kubelet's reasons, and succeeds once it can", async () => {
  const image = `${REGISTRY}/late:1`;
  await runImage('late', image);
  assert.match((await fleet.waitsWith('late', 'ErrImagePull')).message, /manifest unknown/);
  assert.match(
    (await fleet.waitsWith('late', 'ImagePullBackOff')).message,
    `Back-off pulling image "${image}"`,
  );
  await hasEvent('late', /Warning Failed Failed to pull image/);
  await box.publish(image, [], { version: 'here' });
  await fleet.podPhase('late', 'Succeeded', 45_000);
});

test("a short name finds an image that was built on the device, and never another registry's", async () => {
  await box.addImage('localhost/built:1', [], { version: 'built' });
  await box.addImage('other.example/team/foreign:1');
  for (const name of ['built', 'foreign']) await runImage(name, `${name}:1`, { imagePullPolicy: 'Never' });
  assert.is(await fleet.outputOf('built'), 'built');
  await fleet.waitsWith('foreign', 'ErrImageNeverPull');
});

test('a name that is none is InvalidImageName, and can be corrected', async () => {
  await runImage('invalid', 'Not/../Valid', { command: ['true'] });
  await fleet.waitsWith('invalid', 'InvalidImageName');
  await fleet.kubectl(['set', 'image', 'pod/invalid', `main=${BUSYBOX}`]);
  await fleet.podPhase('invalid', 'Succeeded');
});

test("imagePullSecrets are tried in turn, and the device gets no other registry's", async () => {
  const image = `${PRIVATE_REGISTRY}/private:1`;
  await box.publish(image, [], { version: 'secret' });
  const addSecret = (name: string, server: string, password: string) =>
    fleet.kubectl([
      'create',
      'secret',
      'docker-registry',
      name,
      `--docker-server=${server}`,
      `--docker-username=${REGISTRY_LOGIN.username}`,
      `--docker-password=${password}`,
    ]);
  await addSecret('other', 'registry.example', 'not-for-this-device');
  await addSecret('stale', PRIVATE_REGISTRY, 'outdated-password');
  const imagePullSecrets = ['other', 'stale', 'right'].map((name) => ({ name }));
  const { metadata } = await runImage('private', image, {}, { imagePullSecrets });
  assert.match((await fleet.waitsWith('private', 'ErrImagePull')).message, /unauthorized|authentication/);
  await hasEvent('private', /FailedToRetrieveImagePullSecret .*"right" does not exist/);
  const record = JSON.parse(readFileSync(join(stateDirectory, 'pods', metadata.uid, 'pod.json'), 'utf8'));
  assert.match(atob(record.spec), 'outdated-password');
  assert.not.match(atob(record.spec), 'not-for-this-device');
  await addSecret('right', `https://${PRIVATE_REGISTRY}/v2/`, REGISTRY_LOGIN.password);
  assert.is(await fleet.outputOf('private'), 'secret');
  assert.not.match(await eventsOf('private'), /outdated-password|open-sesame/);
});

test('a slow pull tells its progress, holds no other pod up, and ends with its pod', async (context) => {
  const image = `${REGISTRY}/large:1`;
  await box.publish(image, [], { filler: randomBytes(8 * 2 ** 20) });
  await box.shell('ip link set lo mtu 1500; tc qdisc add dev lo root tbf rate 1mbit burst 20k latency 1s');
  context.defer(() => box.shell('tc qdisc delete dev lo root; ip link set lo mtu 65536'));
  await runImage('slow', image);
  await hasEvent('slow', /Normal Pulling Pulling image .*: [\d.]+ MB of [\d.]+ MB/);
  await fleet.runContainer('meanwhile', 'box', 'true');
  await fleet.podPhase('meanwhile', 'Succeeded');
  await fleet.remove('pods', 'slow');
  await fleet.gone('pods', 'slow');
});

test('a container that pulls always is restarted from its image while the registry is away', async () => {
  const image = `${REGISTRY}/service:latest`;
  await box.publish(image, [], { version: 'service' });
  await runImage('service', image, { command: ['sh', '-c', IDLE] }, { restartPolicy: 'Always' });
  await fleet.when('pods', 'service', isReady);
  await registry.stop();
  await fleet.kubectl(['exec', 'service', '--', 'sh', '-c', 'until killall sleep; do sleep 0.05; done']);
  await fleet.when(
    'pods',
    'service',
    (pod) => isReady(pod) && pod.status.containerStatuses[0].restartCount === 1,
  );
  await hasEvent('service', /Warning PullSkipped/);
});

test('when the disk is short, only images that we pulled and no pod needs are removed', async (context) => {
  const small = await startBox(context, { diskMib: 100 });
  await small.startRegistry(REGISTRY);
  await fleet.addBoxDevice(context, small, 'small');
  const names = ['unused', 'running', 'renamed', 'borrowed', 'preloaded'];
  for (const name of names) await small.publish(`${REGISTRY}/${name}:1`, [], { version: name });
  await small.shell(`podman pull -q ${REGISTRY}/preloaded:1`);
  for (const name of names) {
    const container = busybox(name === 'running' ? IDLE : 'true', {
      image: `${REGISTRY}/${name}:1`,
      imagePullPolicy: 'Always',
    });
    await fleet.runPod(name, 'small', '', { containers: [container] });
    await fleet.podPhase(name, name === 'running' ? 'Running' : 'Succeeded');
  }
  await small.shell(
    `podman tag ${REGISTRY}/renamed:1 localhost/mine:1; podman create --name owners ${REGISTRY}/borrowed:1 true`,
  );
  const images = async () =>
    (await small.shell('podman images --format "{{.Repository}}"')).trim().split('\n').sort();
  const before = await images();
  assert.ok(before.includes(`${REGISTRY}/unused`));
  writeFileSync(
    join(small.directory, 'fill'),
    'head -c $(($(df -B1 --output=avail disk | tail -1) - 5000000)) /dev/zero >disk/filler',
  );
  await small.shell('sh fill');
  await fleet.when('nodes', 'small', ({ status }) => !JSON.stringify(status.images).includes('unused'));
  assert.equal(
    await images(),
    before.filter((name) => name !== `${REGISTRY}/unused`),
  );
  assert.match(await small.shell('podman ps -a'), 'owners');
});

test.run();
