import * as assert from 'uvu/assert';
import { verdictsFor } from '../../src/controllers/offers/verdict.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { forbiddenIn } from '../../src/share/guest-admission.ts';
import { guestPodOf } from '../../src/share/guest-pod.ts';
import { lentEntries, platformsOf } from '../../src/share/offer.ts';
import { device, fedStore, node, pod } from '../support/fed-store.ts';
import { suite } from '../support/suite.ts';

const test = suite('the parts of a share');
const TERMS: any = {
  namespace: 'edge',
  guestNamespace: 'guests',
  selector: {},
  percent: 30,
  allow: ['containers'],
  imagePrefixes: ['public/'],
};
const CAPACITY = {
  cpu: '4',
  memory: '1Gi',
  pods: '10',
  'example.com/gpu': '4',
  'peripheral.motelet.dev/camera': '10',
};

function fleetOf() {
  const { store, feed } = fedStore();
  function add(
    name: string,
    { arch = 'arm64', spec = {}, phase = 'Running', nodeSpec = {}, images = [] as string[] } = {},
  ) {
    const made: any = device(`edge/${name}`, { phase });
    const own: any = node(name, `edge/${name}`, CAPACITY);
    own.metadata.labels = { 'kubernetes.io/arch': arch, 'allow.motelet.dev/containers': 'true' };
    own.status.images = images.map((image) => ({ names: [image] }));
    feed('devices', name, { ...made, spec: { ...made.spec, ...spec } });
    feed('nodes', name, { ...own, spec: { ...own.spec, ...nodeSpec } });
  }
  return { add, feed, offer: () => platformsOf(lentEntries({ store, terms: TERMS }), TERMS) };
}

test("the offer is a share of what is free, without the peer's own pods, and never of what is borrowed", () => {
  const { add, feed, offer } = fleetOf();
  add('a', { images: ['public/app:1', 'private/app:1'] });
  add('b', { images: ['public/app:1'] });
  add('cordoned', { nodeSpec: { unschedulable: true } });
  add('tainted', { nodeSpec: { taints: [{ key: 'mine', effect: 'NoSchedule' }] } });
  add('away', { arch: 'arm', phase: 'Offline' });
  add('borrowed', { arch: 'riscv64', spec: { borrowed: {} } });
  feed('pods', 'own', pod('edge/own', 'a', { cpu: '9', memory: '512Mi' }));
  feed('pods', 'done', pod('edge/done', 'b', { cpu: '1' }, 'Succeeded'));
  feed('pods', 'guest', pod('guests/guest', 'b', { cpu: '1' }));
  const nothing = { cpu: '0m', memory: '0' };
  assert.equal(offer(), [
    { architecture: 'arm', resources: { ...nothing, pods: '0' }, largestPod: nothing, images: [] },
    {
      architecture: 'arm64',
      resources: { cpu: '1200m', memory: '483183820', pods: '5', 'example.com/gpu': '2' },
      largestPod: { cpu: '1200m', memory: '483183820', 'example.com/gpu': '2' },
      images: ['public/app:1'],
    },
  ]);
});

test('a lowered price cap spares an accepted offer until its price rises', () => {
  const phaseAt = (cpu: string) => {
    const advertisement = {
      spec: { offer: { platforms: [], prices: { cpu } } },
      status: { phase: 'Accepted', acceptedPrices: { cpu: '2' } },
    };
    const peer = { spec: { peer: true, auth: { publicKeys: ['key'], passwordHashes: [] } } };
    return verdictsFor([{ advertisement, peer, isExpired: false } as any], {
      maxOffers: 0,
      priceCaps: { cpu: 1 },
    })[0]!.phase;
  };
  assert.equal(['2', '2.1'].map(phaseAt), ['Accepted', 'Refused']);
});

test('a dishonest borrower gets no host process and names nothing of the lender', () => {
  const decoded = (spec: object) => wire.PodSpec.decode(wire.PodSpec.encode(spec).finish());
  const disguised = decoded({
    sandbox: {},
    containers: [{ name: 'c', oci: { image: 'motelet.internal/host' } }],
  });
  assert.is(forbiddenIn(disguised, ['containers', 'host']), 'that image cannot run in a container');
  assert.match(
    forbiddenIn(decoded({ containers: [{ name: 'c', oci: { image: 'app' } }] }), ['containers'])!,
    'add "host"',
  );

  const container = {
    name: 'c',
    oci: { image: 'app', args: ['$(A)'] },
    env: { A: 'value' },
    mounts: [{ volume: 'their-secret', path: '/x' }],
  };
  const volumes = [{ name: 'their-secret', files: { files: [{ path: 'a/b', content: Buffer.from('x') }] } }];
  const { pod: guest, secrets } = guestPodOf(
    decoded({ name: '../Their Pod', uid: 'u', sandbox: {}, containers: [container], volumes }),
    'arm64',
    TERMS,
  );
  assert.match(guest.metadata.name, /^their-pod-[0-9a-f]{16}$/);
  const named = [
    guest.spec.volumes![0]!.secret!.secretName,
    guest.spec.containers[0]!.env![0]!.valueFrom!.secretKeyRef!.name,
  ];
  assert.equal(new Set(named), new Set(secrets.keys()));
  assert.ok(named.every((name) => name!.startsWith(guest.metadata.name)));
  assert.equal([guest.spec.containers[0]!.args, guest.spec.serviceAccountName], [['$$(A)'], undefined]);
});

test.run();
