import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { manifestsIn, RBAC_FILE } from '../../src/package/rbac-file.ts';
import { askDashboard } from '../support/dashboard.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { gitOf, manifest } from '../support/manifests.ts';
import { example } from '../support/manual.ts';
import { motelet, run } from '../support/motelet.ts';
import { operatorOf } from '../support/operator.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the roles for people');
let fleet: Fleet;

async function bind(name: string, ...roles: string[]) {
  await fleet.create('serviceaccounts', name);
  for (const role of roles)
    await fleet.plane.kubectl([
      'create',
      'rolebinding',
      `${name}-${role}`,
      `--clusterrole=${role}`,
      `--serviceaccount=default:${name}`,
    ]);
  return fleet.plane.writeServiceAccountKubeconfig({
    namespace: 'default',
    name,
    file: join(fleet.directory, name),
  });
}

/** All of Motelet's resources that the API server lets it read and write. */
async function rightsOf(kubeconfig: string) {
  const review = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectRulesReview',
    spec: { namespace: 'default' },
  };
  const as = `--as=system:serviceaccount:default:${kubeconfig.split('/').at(-1)}`;
  const { stdout } = await fleet.kubectl(['create', as, '--validate=false', '-o', 'json', '-f', '-'], {
    input: JSON.stringify(review),
  });
  const rules = JSON.parse(stdout).status.resourceRules.filter(({ apiGroups }: any) =>
    /motelet|\*/.test(apiGroups.join()),
  );
  const where = (isWrite: boolean) =>
    [
      ...new Set<string>(
        rules
          .filter(({ verbs }: any) =>
            verbs.some((verb: string) => /^(get|list|watch)$/.test(verb) !== isWrite),
          )
          .flatMap(({ resources }: any) => resources),
      ),
    ]
      .sort()
      .join(' ');
  return { reads: where(false), writes: where(true) };
}

const has = (kubeconfig: string, wanted: object) =>
  until('the roles to be aggregated', async () => (assert.equal(await rightsOf(kubeconfig), wanted), true));

test.before(async (context) => {
  fleet = await startFleet(context);
});

test('view reads no credentials or logs, and neither edit nor admin adds or drains a Node', async () => {
  await has(await bind('viewer', 'view'), {
    reads: 'advertisements devicepools devicepools/scale fleetjobs peripherals',
    writes: '',
  });
  for (const role of ['edit', 'admin', 'motelet-operator'])
    await has(await bind(role, role), {
      reads: 'advertisements devicepools devicepools/scale edgedevices fleetjobs peripherals',
      writes: 'fleetjobs peripherals',
    });
});

test('each role is enough for its commands', async (context) => {
  const succeeds = async (kubeconfig: string, ...args: string[]) => {
    const { code, stdout, stderr } = await motelet(args, { env: { KUBECONFIG: kubeconfig } });
    assert.is(code, 0, stdout + stderr);
    return stdout;
  };
  const sensor = join(scratchDirectory(), 'sensor');
  fleet.startAgent(context, await fleet.addDevice('pi'), [
    '--allow=host,peripherals',
    `--peripheral-path=${sensor}`,
  ]);
  await fleet.nodeReady('pi');
  const support = await bind('support', 'view', 'motelet-device-viewer');
  assert.match(await succeeds(support, 'status', 'pi'), 'pi');
  const runner = await bind('runner', 'edit');
  assert.match(await succeeds(runner, 'run', '--all', '--', 'echo', 'as-editor'), 'as-editor');
  const peripherals = peripheralsOf(fleet);
  const operations = [{ name: 'read' }];
  writeFileSync(sensor, '21');
  await peripherals.add('probe', 'pi', { connector: { method: 'file', target: sensor }, operations });
  await peripherals.inState('probe', 'Connected');
  assert.is(await succeeds(runner, 'peripheral', 'run', 'probe', 'read'), '21\n');
  const installer = await bind('installer', 'motelet-device-admin');
  await succeeds(installer, 'device', 'add', 'spare');
  await fleet.remove('edgedevices', 'spare');
  await gitOf(fleet).apply([], manifest('EdgeDevice', 'spare'));
  await fleet.when('edgedevices', 'spare', ({ status }) => status?.auth?.approval);
  await succeeds(installer, 'device', 'approve', 'spare');
  await fleet.when('edgedevices', 'spare', ({ status }) => status.auth.accepted.length === 1);
  await succeeds(installer, 'device', 'revoke', 'spare');
  const record = await fleet.get('enrolmentrecords', 'motelet-system/device.default.spare');
  assert.is(record.spec.device.revoked.length, 1);
  await succeeds(installer, 'token', 'create', '--url=mqtts://127.0.0.1', '--replace=spare');
  const ui = `motelet ui --listen=127.0.0.1:0 --state-dir=ui --kubeconfig=${support}`;
  const [address] = await operatorOf(fleet)
    .start(context, ui)
    .prints(/http:\S+secret=\w+/);
  assert.is((await askDashboard(address, 'api/device?key=default/pi')).status, 200);
});

test("the manual's bindings hold in their namespace only", async () => {
  await fleet.createNamespace('edge');
  await operatorOf(fleet).shell(example('roles', 'create rolebinding'));
  const may = async (group: string, namespace: string, ...what: string[]) =>
    (await fleet.kubectl(['auth', 'can-i', ...what, '-n', namespace, '--as=kim', `--as-group=${group}`]))
      .code === 0;
  await until('the bindings', () => may('installers', 'edge', 'create', 'jointokens'));
  assert.ok(await may('support', 'edge', 'list', 'edgedevices'));
  assert.not(await may('support', 'edge', 'list', 'jointokens'));
  assert.not(await may('installers', 'default', 'create', 'jointokens'));
});

test('the chart ships the same roles', async () => {
  requirePrograms('helm');
  const { stdout } = await run('helm', ['template', 'motelet', 'deploy/chart'], {
    env: { HOME: fleet.directory },
  });
  const rolesIn = (manifests: any[]) =>
    manifests
      .filter((each) => /-(viewer|operator|admin)$/.test(each?.metadata.name))
      .map(({ metadata, rules }) => [metadata.name, metadata.labels ?? {}, rules]);
  const shipped = rolesIn(parseAllDocuments(stdout).map((each) => each.toJS()));
  assert.is(shipped.length, 4);
  assert.equal(shipped, rolesIn(manifestsIn(RBAC_FILE)));
});

test.run();
