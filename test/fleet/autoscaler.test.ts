import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import protobuf from 'protobufjs';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { createCa, issueCertificate, type KeyPair } from '../../src/pki/certificates.ts';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { APPLIES, gitOf, manifest } from '../support/manifests.ts';
import { motelet, run } from '../support/motelet.ts';
import { poolsOf } from '../support/pools.ts';
import { requirePrograms } from '../support/programs.ts';
import { startReplica } from '../support/replicas.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("the autoscaler's provider");
const PACKAGE = 'clusterautoscaler.cloudprovider.v1.externalgrpc';
const directory = scratchDirectory();
const file = (name: string) => join(directory, name);
const TLS_FLAGS = [
  `--autoscaler-cert=${file('server.crt')}`,
  `--autoscaler-key=${file('server.key')}`,
  `--autoscaler-client-ca=${file('ca.crt')}`,
];
const ports = { leader: 0, follower: 0 };
let fleet: Fleet;
let pools: ReturnType<typeof poolsOf>;
let authority: KeyPair;

function save(name: string, { cert, key }: KeyPair) {
  writeFileSync(file(`${name}.crt`), cert);
  writeFileSync(file(`${name}.key`), key);
}

const certify = async (by: KeyPair, name: string, usage: 'server' | 'client', host = '127.0.0.1') =>
  save(name, await issueCertificate(by, { commonName: name, hosts: [host] }, usage));

test.before(async (context) => {
  requirePrograms('grpcurl');
  save('ca', (authority = await createCa('autoscaler')));
  await Promise.all([certify(authority, 'server', 'server'), certify(authority, 'client', 'client')]);
  const lines = readFileSync('test/fixtures/autoscaler.proto', 'utf8').split('\n');
  writeFileSync(file('old.proto'), lines.filter((line) => !line.endsWith('// new')).join('\n'));
  writeFileSync(file('new.proto'), lines.filter((line) => !line.endsWith('// old')).join('\n'));
  ports.leader = await freePort();
  ports.follower = await freePort();
  fleet = await startFleet(context, { gateway: [`--autoscaler=127.0.0.1:${ports.leader}`, ...TLS_FLAGS] });
  await startReplica(context, fleet, [`--autoscaler=127.0.0.1:${ports.follower}`, ...TLS_FLAGS]);
  pools = poolsOf(fleet);
});

const asClient = (name: string) => [
  '-cacert',
  file('ca.crt'),
  '-cert',
  file(`${name}.crt`),
  '-key',
  file(`${name}.key`),
];

/** Resolves to the reply, or to the name of the status. */
async function grpcurl(
  method: string,
  request: object,
  { proto = file('old.proto'), port = ports.leader, tls = asClient('client') } = {},
) {
  const where = ['-import-path', join(proto, '..'), '-proto', proto.split('/').at(-1)!];
  const call = ['-d', JSON.stringify(request), `127.0.0.1:${port}`, `${PACKAGE}.CloudProvider/${method}`];
  const { code, stdout, stderr } = await run('grpcurl', ['-connect-timeout', '3', ...tls, ...where, ...call]);
  return code === 0 ? JSON.parse(stdout) : (/Code: (\w+)/.exec(stderr)?.[1] ?? stderr);
}

test('a size that it sets does not fight with a manifest that has replicas', async (context) => {
  const git = gitOf(fleet);
  const withSize = (replicas: number) =>
    manifest('DevicePool', 'kept', { selector: { matchLabels: { site: 'kept' } }, replicas });
  await simulate(context, fleet, await addSite(fleet, 'kept', 2));
  await git.apply(APPLIES.server, withSize(1));
  context.defer(() => fleet.remove('devicepools', 'kept'));
  await pools.shows('kept', { active: 1, wakeable: 1 });
  assert.equal(await grpcurl('NodeGroupIncreaseSize', { id: 'default/kept', delta: 1 }), {});
  await git.assertInSync(APPLIES.server, withSize(1));
  await pools.shows('kept', { active: 2 });
  await git.apply(APPLIES.server, withSize(0));
  await pools.shows('kept', { standby: 2 });
});

const typeOf = (name: string) => protobuf.loadSync(file('old.proto')).lookupType(`${PACKAGE}.${name}`);
const nodeOf = (device: string) => ({ providerID: `motelet://default/${device}` });

for (const [generation, replica] of [
  ['old', 'leader'],
  ['new', 'follower'],
] as const) {
  const call = (method: string, request: object = {}) =>
    grpcurl(method, request, { proto: file(`${generation}.proto`), port: ports[replica] });
  /** The follower hears of a change a moment after the test does. */
  const answers = (method: string, request: object, wanted: unknown, part = (reply: any) => reply) =>
    until(`${method} to answer`, async () => (assert.equal(part(await call(method, request)), wanted), true));

  test(`${generation} fields, on the ${replica}: groups, templates, prices, GPUs and options`, async (context) => {
    const name = `${generation}-look`;
    const id = `default/${generation}-look`;
    const autoscaler = { scaleDownUnneededTime: '90s', scaleDownUtilizationThreshold: 0.25 };
    await pools.create(name, {
      maxSize: 5,
      pricePerHour: '0.5',
      gpu: { type: generation },
      autoscaler,
      template: { labels: { disk: 'ssd' } },
    });
    await pools.create(`${name}-manual`, { autoscaler: { enabled: false } });
    await pools.create(`${name}-empty`);
    context.defer(() => fleet.kubectl(['delete', 'devicepools', name, `${name}-manual`, `${name}-empty`]));
    const taints = [{ key: 'outdoors', effect: 'NoSchedule' }];
    await simulate(
      context,
      fleet,
      await addSite(fleet, name, 2, { node: { labels: { site: name }, taints } }),
    );
    await fleet.patch('edgedevices', `${name}-1`, { spec: { node: { labels: { rack: 'a' } } } });
    const sizes = ({ nodeGroups }: any) =>
      nodeGroups
        .filter((each: any) => each.id.includes(name))
        .map((each: any) => `${each.id} ${each.maxSize ?? 0}`)
        .sort();
    await answers('NodeGroups', {}, [`${id} 2`, `${id}-empty 0`], sizes);
    assert.is((await call('NodeGroupForNode', { node: nodeOf(`${name}-2`) })).nodeGroup.id, id);
    assert.equal(await call('NodeGroupForNode', { node: { providerID: 'aws:///i-1', name: `${name}-2` } }), {
      nodeGroup: {},
    });
    assert.equal([await call('Refresh'), await call('NodeGroupNodes', { id })], [{}, {}]);

    const { node: sent } = await call('NodeGroupTemplateNodeInfo', { id });
    const node = generation === 'old' ? sent : typeOf('Node').decode(Buffer.from(sent, 'base64')).toJSON();
    const { labels } = node.metadata;
    assert.equal(
      [labels['kubernetes.io/arch'], labels.site, labels.disk, labels.rack, labels['motelet.dev/gpu']],
      ['arm64', name, 'ssd', undefined, generation],
    );
    assert.equal(node.spec.taints, [
      { key: 'motelet.dev/namespace', value: 'default', effect: 'NoSchedule' },
      ...taints,
    ]);
    const amounts = ['cpu', 'memory', 'pods', 'nvidia.com/gpu'].map(
      (each) => node.status.allocatable[each].string,
    );
    assert.equal([amounts, node.status.capacity], [['4', '1048576Ki', '16', '1'], node.status.allocatable]);
    assert.is(await call('NodeGroupTemplateNodeInfo', { id: `${id}-empty` }), 'Unimplemented');
    await pools.set(`${name}-empty`, { template: { capacity: { cpu: '2', memory: '1Gi' } } });
    await answers('NodeGroupTemplateNodeInfo', { id: `${id}-empty` }, true, (reply) => Boolean(reply.node));

    const period = { start: { seconds: 1000 }, end: { seconds: 8200 } };
    assert.equal(await call('PricingNodePrice', { node: { name: 'template-1', labels }, ...period }), {
      price: 1,
    });
    assert.equal(await call('PricingNodePrice', { node: nodeOf(`${name}-1`), ...period }), { price: 1 });
    assert.is(await call('PricingNodePrice', { node: nodeOf('stranger'), ...period }), 'NotFound');
    assert.is(
      await call('PricingNodePrice', { node: { labels }, start: period.end, end: period.start }),
      'InvalidArgument',
    );
    const asking = (cpu: string) => ({
      name: 'c',
      resources: { requests: { cpu: { string: cpu }, memory: { string: '64Mi' } } },
    });
    const whole = { spec: { containers: [asking('250m'), asking('250m')], initContainers: [asking('1')] } };
    const pod =
      generation === 'old' ? whole : Buffer.from(typeOf('Pod').encode(whole).finish()).toString('base64');
    assert.equal(await call('PricingPodPrice', { pod, ...period }), { price: 0.25 });
    if (generation === 'new')
      assert.is(await call('PricingPodPrice', { pod: '/////w==', ...period }), 'InvalidArgument');

    assert.equal(
      [await call('GPULabel'), await call('GetAvailableGPUTypes')],
      [{ label: 'motelet.dev/gpu' }, { gpuTypes: { [generation]: {} } }],
    );
    const lasting = (seconds: number) =>
      generation === 'old' ? { duration: `${seconds}000000000` } : { seconds: String(seconds) };
    const defaults = {
      utilization: 0.5,
      gpuUtilization: 0.6,
      unneeded: lasting(600),
      unready: lasting(1200),
      provision: lasting(900),
      ...(generation === 'new' && { ignoreDaemonSets: true }),
    };
    assert.equal(await call('NodeGroupGetOptions', { id, defaults }), {
      options: { ...defaults, utilization: 0.25, unneeded: lasting(90) },
    });
    assert.is(await call('NodeGroupGetOptions', { id: `${id}-empty`, defaults }), 'Unimplemented');
  });

  test(`${generation} fields, on the ${replica}: sizes, instances, failed wakes and bad input`, async (context) => {
    const name = `${generation}-size`;
    const id = `default/${generation}-size`;
    const stored = async () => (await fleet.get('devicepools', name)).spec.replicas;
    const states = ({ instances = [] }: any) =>
      instances.map((each: any) => `${each.id.split('-').at(-1)} ${each.status.instanceState}`).sort();
    await pools.create(name, { minSize: 1, maxSize: 5 });
    await pools.create(`${name}-other`);
    await simulate(context, fleet, await addSite(fleet, name, 3));
    await addSite(fleet, `${name}-other`, 1);
    await fleet.addDevice(`${name}-4`, {
      node: { labels: { site: name } },
      pool: { power: { peripheral: 'none', wake: 'on' } },
    });
    await pools.shows(name, { active: 1, wakeable: 3 });
    await answers('NodeGroupForNode', { node: nodeOf(`${name}-4`) }, 4, ({ nodeGroup }) => nodeGroup.maxSize);
    const [pinned] = await pools.nodes(name);
    await fleet.patch('edgedevices', pinned!, { spec: { pool: { pinned: true } } });

    assert.equal([await call('NodeGroupIncreaseSize', { id, delta: 3 }), await stored()], [{}, 4]);
    assert.equal(await call('NodeGroupTargetSize', { id }), { targetSize: 4 });
    await answers('NodeGroupNodes', { id }, ['1 running', '2 running', '3 running', '4 creating'], states);
    const [leaving, last] = (await pools.nodes(name)).filter((each) => each !== pinned).map(nodeOf);
    const { generation: unchanged } = (await fleet.get('devicepools', name)).metadata;
    for (const [method, request, status] of [
      ['NodeGroupIncreaseSize', { id, delta: 2 }, 'OutOfRange'],
      ['NodeGroupIncreaseSize', { id, delta: 2 ** 31 - 1 }, 'OutOfRange'],
      ['NodeGroupIncreaseSize', { id, delta: 1 }, 'ResourceExhausted'],
      ['NodeGroupIncreaseSize', { id, delta: 0 }, 'InvalidArgument'],
      ['NodeGroupIncreaseSize', { id, delta: -1 }, 'InvalidArgument'],
      ['NodeGroupIncreaseSize', { id: name, delta: 1 }, 'NotFound'],
      ['NodeGroupDecreaseTargetSize', { id, delta: 1 }, 'InvalidArgument'],
      ['NodeGroupDecreaseTargetSize', { id, delta: -2 }, 'FailedPrecondition'],
      ['NodeGroupDecreaseTargetSize', { id, delta: -4 }, 'OutOfRange'],
      ['NodeGroupDeleteNodes', { id, nodes: [leaving, nodeOf(`${name}-other-1`)] }, 'InvalidArgument'],
      ['NodeGroupDeleteNodes', { id, nodes: [leaving, nodeOf(pinned!)] }, 'FailedPrecondition'],
      ['NodeGroupDeleteNodes', { id: 'default/none', nodes: [leaving] }, 'NotFound'],
      ['NodeGroupTargetSize', { id: '' }, 'NotFound'],
      ['NodeGroupNodes', { id: '../x' }, 'NotFound'],
    ] as const)
      assert.is(await call(method, request), status, `${method} ${JSON.stringify(request)}`);
    assert.equal(await call('Cleanup'), {});
    assert.is((await fleet.get('devicepools', name)).metadata.generation, unchanged);

    assert.equal([await call('NodeGroupDecreaseTargetSize', { id, delta: -1 }), await stored()], [{}, 3]);
    await answers('NodeGroupNodes', { id }, ['1 running', '2 running', '3 running'], states);
    await pools.set(name, { wakeDeadline: '1s' });
    assert.equal(await call('NodeGroupIncreaseSize', { id, delta: 1 }), {});
    const errorInfo = {
      errorCode: 'WakeFailed',
      errorMessage: 'there is no Peripheral "none" (waited 1s)',
      instanceErrorClass: 1,
    };
    const failed = ({ instances }: any) => instances.find((each: any) => each.id.endsWith('-4')).status;
    await answers('NodeGroupNodes', { id }, { instanceState: 'creating', errorInfo }, failed);

    for (const _ of ['once', 'again']) {
      const nodes = [nodeOf(`${name}-4`), leaving, leaving];
      assert.equal([await call('NodeGroupDeleteNodes', { id, nodes }), await stored()], [{}, 2]);
    }
    await pools.shows(name, { active: 2, standby: 1, wakeFailed: 1 });
    await fleet.gone('nodes', leaving!.providerID.split('/').at(-1)!);
    assert.is((await call('NodeGroupForNode', { node: leaving })).nodeGroup.id, id);
    await pools.set(name, { minSize: 2 });
    await answers('NodeGroupForNode', { node: last }, 2, ({ nodeGroup }) => nodeGroup.minSize);
    assert.is(await call('NodeGroupDeleteNodes', { id, nodes: [last] }), 'OutOfRange');
  });
}

test('the manifests apply, and applying a pool again leaves its size alone', async () => {
  const apply = (path: string) => fleet.kubectl(['apply', '-f', path]);
  const { code, stderr } = await apply('deploy/autoscaler.yaml');
  assert.equal([code, stderr], [0, '']);
  await apply('deploy/examples/device-pool.yaml');
  await fleet.kubectl(['scale', 'pool', 'spares', '--replicas=2']);
  await apply('deploy/examples/device-pool.yaml');
  await pools.shows('spares', { target: 2 });
});

test('our own .proto serves a client too', async () => {
  assert.equal(await grpcurl('GPULabel', {}, { proto: 'protos/autoscaler/provider.proto' }), {
    label: 'motelet.dev/gpu',
  });
});

test("only a certificate of the client CA gets in, and the gateway's own can be replaced", async () => {
  await certify(await createCa('autoscaler'), 'stranger', 'client');
  const attempts = [['-plaintext'], ['-cacert', file('ca.crt')], asClient('stranger')];
  for (const outcome of await Promise.all(attempts.map((tls) => grpcurl('Refresh', {}, { tls }))))
    assert.match(outcome, /Failed to dial|Unavailable/);
  await certify(authority, 'server', 'server', 'renewed.test');
  const tls = [...asClient('client'), '-servername', 'renewed.test'];
  await until('the new certificate', async () => typeof (await grpcurl('Refresh', {}, { tls })) === 'object');
});

test('--autoscaler is refused without mutual TLS', async () => {
  const start = async (...flags: string[]) =>
    (await motelet(['gateway', '--kubelet=127.0.0.1:0', '--autoscaler=127.0.0.1:0', ...flags])).stderr;
  assert.match(await start(...TLS_FLAGS.slice(0, 2)), 'takes only mutual TLS');
  assert.match(
    await start(...TLS_FLAGS, `--autoscaler-client-ca=${file('ca.key')}`),
    'must be a PEM certificate',
  );
});

test.run();
