import * as assert from 'uvu/assert';
import { judgeExpiry } from '../../src/doctor/certificates.ts';
import { flagsOf } from '../../src/doctor/component-flags.ts';
import { compareCrd, releasedCrds } from '../../src/doctor/crds.ts';
import { failure } from '../../src/doctor/finding.ts';
import { defaultGraceSeconds, judgeGrace } from '../../src/doctor/grace-period.ts';
import { diagnose } from '../../src/doctor/kubelet-port.ts';
import { scrapeRemedy } from '../../src/doctor/metrics-server.ts';
import { neededPermissions } from '../../src/doctor/needed-permissions.ts';
import { judgeCidrs } from '../../src/doctor/node-cidrs.ts';
import { affinityPatch, isForDevices } from '../../src/doctor/placement.ts';
import { describeResults, resultOf } from '../../src/doctor/report.ts';
import { findReplicas } from '../../src/sharding/find-replicas.ts';
import { asciiJson, clusterLine } from '../../src/command-line/shell-line.ts';
import { writeKubeconfig } from '../../src/dev/kubeconfig.ts';
import { freePort } from '../../src/dev/ports.ts';
import { ApiError } from '../../src/kube/errors.ts';
import { motelet, run } from '../support/motelet.ts';
import { failsWith } from '../support/one-line.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite("the doctor's judgements");
const REMEDY = { fix: 'Fix it.' };
const REPLICA = { id: '10.0.0.7:10250', host: '10.0.0.7', port: 10250, isLive: true };

test('it has help, and one line for a wrong flag or a cluster out of reach', async () => {
  assert.match((await motelet(['doctor', '--help'])).stdout, /MOTELET_SERVICE_ACCOUNT[^]*Example:/);
  await failsWith(/NAMESPACE\/NAME/, ['doctor', '--service-account=a/b/c']);
  await failsWith(/a namespace name/, ['doctor', '--namespaces=edge,']);
  const file = `${scratchDirectory()}/kubeconfig`;
  await writeKubeconfig(file, {
    server: `https://127.0.0.1:${await freePort()}`,
    ca: '',
    user: { token: 'x' },
  });
  await failsWith(/cannot reach the API server/, ['doctor', `--kubeconfig=${file}`]);
});

test("the cluster's text drives neither the terminal nor the shell", async () => {
  const text = `it's $(echo run) \`echo run\` \u001b[2J\u009b\u202e\nok  forged`;
  const command = clusterLine({ context: 'my cluster' }, 'printf', '%s\\n', asciiJson({ text }));
  const result = resultOf('check', failure(text, { fix: text, commands: [command] }));
  const lines = describeResults([result]).split('\n');
  assert.is(lines.length, 5);
  assert.not.match(lines.join('') + JSON.stringify(result), /[^ -~]/);
  const [json, context] = (await run('sh', ['-c', lines[2]!])).stdout.split('\n');
  assert.equal([JSON.parse(json!), context], [{ text }, '--context=my cluster']);
});

test('a CRD that is newer, or differs in its rules, is only a warning', () => {
  const [released] = releasedCrds();
  const compared = (change: (schema: any) => unknown) => {
    const installed = structuredClone(released!);
    change(installed.spec.versions[0]!.schema!.openAPIV3Schema);
    const finding = compareCrd(released!, installed, REMEDY);
    return `${finding?.status}: ${finding?.message}`;
  };
  assert.match(
    compared((schema) => (schema.properties.spec.properties.colour = {})),
    /^warning.* newer .*spec.colour/,
  );
  assert.match(
    compared((schema) => (schema.required = ['status'])),
    /^warning.* differs/,
  );
  assert.match(
    compared((schema) => delete schema.properties.status),
    /^failure.* older/,
  );
});

test("the permissions in the gateway's own namespace move with it", () => {
  const places = new Set(neededPermissions('gateways').map(({ namespace }) => namespace));
  assert.ok(places.has('gateways') && places.has('kube-node-lease') && !places.has('motelet-system'));
});

test('a replica whose clock differs from ours is live while it renews', async () => {
  let renewals = 0;
  const lease = (id: string, resourceVersion: string) => ({
    metadata: { resourceVersion, annotations: { 'motelet.dev/replica': JSON.stringify({ id }) } },
    spec: { leaseDurationSeconds: 1, renewTime: '2020-01-01T00:00:00.000000Z' },
  });
  const items = () => [
    lease('[fd00::7]:10250', `${++renewals}`),
    lease('10.0.0.8:10250', '0'),
    lease('no address', '0'),
  ];
  const replicas = await findReplicas(
    { get: async () => ({ metadata: {}, items: items() }) } as any,
    'gateways',
  );
  assert.equal(
    replicas.map(({ host, isLive }) => [host, isLive]),
    [
      ['fd00::7', true],
      ['10.0.0.8', false],
    ],
  );
});

test("the proxy's other errors, and our own lack of permissions, are told apart", () => {
  const said = (status: number, text: string) => {
    const finding = diagnose(REPLICA, new ApiError(status, text), {});
    return `${finding.status}: ${finding.message}`;
  };
  assert.match(said(503, 'dial tcp 10.0.0.7:10250: i/o timeout'), /^failure.* no answer/);
  assert.match(said(503, 'connect: no route to host'), /^failure.* no answer/);
  assert.match(said(503, 'EOF'), /^failure.* cannot use/);
  assert.match(said(400, 'address not allowed'), /^unknown.* loopback/);
  assert.match(
    said(403, 'nodes "pi" is forbidden: User "ann" cannot get resource "nodes/proxy"'),
    /^unknown/,
  );
});

test('a certificate is near its end in its last 30 days or, if it is short-lived, its last sixth', () => {
  const inDays = (days: number) => new Date(Date.now() + days * 86_400_000).toUTCString();
  const spans = [
    [-300, 31],
    [-300, 29],
    [-4, 3],
    [-6.5, 0.5],
    [-9, -1],
  ] as const;
  assert.equal(
    spans.map(
      ([from, to]) => judgeExpiry('it', { validFrom: inDays(from), validTo: inDays(to) }, REMEDY).status,
    ),
    ['ok', 'warning', 'ok', 'warning', 'failure'],
  );
});

test('a DaemonSet that asks for devices is left alone, and a term that selects nothing stays so', () => {
  const withTerms = (...nodeSelectorTerms: object[]) => ({
    containers: [],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  });
  const byLabel = (operator: string) => ({ matchExpressions: [{ key: 'motelet.dev/namespace', operator }] });
  assert.ok(isForDevices(withTerms(byLabel('Exists'))));
  assert.ok(isForDevices({ containers: [], nodeSelector: { 'allow.motelet.dev/host': 'true' } }));
  assert.ok(isForDevices({ containers: [{ name: 'main', image: 'motelet.internal/host:latest' }] }));
  assert.not.ok(isForDevices(withTerms(byLabel('DoesNotExist'))));
  const byName = { matchFields: [{ key: 'metadata.name', operator: 'NotIn', values: ['a'] }] };
  const { affinity } = withTerms({}, { ...byName, ...byLabel('DoesNotExist') });
  assert.equal(affinityPatch(withTerms({}, byName)), { spec: { template: { spec: { affinity } } } });
});

test('node CIDRs are counted for each family, with the mask that is set', () => {
  const nodes: any[] = Array.from({ length: 7 }, (_, at) => ({
    spec: { podCIDRs: [`10.8.0.${at * 32}/27`, `fd00:0:0:${at}::/64`] },
  }));
  const script =
    'exec manager --allocate-node-cidrs --cluster-cidr 10.8.0.0/24,fd00::/56 --node-cidr-mask-size-ipv4=27';
  assert.equal(
    judgeCidrs(flagsOf({ command: ['sh', '-c', script] }), nodes).map(({ status, message }) => [
      status,
      message,
    ]),
    [
      ['warning', 'Nodes have 7 of the 8 ranges in 10.8.0.0/24'],
      ['ok', 'Nodes have 7 of the 256 ranges in fd00::/56'],
    ],
  );
  assert.is(judgeCidrs(flagsOf({ args: ['--allocate-node-cidrs=false'] }), nodes)[0]!.status, 'ok');
});

test('the grace period must hold two renewals, and one that is only assumed is never a failure', () => {
  const statuses = (isAssumed: boolean) =>
    [25, 30, 60].map((interval) => judgeGrace({ seconds: 50, isAssumed }, interval).status);
  assert.equal(statuses(false), ['ok', 'warning', 'failure']);
  assert.equal(statuses(true), ['ok', 'warning', 'warning']);
  assert.equal(['31+', '32'].map(defaultGraceSeconds), [40, 50]);
});

test('the advice on metrics-server follows its release and flags', () => {
  const fix = (tag: string, ...args: string[]) => {
    const containers = [{ name: 'main', image: `example.com/metrics-server:${tag}`, args }];
    const metadata = { name: 'metrics-server', namespace: 'monitoring' };
    return scrapeRemedy({ metadata, spec: { template: { spec: { containers } } } }, {}).fix;
  };
  assert.match(fix('v0.6.4'), /^Upgrade/);
  assert.match(fix('v0.7.2'), /--kubelet-csr/);
  assert.not.match(fix('v0.7.2', '--kubelet-insecure-tls'), /--kubelet-csr/);
  assert.match(fix('v0.8.0', '--node-selector=a=b'), /--node-selector/);
});

test.run();
