// A Node's proxy refuses loopback, so this needs addresses of its own. The tests fix one cluster, in order.
import { CLUSTER_ADDRESS, GATEWAY_ADDRESS, hasOwnNetwork } from '../support/own-network.ts';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import type { DoctorFlags } from '../../src/doctor/check-context.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { KUBELET_CLIENT_USER } from '../../src/dev/credentials.ts';
import { pathOf } from '../../src/kube/paths.ts';
import { createCa, issueCertificate, sinceEpoch, type KeyPair } from '../../src/pki/certificates.ts';
import { doctorOf, found } from '../support/doctor.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, isReady } from '../support/objects.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('motelet doctor');
const DAY_MS = 86_400_000;
const CIDR_FLAGS = ['--allocate-node-cidrs', '--cluster-cidr=10.244.0.0/23'];
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const directory = scratchDirectory();
let fleet: Fleet;
let doctor: ReturnType<typeof doctorOf>;
/** The API server trusts it. It has three days left. */
let trusted: KeyPair;

function saved(name: string, text: string) {
  writeFileSync(join(directory, name), text);
  return join(directory, name);
}

async function restartGateway(advertised = GATEWAY_ADDRESS) {
  await fleet.gateway.stop();
  await fleet.startGateway([
    `--kubelet-cert=${saved('kubelet.crt', trusted.cert)}`,
    `--kubelet-key=${saved('kubelet.key', trusted.key)}`,
    `--advertise-address=${advertised}`,
  ]);
  await fleet.when('nodes', 'pi', (node) => isReady(node) && node.status.addresses[0].address === advertised);
}

async function serve({ defer }: Context, host: string, port: number, listener: RequestListener) {
  const server = createServer(trusted, listener).listen(port, host);
  defer(() => server.close().closeAllConnections());
  await once(server, 'listening');
}

/** For what follows a change only once the API server's caches have it. */
const eventually = (flags: Partial<DoctorFlags>, check: string, ...patterns: RegExp[]) =>
  until(check, async () => found(await doctor.examine(flags), check, ...patterns));

async function hasPodOnDevice(app: string) {
  const { items } = await fleet.admin.get<any>(`${pathOf('pods')}?labelSelector=app=${app}`);
  return items.some((pod: any) => pod.spec.nodeName === 'pi');
}

function addDaemonSet(app: string, spec: object) {
  const containers = [{ name: 'main', image: 'example.com/add-on' }];
  const template = { metadata: { labels: { app } }, spec: { containers, ...spec } };
  return fleet.create('daemonsets', app, { spec: { selector: { matchLabels: { app } }, template } });
}

test.before(async (context) => {
  if (!hasOwnNetwork)
    throw new MissingProgramError('it takes root, unshare and ip to have a network of its own');
  const authority = await createCa('kubelets');
  const subject = { commonName: 'gateway', hosts: [GATEWAY_ADDRESS, CLUSTER_ADDRESS] };
  trusted = await issueCertificate(authority, subject, 'server', sinceEpoch(3 * DAY_MS));
  fleet = await startFleet(context, {
    controlPlane: {
      apiServer: [`--kubelet-certificate-authority=${saved('ca.crt', authority.cert)}`],
      controllerManager: CIDR_FLAGS,
    },
    gateway: [`--kubelet=${GATEWAY_ADDRESS}:10250`],
  });
  doctor = doctorOf(fleet);
  fleet.startAgent(context, await fleet.addDevice('pi'));
  await fleet.when('nodes', 'pi', (node) => isReady(node) && node.spec.podCIDR);
  await fleet.when('leases', 'kube-node-lease/pi', Boolean);
});

test('a self-signed kubelet certificate that the API server does not trust is the one failure', async () => {
  const { code, stdout } = await doctor.command();
  assert.is(code, 1);
  assert.match(
    stdout,
    /^FAILURE +kubelet-port .* 10.200.0.1:10250: x509: .*\n {4}Start the gateway with --kubelet-csr/m,
  );
  assert.match(stdout, /^WARNING +metrics-server +it is not installed/m);
  assert.match(stdout, /^not checked +node-cidrs/m);
  assert.match(stdout, /\n\n14 ok, 1 with a warning, 1 failed, 1 not checked\n$/, stdout);
});

test('the printed commands fix CRDs, permissions, a 403 from the kubelet port and DaemonSets', async () => {
  await fleet.admin.delete(`${RBAC}/clusterrolebindings/${KUBELET_CLIENT_USER}`);
  const labels = { 'kubernetes.io/os': 'linux' };
  await fleet.create('nodes', 'server', { metadata: { labels } });
  const term = (os: string) => ({
    matchExpressions: [{ key: 'kubernetes.io/os', operator: 'In', values: [os] }],
  });
  const preferred = [{ weight: 1, preference: term('linux') }];
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term('windows'), term('linux')] },
    preferredDuringSchedulingIgnoredDuringExecution: preferred,
  };
  const tolerations = [{ operator: 'Exists' }];
  await addDaemonSet('network', { tolerations, affinity: { nodeAffinity } });
  await addDaemonSet('proxy', { tolerations });
  await addDaemonSet('polite', {});
  await addDaemonSet('sensors', { runtimeClassName: 'motelet-default' });
  await restartGateway();
  await fleet.admin.delete(`${RBAC}/namespaces/kube-node-lease/rolebindings/motelet-gateway`);
  await fleet.admin.delete(pathOf('customresourcedefinitions', { name: 'devicepools.motelet.dev' }));
  const oldPath = pathOf('customresourcedefinitions', { name: 'edgedevices.motelet.dev' });
  const { versions } = (await fleet.admin.get<any>(oldPath)).spec;
  delete versions[0].schema.openAPIV3Schema.properties.spec.properties.disabled;
  await fleet.admin.patch(oldPath, 'merge', { spec: { versions } });
  await until('a pod on the device', () => hasPodOnDevice('network'));

  const faults = await until('the faults to show', async () => {
    const results = await doctor.examine();
    found(results, 'kubelet-certificate', /^warning: that of 10.200.0.1:10250 expires at/);
    return [
      ...found(
        results,
        'crds',
        /^failure: not installed: devicepools/,
        /^failure: edgedevices.* older .* spec.disabled$/,
      ),
      ...found(results, 'rights', /^failure: .* may not, in kube-node-lease: create\/patch\/delete leases$/),
      ...found(results, 'kubelet-port', /^failure: .* answers 403: .* kube-apiserver-kubelet-client may not/),
      ...found(
        results,
        'daemonsets',
        /^failure: default\/network lands on pi,/,
        /^failure: default\/proxy lands on pi,/,
      ),
    ];
  });
  await doctor.applyFixes(faults);
  await fleet.when(
    'customresourcedefinitions',
    '/devicepools.motelet.dev',
    (crd) => condition(crd, 'Established')?.status === 'True',
  );
  // The gateway remembers a refusal for 30 s.
  await restartGateway();
  const healthy = await doctor.command('--output=json');
  const results = healthy.results();
  for (const check of ['crds', 'rights', 'gateway', 'kubelet-port', 'daemonsets'])
    found(results, check, /^ok/);
  assert.equal([healthy.code, JSON.parse(healthy.stdout).ok], [0, true]);
  await until('the pod to leave the device', async () => !(await hasPodOnDevice('network')));
  const patched = (await fleet.get('daemonsets', 'network')).spec.template.spec.affinity.nodeAffinity;
  const notDevices = { key: 'motelet.dev/namespace', operator: 'DoesNotExist' };
  assert.equal(patched.preferredDuringSchedulingIgnoredDuringExecution, preferred);
  assert.equal(
    patched.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms,
    ['windows', 'linux'].map((os) => ({ matchExpressions: [...term(os).matchExpressions, notDevices] })),
  );
});

test('a confined account is granted namespaced resources only where it is confined to', async () => {
  await fleet.create('namespaces', 'edge');
  const flags = { serviceAccount: { namespace: 'edge', name: 'confined' }, namespaces: ['edge'] };
  await doctor.applyFixes(
    found(await doctor.examine(flags), 'rights', /^failure: there is no service account/),
  );
  const places = [
    /in edge: /,
    /across the cluster: [\w/]+ nodes,/,
    /in kube-node-lease: /,
    /in motelet-system: /,
  ];
  await doctor.applyFixes(found(await doctor.examine(flags), 'rights', ...places));
  await eventually(flags, 'rights', /^ok: edge\/confined .* unless it has --kubelet-csr$/);
  const wider = await doctor.command(
    '--service-account=edge/confined',
    '--namespaces=edge,lab',
    '--output=json',
  );
  found(wider.results(), 'rights', /^failure: .* may not, in lab: /);
});

test('a user with no permissions is told what could not be checked, and why', async () => {
  const file = join(directory, 'nobody');
  await fleet.plane.writeServiceAccountKubeconfig({ namespace: 'default', name: 'default', file });
  const results = await doctor.examine({ kubeconfig: file });
  const unchecked = results.filter(
    ({ status, message }) => status === 'unknown' && /forbidden/.test(message),
  );
  assert.equal(
    results.filter((each) => !unchecked.includes(each)).map(({ check }) => check),
    ['authority'],
  );
});

test("node CIDRs that have run out show with or without the controller manager's flags", async () => {
  await fleet.when('nodes', 'server', ({ spec }) => spec.podCIDR);
  await fleet.create('nodes', 'late');
  await fleet.event('late', 'CIDRNotAvailable');
  found(await doctor.examine(), 'node-cidrs', /^failure: none is left for late$/);

  // As kubeadm's static pod shows them.
  const command = ['kube-controller-manager', ...CIDR_FLAGS, '--node-monitor-grace-period=20s'];
  await fleet.create('pods', 'kube-system/kube-controller-manager-server', {
    metadata: { labels: { component: 'kube-controller-manager' } },
    spec: { nodeName: 'server', containers: [{ name: 'main', image: 'example.com/manager', command }] },
  });
  const results = await doctor.examine();
  assert.match(
    found(results, 'node-cidrs', /^failure: Nodes have 2 of the 2 ranges/)[0]!.fix!,
    '10.244.0.0/21',
  );
  assert.match(
    found(results, 'grace-period', /^failure: .* every 25 s.* is 20 s/)[0]!.fix!,
    '--lease-interval=10s',
  );
});

test('a metrics-server that is down, one that has no device, and one that has', async (context) => {
  const ports = [{ name: 'https', port: 4443 }];
  await fleet.create('services', 'metrics', { spec: { ports } });
  const path = '/apis/apiregistration.k8s.io/v1/apiservices';
  const service = { namespace: 'default', name: 'metrics', port: 4443 };
  const priorities = { groupPriorityMinimum: 100, versionPriority: 100 };
  await fleet.admin.create(path, {
    metadata: { name: 'v1beta1.metrics.k8s.io' },
    spec: {
      group: 'metrics.k8s.io',
      version: 'v1beta1',
      service,
      insecureSkipTLSVerify: true,
      ...priorities,
    },
  });
  await eventually({}, 'metrics-server', /^warning: it is registered, but does not answer/);

  const items: object[] = [{ metadata: { name: 'server' } }];
  await serve(context, CLUSTER_ADDRESS, service.port, (_, response) =>
    response.end(JSON.stringify({ items })),
  );
  await fleet.create('endpointslices', 'metrics', {
    metadata: { labels: { 'kubernetes.io/service-name': 'metrics' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: [CLUSTER_ADDRESS], conditions: { ready: true } }],
    ports,
  });
  await eventually({}, 'metrics-server', /^warning: it has the usage of no device/);
  items.push({ metadata: { name: 'pi' } });
  found(await doctor.examine(), 'metrics-server', /^ok: .* 1 of 1/);
});

test('at a wrong advertised address, a refusal, a 401 and silence are told apart', async (context) => {
  await restartGateway(CLUSTER_ADDRESS);
  const results = await doctor.examine();
  found(results, 'kubelet-port', /^failure: 10.200.0.9:10250 refuses/);
  found(results, 'kubelet-certificate', /^unknown: .* cannot be seen from here .*ECONNREFUSED/);

  let isSilent = false;
  await serve(context, CLUSTER_ADDRESS, 10250, (_, response) => isSilent || response.writeHead(401).end());
  found(await doctor.examine(), 'kubelet-port', /^failure: .* answers 401/);
  isSilent = true;
  found(await doctor.examine({ timeout: 200 }), 'kubelet-port', /^failure: .* gets no answer from/);
});

test('a gateway that has died is not live, and a CA near its end is a warning', async () => {
  await fleet.gateway.kill();
  const spec = { leaseDurationSeconds: 1, renewTime: '2020-01-01T00:00:00.000000Z' };
  await fleet.patch('leases', 'motelet-system/motelet-gateway-10-200-0-9-10250', { spec });
  const { cert } = await createCa('old', sinceEpoch(DAY_MS));
  await fleet.patch('configmaps', 'motelet-system/motelet-ca', { data: { 'ca.crt': cert } });
  const results = await doctor.examine();
  found(results, 'gateway', /^failure: no gateway is live .* 10.200.0.9:10250 fell silent/);
  found(results, 'kubelet-port', /^unknown: no gateway is live/);
  await doctor.applyFixes(found(results, 'authority', /^warning: its certificate expires at/));
});

test.run();
