import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { manifestsIn, RBAC_FILE } from '../../src/cli/rbac-file.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { motelet, run } from '../support/motelet.ts';
import { operatorOf } from '../support/operator.ts';
import { requirePrograms } from '../support/programs.ts';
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
  fleet.startAgent(context, await fleet.addDevice('pi'), ['--allow=host']);
  await fleet.nodeReady('pi');
  assert.match(await succeeds(await bind('support', 'view', 'motelet-device-viewer'), 'status', 'pi'), 'pi');
  assert.match(
    await succeeds(await bind('runner', 'edit'), 'run', '--all', '--', 'echo', 'as-editor'),
    'as-editor',
  );
  const installer = await bind('installer', 'motelet-device-admin');
  await succeeds(installer, 'device', 'add', 'spare');
  await succeeds(installer, 'device', 'revoke', 'spare');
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
