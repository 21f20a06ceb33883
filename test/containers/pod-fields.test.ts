import '../support/own-network.ts';
import * as assert from 'uvu/assert';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { condition, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';

const test = suite("containers' fields and limits");
let fleet: ContainerFleet;
let box: Box;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

test.before(async (context) => {
  fleet = await startContainerFleet(context, {
    controlPlane: { apiServer: ['--feature-gates=HostnameOverride=true'] },
  });
  box = await startBox(context);
  // As stock Raspberry Pi OS boots. The box has mounts of its own.
  await box.stopEngine();
  await box.shell(`if [ -d /sys/fs/cgroup/memory ]; then umount /sys/fs/cgroup/memory; else
    sed s/memory// /sys/fs/cgroup/cgroup.controllers >/run/controllers
    mount --bind /run/controllers /sys/fs/cgroup/cgroup.controllers; fi`);
  await box.startEngine();
  agent = await fleet.addBoxDevice(context, box, 'pi');
});

const LIMITS = 'motelet.dev/LimitsNotEnforced';

test('with no memory controller, the device and the pod name the limit and the fix, until that is done', async () => {
  const device = await fleet.when('edgedevices', 'pi', (each) => condition(each, 'LimitsEnforced'));
  assert.is(condition(device, 'LimitsEnforced').status, 'False');
  assert.match(
    (await asOperator(fleet, 'status', 'pi')).stdout,
    /Problem: resources.limits.memory is not enforced: the kernel has no memory controller\nTo do: +add cgroup_enable=memory .*cmdline.txt/,
  );
  await fleet.runPod('limited', 'pi', '', {
    restartPolicy: 'Always',
    containers: [busybox(IDLE, { resources: { limits: { memory: '48Mi', cpu: '250m' } } })],
  });
  const pod = await fleet.when('pods', 'limited', isReady);
  assert.match(
    condition(pod, LIMITS).message,
    /^resources.limits.memory is not enforced.*cgroup_enable=memory/,
  );
  await fleet.runContainer('unlimited', 'pi', 'true');
  assert.not(condition(await fleet.podPhase('unlimited', 'Succeeded'), LIMITS));

  await box.cutPower();
  await agent.stop();
  agent.start();
  await fleet.when('pods', 'limited', (each) => condition(each, LIMITS).status === 'False' && isReady(each));
  await fleet.shows(
    'limited',
    'cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes',
    '50331648\n',
  );
  const mended = await fleet.when('edgedevices', 'pi', ({ status }) => !status.advice);
  assert.is(condition(mended, 'LimitsEnforced').status, 'True');
});

test("one hostPort on two hostIPs leads to two pods, and an init container's takes nothing from them", async () => {
  await box.shell('ip address add 192.0.2.7/32 dev uplink');
  const placement = { runtimeClassName: 'motelet-default', nodeName: undefined };
  const addresses = { first: box.address, second: '192.0.2.7' };
  for (const [name, hostIP] of Object.entries(addresses)) {
    const ports = [{ containerPort: 80, hostPort: 8080, hostIP }];
    const containers = [busybox(`echo ${name} >/tmp/index.html; httpd -h /tmp; ${IDLE}`, { ports })];
    await fleet.runPod(name, '', '', { ...placement, containers });
    await fleet.shows(name, 'wget -qO- localhost', `${name}\n`);
  }
  for (const [name, hostIP] of Object.entries(addresses))
    assert.is(await box.shell(`busybox wget -qO- ${hostIP}:8080`), `${name}\n`);
  const initContainers = [busybox('true', { name: 'init', ports: [{ containerPort: 80, hostPort: 8080 }] })];
  await fleet.runContainer('third', '', 'true', { ...placement, initContainers });
  await fleet.podPhase('third', 'Succeeded');
});

test('hostnameOverride is the host name, over hostname and subdomain', async () => {
  await fleet.runContainer('renamed', 'pi', 'hostname; grep -c till.example.com /etc/hosts', {
    hostname: 'other',
    subdomain: 'shop',
    hostnameOverride: 'till.example.com',
  });
  assert.is(await fleet.outputOf('renamed'), 'till.example.com\n1\n');
});

test("Strict keeps the image's groups from a container that has a runAsGroup, and refuses one that has none", async () => {
  const image = 'localhost/grouped:1';
  await box.shell(`podman run --name grouped --network none localhost/busybox:1 sh -c 'echo wheel:x:10:nobody >>/etc/group'
    podman commit -q grouped ${image}`);
  const run = (name: string, more: object) =>
    fleet.runPod(name, 'pi', '', {
      securityContext: { runAsUser: 65534, supplementalGroups: [20], ...more },
      containers: [busybox('id -G | xargs -n1 | sort -nu | xargs', { image })],
    });
  await run('merged', {});
  await run('strict', { supplementalGroupsPolicy: 'Strict', runAsGroup: 30 });
  await run('groupless', { supplementalGroupsPolicy: 'Strict' });
  assert.is(await fleet.outputOf('merged'), '10 20 65534\n');
  assert.is(await fleet.outputOf('strict'), '20 30\n');
  assert.match((await fleet.waitsWith('groupless', 'UnsupportedField')).message, 'Strict without runAsGroup');
});

test.run();
