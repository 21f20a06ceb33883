import '../support/own-network.ts';
import * as assert from 'uvu/assert';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { hostContainer, isReady, path } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("pods' addresses");
const IPV6 = 'fd00:201::2';
const NO_ADDRESSES = [undefined, undefined, undefined, undefined];
let fleet: ContainerFleet;
let box: Box;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  await box.shell(`ip address add ${IPV6}/64 dev uplink nodad`);
  agent = await fleet.addBoxDevice(context, box, 'pi', {
    allow: 'containers,host,host-network',
    spec: { pod: { ipv4CIDR: '10.50.1.0/24' } },
  });
});

const FIELDS = { POD: 'podIP', PODS: 'podIPs', HOST: 'hostIP', HOSTS: 'hostIPs' };
const env = [
  ...Object.entries(FIELDS).map(([name, field]) => ({
    name,
    valueFrom: { fieldRef: { fieldPath: `status.${field}` } },
  })),
  { name: 'URL', value: 'http://$(HOST):9100' },
];
const PRINT = 'echo $POD $PODS $HOST $HOSTS $URL $(POD) $0';
const printing = { env, args: ['$(HOSTS)'] };
const addressesOf = ({ status }: any) => Object.values(FIELDS).map((field) => status[field]);

async function endpointsOf(service: string) {
  const { items } = await fleet.admin.get<any>(
    `/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=${service}`,
  );
  return items.flatMap(({ endpoints }: any) => endpoints ?? []).flatMap(({ addresses }: any) => addresses);
}

const endpointsBecome = (service: string, expected: string[]) =>
  until(`the endpoints of ${service} to be ${expected.join()}`, async () => {
    assert.equal(await endpointsOf(service), expected);
    return true;
  });

async function serve(name: string, spec: object) {
  await fleet.create('pods', name, {
    metadata: { labels: { app: 'web' } },
    spec: { nodeName: 'pi', ...spec },
  });
  return fleet.when('pods', name, isReady);
}

test("inside a pod the addresses are the device's, for processes and for containers in its network", async () => {
  const both = `${box.address},${IPV6}`;
  const expected = `${box.address} ${both} ${box.address} ${both} http://${box.address}:9100 ${box.address} ${both}\n`;
  const specs = {
    process: { containers: [hostContainer(PRINT, printing)] },
    stepwise: { containers: [hostContainer(PRINT, { ...printing, image: HOSTEXEC_IMAGE })] },
    'host-network': { hostNetwork: true, containers: [busybox(PRINT, printing)] },
  };
  for (const [name, spec] of Object.entries(specs)) {
    await fleet.runPod(name, 'pi', '', spec);
    assert.is(await fleet.outputOf(name), expected, name);
    assert.equal(addressesOf(await fleet.get('pods', name)), NO_ADDRESSES);
  }
});

test("a container on the bridge has its own address and the device's, also in a subPathExpr", async () => {
  const volumeMounts = [
    { name: 'data', mountPath: '/all' },
    { name: 'data', mountPath: '/own', subPathExpr: '$(HOST)-$(POD)' },
  ];
  await fleet.runPod('bridged', 'pi', '', {
    containers: [busybox('echo $POD $HOST $(HOSTS); ls /all', { env, volumeMounts })],
    volumes: [{ name: 'data', emptyDir: {} }],
  });
  const output = await fleet.outputOf('bridged');
  const [podIP, ...rest] = addressesOf(await fleet.get('pods', 'bridged'));
  assert.is(output, `${podIP} ${box.address} ${box.address},${IPV6}\n${box.address}-${podIP}\n`);
  assert.equal(rest, [[{ ip: podIP }], undefined, undefined]);
});

test("a basic device's pod is given the loopback, and an Event says so", async (context) => {
  await new BasicDevice(context, await fleet.addDevice('basic')).connect();
  await fleet.runPod('unaware', 'basic', 'echo $POD $HOSTS', {
    containers: [hostContainer('echo $POD $HOSTS', { env })],
  });
  assert.is(await fleet.outputOf('unaware'), '127.0.0.1 127.0.0.1\n');
  assert.match((await fleet.event('unaware', 'AddressUnknown')).message, /^status\.\w+ is "127.0.0.1"/);
  assert.equal(addressesOf(await fleet.get('pods', 'unaware')), NO_ADDRESSES);
});

test('a hostNetwork pod that listens on $(status.podIP) binds, and its probe finds it there', async () => {
  const script = `echo metrics >/tmp/index.html; httpd -p $(POD):9100 -h /tmp || exit 1; ${IDLE}`;
  const readinessProbe = { httpGet: { port: 9100 }, periodSeconds: 1 };
  await serve('exporter', { hostNetwork: true, containers: [busybox(script, { env, readinessProbe })] });
  assert.is(await (await fetch(`http://${box.address}:9100/`)).text(), 'metrics\n');
});

test('of the pods that a Service selects, only one with an address of its own is an endpoint', async () => {
  await serve('daemon', { containers: [hostContainer(IDLE)] });
  const { status } = await serve('own', { containers: [busybox(IDLE)] });
  await fleet.create('services', 'web', { spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } });
  await endpointsBecome('web', [status.podIP]);
  for (const name of ['daemon', 'exporter', 'pi'])
    assert.equal(addressesOf(await fleet.get('pods', name)), NO_ADDRESSES, name);
});

test("a pod's status gives up an address that a real node or a real pod turns out to have", async () => {
  const { status } = await fleet.get('pods', 'own');
  await fleet.create('nodes', 'server');
  const real = await fleet.runPod('real', 'server', '');
  await fleet.admin.patch(path('pods', 'real', 'status'), 'merge', { status: { podIP: status.podIP } });
  await endpointsBecome('web', []);
  await fleet.remove('pods', real.metadata.name, { gracePeriodSeconds: 0 });

  const second = await serve('second', { containers: [busybox(IDLE)] });
  assert.ok(second.status.podIP);
  await fleet.patch('nodes', 'server', { spec: { podCIDRs: ['10.50.0.0/16'], podCIDR: '10.50.0.0/16' } });
  await endpointsBecome('web', []);
  await fleet.remove('nodes', 'server');
});

test("pods that were stored with the gateway's address lose it, with their device away and no restart", async () => {
  const names = ['daemon', 'exporter', 'process', 'own', 'pi'];
  const runsOf = async (name: string) =>
    (await fleet.get('pods', name)).status.containerStatuses.map(({ containerID, restartCount }: any) => [
      containerID,
      restartCount,
    ]);
  const before = await Promise.all(names.map(runsOf));
  await fleet.gateway.stop();
  await agent.stop();
  const ip = '10.9.9.9';
  for (const name of names) {
    const own = !['own', 'pi'].includes(name) && { podIP: ip, podIPs: [{ ip }] };
    const status = { hostIP: ip, hostIPs: [{ ip }], ...own };
    await fleet.admin.patch(path('pods', name, 'status'), 'merge', { status });
  }
  await fleet.startGateway();
  for (const name of names)
    await fleet.when('pods', name, ({ status }) => !JSON.stringify(status).includes(ip));
  agent.start();
  await fleet.shows('daemon', 'echo back', 'back\n');
  assert.equal(await Promise.all(names.map(runsOf)), before);
});

test.run();
