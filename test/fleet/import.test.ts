import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { matchingHash } from '../../src/identity/passwords.ts';
import { startDevice } from '../support/devices.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { operatorOf } from '../support/operator.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('motelet device import');
const INVENTORY = packageFile('deploy/examples/inventory.csv');
const MANIFESTS = packageFile('deploy/examples/aranya-devices.yaml');
let fleet: Fleet;

async function importing(file: string, { input = '', flags = [] as string[] } = {}) {
  const env = { KUBECONFIG: fleet.plane.kubeconfig };
  const ended = await motelet(['device', 'import', file, '-o', 'json', ...flags], { env, input });
  const report = ended.stdout ? JSON.parse(ended.stdout) : { objects: [] };
  return { ...ended, ...report, results: report.objects.map(({ result }: any) => result) };
}

async function letsIn(device: string, password: string) {
  const { spec } = await fleet.get('edgedevices', device);
  return (await matchingHash(Buffer.from(password), spec.auth.passwordHashes)) !== undefined;
}

test.before(async (context) => {
  fleet = await startFleet(context);
  await fleet.create('namespaces', 'edge');
});

test('a dry run writes nothing; then a device logs in with the password that its import printed', async (context) => {
  const rehearsal = await importing(INVENTORY, { flags: ['--dry-run'] });
  assert.equal(rehearsal.results, ['created', 'created', 'created']);
  assert.not.match(rehearsal.stdout, 'password');
  assert.is(await fleet.get('edgedevices', 'edge/gate-1'), undefined);

  const { objects } = await importing(INVENTORY);
  await startDevice(context, fleet, 'basic', { ...objects[1], url: fleet.url });
  const { labels } = (await fleet.nodeReady('gate-2')).metadata;
  assert.equal(
    [labels.site, labels.power, labels['node-role.kubernetes.io/barrier']],
    ['north', 'solar', ''],
  );
});

test("aranya's devices arrive with their peripherals, and the second run changes nothing", async () => {
  await fleet.create('nodes', 'weighbridge');
  const { stdout } = await asOperator(fleet, 'device', 'import', MANIFESTS);
  assert.ok(await letsIn('edge/greenhouse', /edge\/greenhouse +created +(\w+)/.exec(stdout)![1]!));
  assert.match(stdout, /line 11 +spec.connectivity.mqtt.broker: /);
  assert.match(stdout, /another Node has this name/);
  const { spec } = await fleet.get('peripherals', 'edge/greenhouse.vent');
  assert.equal([spec.deviceName, spec.metrics[0].reporter.name], ['greenhouse', 'greenhouse.barn']);

  const again = await importing(MANIFESTS);
  assert.equal(again.results, ['unchanged', 'unchanged', 'unchanged', 'unchanged']);
  assert.not.match(again.stdout, '"password"');
  assert.is((await fleet.get('edgedevices', 'edge/greenhouse')).metadata.generation, 1);
  assert.is((await fleet.get('peripherals', 'edge/greenhouse.vent')).metadata.generation, 1);
});

test('a changed row updates its fields, and leaves credentials and all else as they are', async () => {
  await fleet.addDevice('known', { roles: ['old'], node: { labels: { site: 'a', rack: '7' } } });
  await fleet.addDevice('revoked');
  await fleet.patch('edgedevices', 'revoked', { spec: { auth: { passwordHashes: [], revoked: true } } });
  const before = (await fleet.get('edgedevices', 'known')).spec;
  const input =
    'name,node name,roles,label:site,password\nknown,known,new,b,other\nrevoked,,,,\nfresh,,,,chosen';
  const { results, objects, leftOut, stdout } = await importing('-', { input });
  assert.equal(results, ['updated', 'unchanged', 'created']);
  assert.equal(objects[0].changes, ['spec.node.labels.site', 'spec.roles']);
  assert.equal((await fleet.get('edgedevices', 'known')).spec, {
    ...before,
    roles: ['old', 'new'],
    node: { ...before.node, labels: { site: 'b', rack: '7' } },
  });
  assert.equal([leftOut[0].line, leftOut[0].field], [2, 'password']);
  assert.equal((await fleet.get('edgedevices', 'revoked')).spec.auth.passwordHashes, []);
  assert.ok(await letsIn('fresh', 'chosen'));
  assert.not.match(stdout, 'chosen');
});

test('rows that the cluster would refuse are named, and keep the sound ones from being written', async () => {
  await fleet.addDevice('holder', { connectivity: { mqtt: { topicNamespace: 'held' } } });
  const input = 'name,namespace,roles,topic namespace\nsound,,,\nboss,,master,\nlost,nowhere,,\nrival,,,held';
  const { code, stderr } = await importing('-', { input });
  assert.match(
    stderr,
    /input:3: .*is reserved.*\n.*:4: .*kubectl create namespace\n.*:5: default\/holder has/,
  );
  assert.is(code, 1);
  assert.is(await fleet.get('edgedevices', 'sound'), undefined);
});

test('when a write fails after the check, the passwords so far are printed, and the next run does the rest', async () => {
  const policies = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic';
  const metadata = { name: 'late' };
  const rule = {
    apiGroups: ['motelet.dev'],
    apiVersions: ['*'],
    resources: ['edgedevices'],
    operations: ['CREATE'],
  };
  const expression = "object.metadata.name != 'probe' && (request.dryRun || object.metadata.name != 'row-3')";
  await fleet.admin.create(`${policies}ies`, {
    metadata,
    spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression }] },
  });
  await fleet.admin.create(`${policies}ybindings`, {
    metadata,
    spec: { policyName: 'late', validationActions: ['Deny'] },
  });
  const probe = {
    apiVersion: 'motelet.dev/v1alpha1',
    kind: 'EdgeDevice',
    metadata: { name: 'probe' },
    spec: {},
  };
  const isInForce = () =>
    fleet.admin.create('/apis/motelet.dev/v1alpha1/namespaces/default/edgedevices?dryRun=All', probe).then(
      () => false,
      (error: Error) => error.message.includes('denied'),
    );
  await until('the policy to be in force', isInForce);

  const input = ['name', ...Array.from({ length: 10 }, (_, at) => `row-${at}`)].join('\n');
  const first = await importing('-', { input });
  assert.match(first.stderr, /input:5: .*denied.*\nStopped with 3 of 10 left/);
  assert.is(first.code, 1);

  await fleet.admin.delete(`${policies}ybindings/late`);
  await until('the policy to end', async () => !(await isInForce()));
  const second = await importing('-', { input });
  const logins = [...first.objects, ...second.objects].filter(({ password }) => password);
  assert.is(logins.length, 10);
  for (const { username, password } of logins) assert.ok(await letsIn(username, password), username);
});

test("aranya's devices are taken from a cluster that has both kinds, as the manual has it", async () => {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await fleet.admin.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'edgedevices.aranya.arhat.dev' },
    spec: {
      group: 'aranya.arhat.dev',
      scope: 'Namespaced',
      names: { kind: 'EdgeDevice', plural: 'edgedevices' },
      versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
    },
  });
  const { shell } = operatorOf(fleet);
  await until('its kind to be served', () =>
    shell(`sed s/greenhouse/orchard/ ${MANIFESTS} | kubectl apply -f -`),
  );
  assert.match(await shell(example('importing', 'aranya.yaml')), /edge\/orchard +created/);
  assert.is((await fleet.get('peripherals', 'edge/orchard.vent')).spec.deviceName, 'orchard');
  assert.match(await shell('kubectl get edgedevices -A -o name'), 'aranya.arhat.dev/orchard');
});

test.run();
