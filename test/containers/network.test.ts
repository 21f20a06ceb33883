import '../support/own-network.ts';
import { once } from 'node:events';
import * as assert from 'uvu/assert';
import { overlap } from '../../src/protocol/ip-range.ts';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("pods' networks");
const RANGES = { ipv4CIDR: '10.50.1.0/24', ipv6CIDR: 'fd50:1::/64' };
let fleet: ContainerFleet;
let box: Box;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  await fleet.addBoxDevice(context, box, 'ranged', { allow: 'containers,host', spec: { pod: RANGES } });
  await fleet.addBoxDevice(context, box, 'plain');
});

const serve = (address: string) => `echo served >/tmp/index.html; httpd -p ${address} -h /tmp; ${IDLE}`;
const ADDRESSES = "ip -o address show eth0 scope global | awk -F'[ /]+' '{print $4}' | xargs";
const ipsOf = ({ status }: any) => status.podIPs?.map(({ ip }: any) => ip);
const fromField = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });

test("a pod has an address from each of the EdgeDevice's ranges, in its status and its environment", async () => {
  const env = [fromField('IP', 'status.podIP'), fromField('IPS', 'status.podIPs')];
  await fleet.runPod('dual', 'ranged', '', {
    containers: [busybox(`${ADDRESSES}; echo $(IP) $IPS; grep -c dual /etc/hosts`, { env })],
  });
  const output = await fleet.outputOf('dual');
  const [v4, v6] = ipsOf(await fleet.get('pods', 'dual'));
  assert.ok(overlap(RANGES.ipv4CIDR, v4) && overlap(RANGES.ipv6CIDR, v6));
  assert.is(output, `${v4} ${v6}\n${v4} ${v4},${v6}\n2\n`);
  assert.not((await fleet.get('nodes', 'ranged')).spec.podCIDR);
});

test("with no range a pod's address stays on the device; then it takes the range that the cluster gives the Node", async () => {
  await fleet.runContainer('private', 'plain', ADDRESSES);
  assert.match(await fleet.outputOf('private'), /^10\.213\.\d+\.\d+\n$/);
  assert.not(ipsOf(await fleet.get('pods', 'private')));
  assert.not((await fleet.get('nodes', 'plain')).spec.podCIDR);
  await fleet.patch('nodes', 'plain', { spec: { podCIDR: '10.60.0.0/24', podCIDRs: ['10.60.0.0/24'] } });
  let attempts = 0;
  // The gateway's watches of Nodes and of pods are not in step.
  await until('a pod in that range', async () => {
    const name = `allotted-${attempts++}`;
    await fleet.runContainer(name, 'plain', ADDRESSES);
    const address = (await fleet.outputOf(name)).trim();
    return address.startsWith('10.60.0.') && ipsOf(await fleet.get('pods', name))[0] === address;
  });
});

test('a range that is no unicast range of its family is refused', async () => {
  for (const pod of [
    { ipv4CIDR: 'fd00::/64' },
    { ipv4CIDR: '127.0.0.0/24' },
    { ipv4CIDR: '10.0.0.0' },
    { ipv6CIDR: 'fd00::/8' },
  ]) {
    const refusal = await fleet.patch('edgedevices', 'plain', { spec: { pod } }).catch((error) => error);
    assert.match(refusal.message, /must be an IPv[46] unicast range/);
  }
});

test("a pod's containers share a network, a host name and IPC, through a restart; two pods do not", async () => {
  const server = busybox(`touch /dev/shm/mark; ${serve('127.0.0.1:80')}`, { name: 'server' });
  for (const name of ['pair', 'twin'])
    await fleet.runPod(name, 'ranged', '', { restartPolicy: 'Always', containers: [busybox(IDLE), server] });
  const pods = await Promise.all(['pair', 'twin'].map((name) => fleet.when('pods', name, isReady)));
  assert.is.not(pods[0].status.podIP, pods[1].status.podIP);
  await fleet.shows('pair', 'wget -qO- localhost; hostname; ls /dev/shm', 'served\npair\nmark\n');
  await fleet.kubectl(['exec', 'pair', '-c', 'server', '--', 'kill', '1']);
  const after = await fleet.when(
    'pods',
    'pair',
    (pod) => isReady(pod) && pod.status.containerStatuses[1].restartCount,
  );
  await fleet.shows('pair', `wget -qO- localhost; ${ADDRESSES}`, `served\n${ipsOf(pods[0]).join(' ')}\n`);
  assert.equal([ipsOf(after), after.status.containerStatuses[0].restartCount], [ipsOf(pods[0]), 0]);
});

test('when its sandbox dies a pod is restarted in a new one, at its address', async () => {
  const containers = [busybox(IDLE), busybox(IDLE, { name: 'other' })];
  await fleet.runPod('unhoused', 'ranged', '', { restartPolicy: 'Always', containers });
  const pod = await fleet.when('pods', 'unhoused', isReady);
  await box.shell(`podman kill $(podman ps -q --filter name=${pod.metadata.uid}_.pause)`);
  await fleet.when(
    'pods',
    'unhoused',
    (each) =>
      isReady(each) && each.status.containerStatuses.every(({ restartCount }: any) => restartCount === 1),
    40_000,
  );
  await fleet.shows('unhoused', ADDRESSES, `${ipsOf(pod).join(' ')}\n`);
});

test('with shareProcessNamespace containers see each other, and orphans are reaped', async () => {
  const containers = [busybox(IDLE), busybox('(true &); exec sleep 4242', { name: 'other' })];
  await fleet.runPod('shared', 'ranged', '', { shareProcessNamespace: true, containers });
  await fleet.shows(
    'shared',
    'ps -o stat,args | grep -E "^Z|[0-9 ] sleep 424[2]|[/]pause" | cut -c6-',
    '/pause\nsleep 4242\n',
  );
});

test('probes reach the pod, and a host port leads to it from outside', async () => {
  const ports = [{ name: 'web', containerPort: 80, hostPort: 8080 }];
  const readinessProbe = { httpGet: { port: 'web' }, periodSeconds: 1 };
  await fleet.runPod('exposed', 'ranged', '', {
    containers: [busybox(serve('80'), { ports, readinessProbe })],
  });
  await fleet.when('pods', 'exposed', isReady);
  assert.is(await (await fetch(`http://${box.address}:8080/`)).text(), 'served\n');
  await fleet.runPod('clashing', 'plain', '', { containers: [busybox('true', { ports })] });
  assert.match((await fleet.waitsWith('clashing', 'ContainerCreating')).message, /address already in use/);
  await fleet.remove('pods', 'exposed');
  await fleet.podPhase('clashing', 'Succeeded');
});

for (const others of [[], [busybox(IDLE, { name: 'other' })]]) {
  test(`port-forward reaches the loopback of a pod of ${others.length + 1} containers`, async (context) => {
    const name = `local-${others.length}`;
    await fleet.runPod(name, 'plain', '', {
      containers: [busybox(`echo ${name} >/tmp/name; ${serve('127.0.0.1:80')}`), ...others],
    });
    await fleet.shows(name, 'wget -qO- localhost', 'served\n');
    await fleet.podPhase(name, 'Running');
    const kubectl = fleet.spawnKubectl(context, ['port-forward', '--address=127.0.0.1', name, ':80']);
    const address = /127.0.0.1:\d+/.exec(String(await once(kubectl.stdout, 'data')))![0];
    const pages = await Promise.all(
      Array.from({ length: 8 }, async () => (await fetch(`http://${address}/name`)).text()),
    );
    assert.equal(pages, Array(8).fill(`${name}\n`));
  });
}

test("a container's own edit of /etc/hosts stays when another starts", async () => {
  const initContainers = [busybox('echo 192.0.2.9 mine >>/etc/hosts', { name: 'init' })];
  await fleet.runContainer('editor', 'ranged', 'grep mine /etc/hosts', { initContainers });
  assert.is(await fleet.outputOf('editor'), '192.0.2.9 mine\n');
});

test('DNS settings, host aliases and the full host name are in place', async () => {
  await fleet.runContainer(
    'named',
    'ranged',
    'cat /etc/resolv.conf; grep broker /etc/hosts; hostname; hostname -f',
    {
      hostname: 'one',
      subdomain: 'group',
      hostAliases: [{ ip: '192.0.2.7', hostnames: ['broker', 'broker.site'] }],
      dnsPolicy: 'None',
      dnsConfig: {
        nameservers: ['192.0.2.53'],
        searches: ['site.example'],
        options: [{ name: 'ndots', value: '2' }, { name: 'edns0' }],
      },
    },
  );
  assert.is(
    await fleet.outputOf('named'),
    'search site.example\nnameserver 192.0.2.53\noptions ndots:2 edns0\n192.0.2.7\tbroker\tbroker.site\none\none.group.default.svc.cluster.local\n',
  );
});

test("a process has its host aliases too, as its own user and without touching the device's file", async () => {
  const script = 'whoami | cut -c-4; getent hosts broker | cut -d" " -f1; echo $A';
  const containers = [hostContainer(`${script}; ${IDLE}`, { env: [{ name: 'A', value: "it's" }] })];
  await fleet.runPod('aliased', 'ranged', '', {
    containers,
    hostAliases: [{ ip: '192.0.2.7', hostnames: ['broker'] }],
  });
  await fleet.shows('aliased', script, "pod-\n192.0.2.7\nit's\n");
  await until(
    'its log',
    async () => (await fleet.kubectl(['logs', 'aliased'])).stdout === "pod-\n192.0.2.7\nit's\n",
  );
  assert.not.match(await box.shell('cat /etc/hosts'), 'broker');
});

test.run();
