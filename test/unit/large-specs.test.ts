import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { Uploads } from '../../devices/client/uploads.ts';
import { joined, type SharedBytes } from '../../src/dialects/motelet/channel/shared-bytes.ts';
import { StagingPod } from '../../src/dialects/motelet/pods/staging-pod.ts';
import { PodStatusCache } from '../../src/controllers/pods/full/pod-status-cache.ts';
import { SpecDelivery } from '../../src/controllers/pods/full/spec-delivery.ts';
import { blockHash } from '../../src/protocol/blocks.ts';
import { CmdKind, decodeBody, encodeBody, ErrorKind, wire, MsgKind } from '../../src/protocol/envelope.ts';
import { shortHash } from '../../src/protocol/pod-hashes.ts';
import { changeFrom, MAX_SPEC, wholeSpec } from '../../src/protocol/spec-change.ts';
import { connectModel, modelledDevice } from '../support/modelled-link.ts';
import { seededBytes } from '../support/seeded-bytes.ts';
import { suite } from '../support/suite.ts';
import { encodePodSpec, podSpecBytes, type SpecBytes } from '../../src/dialects/motelet/pods/pod-spec.ts';
import { ENDPOINT_CAPABILITIES } from '../../devices/client/endpoint.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('large specs');

const specWith = (uid: string, content: Buffer): any => ({
  uid,
  containers: [],
  volumes: [{ name: 'config', files: { files: [{ path: 'file', content }] } }],
  services: [{ key: uid }],
});

test('a ConfigMap in the specs of two hundred pods is held once', () => {
  const content = seededBytes(500_000);
  const specs = Array.from({ length: 200 }, (_, pod) => specWith(`pod-${'x'.repeat(pod)}`, content));
  const shared = specs.map((spec) => (encodePodSpec(spec) as SpecBytes).bytes as SharedBytes);
  const held = [...new Set(shared.flatMap(({ blocks }) => blocks))];
  const bytes = held.reduce((sum, block) => sum + block.bytes.buffer.byteLength, 0);
  assert.ok((bytes - content.length) / specs.length < 20_000, `${bytes} bytes`);
  assert.ok(shared.every((each, pod) => Buffer.from(joined(each)).equals(podSpecBytes(specs[pod]))));
});

/** As a device that takes only whole packets would, and gives the pod that it ends up with. */
function carry(put: wire.PodPutCmd.$Properties, base?: Buffer, maxBytes = 0) {
  const held = new Map(base && [['base', base as Uint8Array]]);
  const sizes: number[] = [];
  const take = (uid: string, command: wire.PodPutCmd.$Properties) => {
    const packet = encodeBody(wire.PodPutCmd, command);
    const findBase = (hash: string) => [...held.values()].find((spec) => shortHash(spec) === hash);
    sizes.push(packet.length);
    held.set(uid, wholeSpec(decodeBody(wire.PodPutCmd, packet), findBase));
  };
  const staging = new StagingPod({ uid: 'carrier' }, put, base);
  const heldHash = () => (held.has('carrier') ? shortHash(held.get('carrier')!) : undefined);
  for (let step; (step = staging.next(heldHash(), maxBytes));) take('carrier', step);
  const { uid, containers } = decodeBody(wire.PodSpec, held.get('carrier')!);
  assert.equal([uid, containers], ['carrier', []]);
  take('pod', staging.last);
  return { spec: Buffer.from(held.get('pod')!), sizes };
}

test('a staging pod brings any change to a spec, in small packets, and only what is new', () => {
  const edits = fc.array(fc.tuple(fc.nat(200_000), fc.nat(40_000)), { minLength: 1, maxLength: 6 });
  const base = seededBytes(200_000, 'base');
  const property = fc.property(edits, fc.constantFrom(0, 50_000), (places, maxBytes) => {
    let wanted = base;
    for (const [at, length] of places)
      wanted = Buffer.concat([
        wanted.subarray(0, at),
        seededBytes(length, `${at}`),
        wanted.subarray(at + 500),
      ]);
    const { spec, sizes } = carry(changeFrom(base, wanted), base, maxBytes);
    assert.ok(spec.equals(wanted));
    assert.ok(Math.max(...sizes) < Math.max(maxBytes, 16_384) + 100);
    assert.ok(
      sizes.reduce((sum, size) => sum + size) < places.reduce((sum, [, length]) => sum + length, 4000),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
});

test('a staging pod brings the largest spec', () => {
  const spec = seededBytes(MAX_SPEC);
  assert.ok(carry({ spec }, undefined, 250_000).spec.equals(spec));
});

test('a device takes slices in any order and twice, and runs no command of which one is wrong or missing', () => {
  const uploads = new Uploads();
  const a = seededBytes(3000, 'a');
  const b = seededBytes(3000, 'b');
  const begin = (sid: number, ...blocks: Buffer[]) => {
    const body = encodeBody(wire.UploadCmd, {
      blocks: blocks.map((bytes) => ({ hash: Buffer.from(blockHash(bytes), 'hex'), size: bytes.length })),
    });
    return decodeBody(wire.UploadMsg, uploads.begin(sid, body).payload!).missing;
  };
  const slice = (sid: number, seq: number, payload: Buffer) =>
    uploads.receive({ kind: 0, sid, seq, payload, complete: false, credit: 0 });
  assert.equal(begin(1, a, a), [0]);
  for (const seq of [1, 1, 0, 1]) slice(1, seq, a.subarray(seq * 2000, (seq + 1) * 2000));
  assert.ok(Buffer.concat([a, a]).equals(uploads.take(1)));
  assert.equal(begin(2, a, b), [1]);
  assert.throws(() => slice(2, 0, a), /hash/);
  for (const sid of [1, 2, 3])
    assert.throws(
      () => uploads.take(sid),
      (error: any) => error.kind === ErrorKind.EXPIRED,
    );
  assert.throws(() => begin(4, ...Array(1400).fill(a)), /over 4194304 bytes/);
});

test('a large pod that its device refuses is offered ever more seldom, and at once when it changes', async (context) => {
  const time = virtualTime(context);
  let offers = 0;
  const refuse = () => {
    offers++;
    throw new Error('no space left on device');
  };
  const { link, handshake } = connectModel(
    modelledDevice(
      { calls: { [CmdKind.POD_PUT]: refuse } },
      { capabilities: ['pods', 'kill', 'credit', ...ENDPOINT_CAPABILITIES] },
    ),
  );
  await time.until(handshake);
  const device = { metadata: { name: 'b', namespace: 'a' }, spec: { services: [], pod: {} } };
  let wakeMs = 0;
  const delivery = new SpecDelivery('uid', new PodStatusCache({ changed() {}, synced() {}, event() {} }), {
    sources: (pod: unknown) => ({ pod, device }),
    wake: (delayMs: number) => (wakeMs = delayMs),
    note() {},
  } as any);
  const specDue = (letter: string) => {
    const containers = [{ name: 'main', image: 'motelet.dev/hostexec', command: [letter.repeat(10_000)] }];
    const pod = { metadata: { uid: 'uid', name: 'pod', namespace: 'a' }, spec: { containers } };
    return delivery.specDue(link.pods!, pod as any, undefined);
  };
  for (
    const startedAt = performance.now();
    performance.now() < startedAt + 1_800_000;
    await time.pass(5000)
  ) {
    const spec = await specDue('x');
    if (typeof spec === 'object') await time.until(delivery.put(link.pods!, spec, { isRecreated: false }));
  }
  assert.is(offers, 11);
  assert.equal([await specDue('x'), wakeMs > 0], ['no space left on device', true]);
  assert.type(await specDue('y'), 'object');
});

test('a device without slices gets a large pod through a staging pod, which a later session goes on filling', async (context) => {
  const time = virtualTime(context);
  const stored = new Map<string, Uint8Array>();
  const put = (body: Uint8Array) => {
    const findBase = (hash: string) => [...stored.values()].find((spec) => shortHash(spec) === hash);
    const spec = wholeSpec(decodeBody(wire.PodPutCmd, body), findBase);
    const { uid } = decodeBody(wire.PodSpec, spec);
    stored.set(uid, spec);
    const report = encodeBody(wire.PodReport, { uid, specHash: Buffer.from(shortHash(spec), 'hex') });
    return { kind: MsgKind.POD_REPORTS, payload: encodeBody(wire.PodReportsMsg, { reports: [report] }) };
  };
  const device = modelledDevice({ calls: { [CmdKind.POD_PUT]: put } }, { capabilities: ['pods', 'credit'] });
  const cache = new PodStatusCache({ changed() {}, synced() {}, event() {} });
  const notes: string[] = [];
  const delivery = new SpecDelivery('uid', cache, {
    note: (_: string, { reason }: any) => notes.push(reason),
  } as any);
  const spec = specWith('uid', seededBytes(300_000));
  const encoded = encodePodSpec(spec) as SpecBytes;

  const first = connectModel(device);
  await time.until(first.handshake);
  setTimeout(first.cut, 40_000);
  assert.ok((await time.until(delivery.put(first.link.pods!, encoded, { isRecreated: false }))).error);
  assert.equal([[...stored.keys()], cache.stagedFor('uid')?.uid], [['uid-carrier'], 'uid-carrier']);

  const second = connectModel(device);
  await time.until(second.handshake);
  assert.not.ok((await time.until(delivery.put(second.link.pods!, encoded, { isRecreated: false }))).error);
  assert.ok(Buffer.from(stored.get('uid')!).equals(podSpecBytes(spec)));
  assert.is(cache.reports.get('uid')?.specHash, encoded.hash);
  assert.ok(second.down.bytes < 200_000, `${second.down.bytes} bytes`);
  assert.equal(notes, ['Sending', 'Sending']);
});

test.run();
