import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { motelet as wire } from '#wire';
import { generatePassword } from '../../src/identity/passwords.ts';
import { pathOf, type Resource } from '../../src/kube/paths.ts';
import { addSite, asOperator, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { APPLIES, gitOf, manifest } from '../support/manifests.ts';
import { example } from '../support/manual.ts';
import { hostContainer } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { poolsOf } from '../support/pools.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('applying twice, and with prune');
const OVERRIDES = 'motelet.dev/overrides';
let fleet: Fleet;
let git: ReturnType<typeof gitOf>;

test.before(async (context) => {
  fleet = await startFleet(context);
  git = gitOf(fleet);
});

async function command(...args: string[]) {
  const { code, stderr } = await asOperator(fleet, ...args);
  assert.is(code, 0, stderr);
}

for (const [way, flags] of Object.entries(APPLIES)) {
  test(`suspending, resuming and retrying a job do not fight with its manifest (${way})`, async (context) => {
    const name = `job-${way}`;
    const { starts } = await simulate(context, fleet, await addSite(fleet, name, 1));
    const template = { spec: { containers: [hostContainer('exit 3')] } };
    const withSpec = (spec: object) =>
      manifest('FleetJob', name, { selector: { matchLabels: { site: name } }, template, retry: 0, ...spec });
    const wanted = withSpec({ suspend: true });
    await git.apply(flags, wanted);
    await jobShows(fleet, name, { phase: 'Suspended' });
    await command('job', 'resume', name);
    await jobShows(fleet, name, { failed: 1 });
    await command('job', 'retry', name);
    await git.assertInSync(flags, wanted);
    await jobShows(fleet, name, { failed: 1, observedRetry: 1 });
    await git.apply(flags, withSpec({ suspend: false, retry: 1 }));
    await jobShows(fleet, name, { failed: 1, observedRetry: 2 });
    await fleet.when(
      'fleetjobs',
      name,
      ({ metadata }) => !metadata.annotations[OVERRIDES].includes('suspend'),
    );
    assert.is(starts.length, 3);
  });

  test(`an install job runs once for each request, from a command or from Git (${way})`, async (context) => {
    const name = `install-${way}-1`;
    const { starts } = await simulate(context, fleet, await addSite(fleet, `install-${way}`, 1));
    const withAttempt = (attempt?: number) =>
      manifest('EdgeDevice', name, { install: attempt && { command: ['true'], attempt } });
    const hasRun = (attempt: number) =>
      fleet.when(
        'edgedevices',
        name,
        ({ metadata, status: { install, phase, observedGeneration } }) =>
          install?.attempt === attempt && phase === 'Running' && observedGeneration === metadata.generation,
      );
    await git.apply(flags, withAttempt(1));
    await hasRun(1);
    await command('device', 'retry-install', name);
    await hasRun(2);
    await git.assertInSync(flags, withAttempt(1));
    await git.apply(flags, withAttempt(2));
    await hasRun(3);
    await git.apply(flags, withAttempt(1));
    await hasRun(3);
    assert.is(starts.length, 3);
    await git.apply(flags, withAttempt());
    await fleet.when('edgedevices', name, ({ status }) => !status.install);
  });

  test(`a pool's list to release, and a decision on an offer, do not fight with a manifest (${way})`, async (context) => {
    const name = `pool-${way}`;
    const pools = poolsOf(fleet);
    await simulate(context, fleet, await addSite(fleet, name, 2));
    const selector = { matchLabels: { site: name } };
    const pool = manifest('DevicePool', name, { selector, replicas: 1, release: [`${name}-1`] });
    await git.apply(flags, pool);
    await pools.shows(name, { active: 1, standby: 1 });
    const lender = new WireDevice(context, await fleet.addDevice(`peer-${way}`, { peer: true }));
    const platforms = [{ architecture: 'arm64', resources: { cpu: '2', memory: '1Gi', pods: '4' } }];
    lender.status = { offer: wire.Offer.encode({ platforms }).finish() };
    await lender.connect();
    const inPhase = (phase: string) =>
      fleet.when('advertisements', `peer-${way}`, ({ status }) => status?.phase === phase);
    await inPhase('Accepted');
    const offer = manifest('Advertisement', `peer-${way}`, { decision: 'Accept' });
    await git.apply(flags, offer);
    await command('offer', 'refuse', `peer-${way}`);
    await inPhase('Refused');
    lender.report({ offer: wire.Offer.encode({ platforms, prices: { cpu: '1' } }).finish() });
    await fleet.when('advertisements', `peer-${way}`, ({ spec }) => spec.offer.prices.cpu);
    await git.assertInSync(flags, pool, offer);
    await inPhase('Refused');
  });
}

const KINDS = ['EdgeDevice', 'Peripheral', 'FleetJob', 'DevicePool'].map(
  (kind) => `motelet.dev/v1alpha1/${kind}`,
);
const PRUNES = {
  label: [
    '--prune',
    '-l',
    'app.kubernetes.io/instance=fleet',
    ...[...KINDS, 'core/v1/Pod'].map((kind) => `--prune-allowlist=${kind}`),
  ],
  applyset: ['--prune', '--applyset=fleet', '--server-side'],
};

for (const [namespace, flags] of Object.entries(PRUNES))
  test(`a prune by ${namespace} takes nothing that the gateway made, and what it took by mistake comes back`, async (context) => {
    await fleet.createNamespace(namespace);
    const name = `box-${namespace}`;
    const key = `${namespace}/${name}`;
    const tracking = {
      labels: { 'app.kubernetes.io/instance': 'fleet', 'kustomize.toolkit.fluxcd.io/name': 'fleet' },
      annotations: { 'argocd.argoproj.io/tracking-id': 'fleet' },
    };
    const { password, hash } = generatePassword();
    const { spec } = parse(
      example('git', 'kind: EdgeDevice', { 'pi-1': name, 'namespace: edge': `namespace: ${namespace}` }),
    );
    const properties = [{ name: 'on', desired: 'true' }];
    const wanted = [
      manifest(
        'EdgeDevice',
        key,
        { ...spec, auth: { passwordHashes: [hash] }, install: { command: ['true'] } },
        tracking,
      ),
      manifest(
        'FleetJob',
        key,
        { selector: {}, template: { spec: { containers: [hostContainer('true')] } } },
        tracking,
      ),
      manifest(
        'Peripheral',
        key,
        { deviceName: name, connector: { method: 'simulated' }, properties },
        tracking,
      ),
      manifest('DevicePool', key, { selector: {} }, tracking),
    ];
    const apply = (manifests: object[]) =>
      git.kubectl(['apply', '-n', namespace, ...flags], manifests, { KUBECTL_APPLYSET: 'true' });
    const isServed = async () => {
      await peripheralsOf(fleet).inState(key, 'Connected');
      await poolsOf(fleet).shows(key, { active: 1 });
    };
    await apply(wanted.slice(0, 3));
    const login = {
      name,
      namespace,
      username: key,
      password,
      topicNamespace: `motelet/${key}`,
      url: fleet.url,
    };
    fleet.startAgent(context, login, ['--allow=host,exec,peripherals']);
    await jobShows(fleet, key, { phase: 'Succeeded' });
    await apply(wanted);
    await isServed();
    const { uid } = (await fleet.nodeReady(name)).metadata;
    const again = await apply(wanted);
    // kubectl calls a list configured if the API server has filled defaults into its entries.
    assert.not.match(again, /pruned|created|^(?!peripheral).* configured/m, again);
    assert.is((await fleet.get('peripherals', key)).metadata.generation, 1);
    const derived: Resource[] = ['nodes', 'pods', 'leases', 'runtimeclasses', 'enrolmentrecords'];
    for (const resource of derived) {
      const { items } = await fleet.admin.get<any>(pathOf(resource));
      const marks = items.map(({ metadata }: any) => [metadata.labels, metadata.annotations]);
      assert.ok(items.length > 0);
      assert.not.match(JSON.stringify(marks), /instance|fluxcd|argoproj|applyset\.kub|last-applied/);
    }
    assert.is((await apply(wanted.slice(0, 2))).match(/pruned/g)?.length, 2);
    await until('it to leave its pool', async () => !(await fleet.get('edgedevices', key)).status.pool);
    await apply(wanted);
    await isServed();
    assert.is((await fleet.nodeReady(name)).metadata.uid, uid);
    await fleet.when('enrolmentrecords', `motelet-system/device.${namespace}.${name}`, Boolean);
    assert.match(await apply(wanted.slice(1)), /edgedevice.* pruned/);
    await fleet.gone('nodes', name);
    await apply(wanted);
    await fleet.when('edgedevices', key, ({ status }) => status?.phase === 'Running');
    await isServed();
  });

test.run();
