import { hasOwnNetwork } from '../support/own-network.ts';
import { commandsOf, example } from '../support/manual.ts';
import { operatorOf } from '../support/operator.ts';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse, parseAllDocuments } from 'yaml';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { leaseTime } from '../../src/kube/objects.ts';
import { LEASE_LABEL } from '../../src/sharding/replicas.ts';
import { isReserved, SHARED_RANGE_ANNOTATION, SHARED_RANGE_RECORD } from '../../src/kube/shared-range.ts';
import { createJob, jobShows } from '../support/fleet-jobs.ts';
import { startCluster } from '../support/fleet.ts';
import { motelet, run, service } from '../support/motelet.ts';
import { condition } from '../support/objects.ts';
import { killProcessesOf, sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the Helm chart');
const OWN = 'motelet-system';
let cluster: Awaited<ReturnType<typeof startCluster>>;

const asAdmin = () => ({ env: { KUBECONFIG: cluster.plane.kubeconfig, HOME: cluster.directory } });
const helm = (...args: string[]) => run('helm', [...args, '-n', OWN], asAdmin());
const command = (...args: string[]) => motelet(args, asAdmin());
const rendered = async (...flags: string[]): Promise<any[]> =>
  parseAllDocuments((await helm('template', 'motelet', 'deploy/chart', ...flags)).stdout).map((each) =>
    each.toJS(),
  );
const listed = async (...args: string[]): Promise<any[]> =>
  JSON.parse((await cluster.kubectl(['get', ...args, '-o', 'json'])).stdout).items;
const podOf = (account: string) =>
  until(`a pod of ${account}`, async () =>
    (await listed('pods', '-n', OWN)).find(
      ({ spec, metadata }) => spec.serviceAccountName === account && !metadata.deletionTimestamp,
    ),
  );

test.before(async (context) => {
  requirePrograms('helm');
  if (!hasOwnNetwork) throw new MissingProgramError("run as root, for the chart's own ports and paths");
  cluster = await startCluster(context);
  await cluster.createNamespace(OWN, { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
});

/** In a kubelet's place: the pod's own arguments, with its account's token where a pod has it. */
async function runAsPod({ defer }: Context, { metadata, spec }: any) {
  const account = join(cluster.directory, metadata.name);
  mkdirSync(account);
  const [{ cluster: server }] = parse(readFileSync(cluster.plane.kubeconfig, 'utf8')).clusters;
  const authority = server['certificate-authority']
    ? readFileSync(server['certificate-authority'])
    : atob(server['certificate-authority-data']);
  writeFileSync(join(account, 'ca.crt'), authority);
  writeFileSync(
    join(account, 'token'),
    (await cluster.kubectl(['create', 'token', spec.serviceAccountName, '-n', OWN])).stdout.trim(),
  );
  const mounted = '/var/run/secrets/kubernetes.io/serviceaccount';
  const script = `mount -t tmpfs none /var/lib; mount -t tmpfs none /var/run; mkdir -p ${mounted}; cp ${account}/* ${mounted}; exec "$@"`;
  const variables = [
    `PATH=${process.env.PATH}`,
    'HOME=/nowhere',
    'KUBERNETES_SERVICE_HOST=127.0.0.1',
    `KUBERNETES_SERVICE_PORT=${new URL(cluster.plane.server).port}`,
  ];
  const args = spec.containers[0].args.map((word: string) => word.replace('$(POD_IP)', '127.0.0.1'));
  const container = service(metadata.name, args, cluster.directory, [
    'env',
    '-i',
    ...variables,
    'unshare',
    '--mount',
    'sh',
    '-ec',
    script,
    'sh',
  ]);
  defer(() => container.stop());
  container.start();
  return container;
}

async function install(context: Context, ...flags: string[]) {
  const line = commandsOf(example('getting-started', 'helm install')).at(-1);
  const output = await operatorOf(cluster).shell(
    `${line} ${flags.map((flag) => `'${flag}'`).join(' ')} 2>&1`,
  );
  assert.not.match(output, /warning/i);
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  const pod = await podOf('motelet-gateway');
  const gateway = await runAsPod(context, pod);
  for (const { httpGet } of [pod.spec.containers[0].readinessProbe, pod.spec.containers[0].livenessProbe])
    await until(
      httpGet.path,
      async () =>
        (
          await fetch(`http://127.0.0.1:8080${httpGet.path}`).catch(() =>
            Promise.reject(new Error(gateway.logText())),
          )
        ).ok,
    );
  return gateway;
}

async function uninstall(context: Context, gateway: Awaited<ReturnType<typeof install>>) {
  assert.not.match(gateway.logText(), 'forbidden');
  const uninstalling = operatorOf(cluster).shell(
    commandsOf(example('getting-started', 'helm uninstall')).at(-1)!,
  );
  const pod = await podOf('motelet-uninstall');
  // Each Node that the hook deletes frees the shared range, and Helm has removed the release's policy by now.
  const annotations = { [SHARED_RANGE_ANNOTATION]: '10.244.8.0/24' };
  await cluster.create('runtimeclasses', SHARED_RANGE_RECORD, {
    metadata: { annotations, labels: { 'app.kubernetes.io/managed-by': 'motelet' } },
    handler: 'none',
  });
  assert.is((await listed('validatingadmissionpolicybindings')).length, 1);
  await until("the hook's policy to hold", () => isReserved(cluster.admin, ['10.244.8.0/24']));
  // Helm has taken the gateway's permissions, so its Lease would run out before a slow hook looks at it.
  const [lease] = await listed('leases', '-n', OWN, '-l', `${LEASE_LABEL}=replica`);
  const renewFor = (leaseDurationSeconds: number) =>
    cluster.patch('leases', `${OWN}/${lease.metadata.name}`, {
      spec: { renewTime: leaseTime(), leaseDurationSeconds },
    });
  await renewFor(600);
  const hook = await runAsPod(context, pod);
  await until(
    'it to wait for the gateway',
    () => hook.logText().includes('Waiting for the gateways') || Promise.reject(new Error(hook.logText())),
  );
  await renewFor(lease.spec.leaseDurationSeconds);
  await gateway.stop();
  assert.is((await hook.child.exited).code, 0, hook.logText());
  await cluster.admin.patch(`/api/v1/namespaces/${OWN}/pods/${pod.metadata.name}/status`, 'merge', {
    status: { phase: 'Succeeded' },
  });
  assert.match(await uninstalling, 'uninstalled');
  assert.equal(await listed('validatingadmissionpolicies,validatingadmissionpolicybindings'), []);
}

async function joinDevice({ defer }: Context, name: string, namespace: string) {
  const { stdout: token } = await command(
    'token',
    'create',
    '--url=mqtts://127.0.0.1:8883',
    `--label=site=${name}`,
    '-n',
    namespace,
  );
  const stateDirectory = join(cluster.directory, name);
  const flags = [
    `--join=${token}`,
    `--name=${name}`,
    `--state-dir=${stateDirectory}`,
    `--work-dir=${sharedDirectory()}`,
  ];
  const agent = service(name, ['agent', ...flags, '--allow=host,exec'], cluster.directory);
  defer(async () => (await agent.stop(), killProcessesOf(stateDirectory)));
  agent.start();
  await cluster.nodeReady(name);
}

test('it renders with its defaults and with every option, and refuses a wrong value', async () => {
  assert.is((await helm('lint', '--strict', 'deploy/chart')).code, 0);
  const { spec } = (await rendered()).find(({ kind }) => kind === 'Deployment');
  assert.equal([spec.replicas, spec.template.spec.hostNetwork], [2, undefined]);
  const options =
    'monitoring.serviceMonitor=true,monitoring.alerts=true,kubeletCsr=approve,service.wssPort=443,tls.secretName=a,autoscaler.secretName=b';
  const all = await rendered('--set', options);
  const [usual, operators] = [false, true].map((isOne) =>
    all.filter(({ apiVersion }) => apiVersion.startsWith('monitoring') === isOne),
  );
  assert.equal(
    operators!.map(({ kind }) => kind),
    ['PrometheusRule', 'ServiceMonitor'],
  );
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: usual });
  assert.is((await cluster.kubectl(['create', '--dry-run=server', '-f', '-'], { input })).stderr, '');
  assert.match((await helm('template', 'deploy/chart', '--set', 'replica=3')).stderr, 'replica');
});

test('it runs without Helm and with a CA of its own, as the manual has it', async (context) => {
  requirePrograms('openssl');
  const { shell, start } = operatorOf(cluster);
  const [resources, rights, gateway] = commandsOf(example('installing', 'motelet crds'));
  await shell(`${resources}; ${rights}
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ours -keyout ca.key -out ca.crt
    ${example('enrolment', 'create secret')}`);
  const account = { namespace: OWN, name: 'motelet-gateway', file: join(cluster.directory, 'account') };
  const kubeconfig = await cluster.plane.writeServiceAccountKubeconfig(account);
  const flags = `--kubeconfig ${kubeconfig} --state-dir state --advertise-address 127.0.0.1`;
  await start(context, `${gateway} ${flags}`).prints(/gateway ready/);
  assert.match(await shell('motelet ca show | openssl x509 -noout -subject'), /CN ?= ?ours/);
});

test('the gateway runs as rendered, never on a device, and uninstalling leaves no Node or finalizer', async (context) => {
  const gateway = await install(
    context,
    '--take-ownership',
    ...((await helm('install', '--help')).stdout.match(/--force-conflicts/) ?? []),
    '--set',
    'tolerations[0].operator=Exists,kubeletCsr=approve,monitoring.labels.a=b',
  );
  const annotations = { [SHARED_RANGE_ANNOTATION]: '10.244.9.0/24' };
  await cluster.create('runtimeclasses', SHARED_RANGE_RECORD, { metadata: { annotations }, handler: 'none' });
  await until("the chart's policy to hold", () => isReserved(cluster.admin, ['10.244.9.0/24']));
  await cluster.remove('runtimeclasses', SHARED_RANGE_RECORD);
  await joinDevice(context, 'pi', 'default');
  await cluster.kubectl(['apply', '-f', 'deploy/examples/hello-job.yaml']);
  assert.is((await cluster.kubectl(['wait', '--for=condition=Complete', 'job/hello'])).code, 0);
  assert.match((await cluster.kubectl(['logs', 'job/hello'])).stdout, 'Hello from pi');
  await createJob(cluster as any, 'pi', 'sleep 1000');
  await jobShows(cluster as any, 'pi', { running: 1 });
  await cluster.kubectl(['scale', '-n', OWN, 'deployment/motelet-gateway', '--replicas=3']);
  await until('the scheduler to pass the device by', async () =>
    (await listed('pods', '-n', OWN)).some((pod) =>
      condition(pod, 'PodScheduled')?.message.includes("didn't match Pod's node affinity"),
    ),
  );

  await uninstall(context, gateway);
  assert.equal(
    [await listed('nodes,runtimeclasses'), await listed('pods'), await listed('leases', '-n', OWN)],
    [[], [], []],
  );
  assert.equal(
    (await listed('clusterroles,roles', '-A')).filter(({ metadata }) => metadata.name.includes('motelet')),
    [],
  );
  assert.equal(
    [(await listed('edgedevices')).length, (await listed('fleetjobs'))[0].spec.suspend],
    [1, true],
  );
});

test('confined, it has no permissions in other namespaces, and leaves their Nodes alone', async (context) => {
  await Promise.all(['edge', 'shop'].map((name) => cluster.createNamespace(name)));
  await cluster.create('nodes', 'foreign', {
    metadata: { finalizers: ['motelet.dev/device'] },
    spec: { providerID: 'motelet://default/gone' },
  });
  await cluster.create('runtimeclasses', 'motelet-default', {
    handler: 'motelet',
    metadata: { labels: { 'app.kubernetes.io/managed-by': 'motelet' } },
  });
  const gateway = await install(context, '--set', 'namespaces={edge,shop}');
  const may = async (...what: string[]) =>
    (await cluster.kubectl(['auth', 'can-i', ...what, `--as=system:serviceaccount:${OWN}:motelet-gateway`]))
      .code === 0;
  const questions = [
    ['get', 'secrets', '-n', 'default'],
    ['create', 'pods', '-n', 'kube-system'],
    ['list', 'secrets', '-n', OWN],
    ['get', 'secrets', '-n', 'shop'],
  ];
  assert.equal(await Promise.all(questions.map((each) => may(...each))), [false, false, false, true]);
  await joinDevice(context, 'till', 'shop');
  assert.match((await command('doctor')).stdout, 'has all that it needs');
  assert.match(
    (await command('token', 'create', '--url=mqtts://gateway')).stderr,
    'give -n with one of: edge, shop',
  );
  for (const args of [['device', 'add', 'astray'], ['status'], ['status', 'astray']])
    assert.match((await command(...args)).stderr, 'the gateway serves edge, shop, and not default');
  assert.match(
    (await command('doctor')).stdout,
    /WARNING +gateway +it does not serve the devices in default/,
  );
  assert.match((await command('run', '-n', 'shop', '--all', '--', 'echo', 'confined')).stdout, 'confined');
  assert.is((await cluster.kubectl(['exec', '-n', 'shop', 'till', '--', 'echo', 'in'])).stdout, 'in\n');
  await uninstall(context, gateway);
  assert.equal(
    (await listed('nodes,runtimeclasses')).map(({ metadata }) => [metadata.name, metadata.deletionTimestamp]),
    [
      ['foreign', undefined],
      ['motelet-default', undefined],
    ],
  );
});

test.run();
