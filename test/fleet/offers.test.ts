import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { asOperator, createJob, jobShows } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition } from '../support/objects.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, WireDevice } from '../support/wire-device.ts';
import { isHeard, online } from '../support/wire-fleet.ts';

const test = suite("the borrower's side of an offer");
const RESOURCES = { cpu: '2', memory: '1Gi', pods: '4' };
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, { gateway: ['--max-offers=2'] });
});

const encoded = (offer: object) => wire.Offer.encode(offer).finish();
const platform = (more: object = {}) => ({ architecture: 'arm64', resources: RESOURCES, ...more });
const having = (resources: object) => ({
  platforms: [platform({ resources: { ...RESOURCES, ...resources } })],
});
const inPhase = (name: string, phase: string) =>
  fleet.when('advertisements', name, ({ status }) => status.phase === phase);

async function peer(
  context: Context,
  name: string,
  offer: Uint8Array = encoded({ platforms: [platform()] }),
) {
  const device = new WireDevice(context, await fleet.addDevice(name, { peer: true }));
  device.status = { offer };
  context.defer(async () => (await fleet.remove('edgedevices', name), fleet.gone('advertisements', name)));
  return device.connect();
}

test('negative, absurd and malformed offers are refused with the cause, which the peer is told', async (context) => {
  const cases: [Uint8Array, string][] = [
    [encoded(having({ cpu: '-1' })), 'for arm64, cpu is negative (-1)'],
    [encoded(having({ memory: '9Ei' })), 'memory is 9Ei, and at most 1Pi is believed'],
    [encoded(having({ pods: '1.5' })), 'pods is 1.5, and not whole'],
    [encoded(having({ cpu: '1e999999999' })), 'which is not a quantity'],
    [encoded(having({ 'bad name\u001b[2J': '1' })), 'is not a resource'],
    [encoded({ platforms: [platform({ resources: { cpu: '1' } })] }), 'it has no memory'],
    [encoded({ platforms: [platform({ largestPod: { cpu: '3' } })] }), 'more cpu than the whole offer'],
    [encoded({ platforms: [platform({ architecture: '../x' })] }), 'is not an architecture'],
    [encoded({ platforms: [platform(), platform()] }), 'an architecture twice'],
    [
      encoded({ platforms: Array.from({ length: 500 }, (_, at) => platform({ architecture: `a${at}` })) }),
      'more than 8 architectures',
    ],
    [encoded({ platforms: [platform()], prices: { cpu: '-0.1' } }), '"-0.1" is not a price for cpu'],
    [Buffer.from('ffffff', 'hex'), 'undecodable protobuf'],
  ];
  const told = cases.map(async ([offer, cause], at) => {
    const { commands } = await peer(context, `bad-${at}`, offer);
    const { payload } = await until('the verdict', () =>
      commands.find(({ kind }) => kind === Cmd.OFFER_VERDICT),
    );
    const { phase, reason, message, nodes } = wire.OfferVerdictCmd.decode(payload);
    assert.equal([phase, reason, nodes, message.includes('\u001b')], ['Refused', 'InvalidOffer', [], false]);
    assert.match(message, cause);
  });
  await Promise.all(told);
  assert.match((await asOperator(fleet, 'offer', 'accept', 'bad-0')).stderr, 'cannot be accepted');
  assert.is((await fleet.kubectl(['get', 'nodes'])).stdout, '');
});

test('there is a Node for each architecture, and a verdict follows the offer', async (context) => {
  await fleet.create('nodes', 'mixed-arm');
  const gpus = platform({
    resources: { ...RESOURCES, 'example.com/gpu': '2' },
    images: ['example.com/app:1'],
  });
  const device = await peer(
    context,
    'mixed',
    encoded({ platforms: [gpus, platform({ architecture: 'arm' })] }),
  );
  const { status } = await fleet.when('advertisements', 'mixed', (offer) => offer.status.nodes.length === 2);
  const [arm, arm64] = await Promise.all(
    status.nodes.map(({ device: name }: any) => fleet.when('nodes', name, () => true)),
  );
  assert.match(arm.metadata.name, /^mixed-arm-\w{6}$/);
  assert.equal(
    [
      arm.metadata.labels['kubernetes.io/arch'],
      arm64.status.allocatable['example.com/gpu'],
      arm64.status.images,
    ],
    ['arm', '2', [{ names: ['example.com/app:1'] }]],
  );
  await createJob(fleet, 'everywhere', 'true', { selector: {} });
  await jobShows(fleet, 'everywhere', { targeted: 0 });

  device.report({ offer: encoded(having({ cpu: '1' })) });
  await fleet.gone('nodes', arm.metadata.name);
  await fleet.when(
    'nodes',
    'mixed-arm64',
    ({ status: { allocatable } }) => allocatable.cpu === '1' && allocatable['example.com/gpu'] === '0',
  );
  await asOperator(fleet, 'offer', 'refuse', 'mixed');
  assert.is(condition(await inPhase('mixed', 'Refused'), 'Accepted').reason, 'ByHand');
  await fleet.gone('nodes', 'mixed-arm64');
});

test('raising the maximum reconsiders, lowering it evicts nobody, and only a peer can offer', async (context) => {
  for (const [name, phase] of [
    ['first', 'Accepted'],
    ['second', 'Accepted'],
    ['third', 'Pending'],
    ['fourth', 'Pending'],
  ] as const) {
    await peer(context, name);
    await inPhase(name, phase);
  }
  const ordinary = await online(context, fleet, 'ordinary');
  ordinary.report({ offer: encoded({ platforms: [platform()] }) });
  await isHeard(fleet, ordinary);
  const restart = async (most: number) => (
    await fleet.gateway.stop(),
    fleet.startGateway([`--max-offers=${most}`])
  );
  const phases = async () =>
    (await fleet.admin.get<any>('/apis/motelet.dev/v1alpha1/advertisements')).items
      .map((each: any) => each.status.phase)
      .sort()
      .join();
  await restart(3);
  await until('one more', async () => (await phases()) === 'Accepted,Accepted,Accepted,Pending');
  await restart(1);
  await until('the new maximum', async () =>
    (await fleet.kubectl(['get', 'offers', '-o', 'wide'])).stdout.includes('accepts up to 1 by itself'),
  );
  assert.is(await phases(), 'Accepted,Accepted,Accepted,Pending');
});

test.run();
