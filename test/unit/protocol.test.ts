import { readFileSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { MessageSender } from '../../devices/client/message-sender.ts';
import {
  CmdKind,
  decodeBody,
  decodeEnvelope,
  encodeEnvelope,
  MsgKind,
  NO_BYTES,
  ProtocolError,
  wire,
  type Envelope,
} from '../../src/protocol/envelope.ts';
import { Outbox } from '../../src/protocol/outbox.ts';
import { Reorderer } from '../../src/protocol/reorderer.ts';
import { streamIds } from '../../src/protocol/stream-ids.ts';
import { printable } from '../../src/protocol/text.ts';
import { suite } from '../support/suite.ts';

const test = suite('protocol');
const SEEDED = { seed: 1, numRuns: 300 };
const ROOMY = { envelopes: 1000, bytes: 1000 };
const { conversations } = JSON.parse(readFileSync('test/fixtures/wire-vectors.json', 'utf8'));

const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex');
const isProtocolError = (error: unknown) => error instanceof ProtocolError;
const seqs = (envelopes: Envelope[]) => envelopes.map(({ seq }) => seq);

function numbered(seq: number, more: Partial<Envelope> = {}): Envelope {
  return { kind: 0, sid: 1, seq, complete: false, payload: NO_BYTES, credit: 0, ...more };
}

/** A decoded body in the conventions of the vectors: snake_case keys, and bytes in hex. */
function asInVectors(value: any): unknown {
  if (value instanceof Uint8Array) return hex(value);
  if (Array.isArray(value)) return value.map(asInVectors);
  if (typeof value !== 'object') return value;
  const snakeCase = (key: string) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [snakeCase(key), asInVectors(each)]));
}

for (const { name, envelopes } of conversations) {
  test(`the captured conversation "${name}" decodes, and encodes to the same bytes`, () => {
    for (const vector of envelopes) {
      const envelope = decodeEnvelope(Buffer.from(vector.hex, 'hex'));
      const { kind, sid, seq, complete, payload } = envelope;
      const shown = { kind, sid: String(sid), seq: String(seq), complete, payload: hex(payload) };
      assert.equal(shown, vector.envelope, vector.name);
      assert.is((vector.direction === 'gateway-to-device' ? CmdKind : MsgKind)[kind], vector.kindName);
      assert.is(hex(encodeEnvelope(envelope)), vector.hex, vector.name);
      if (vector.text) assert.is(Buffer.from(payload).toString(), vector.text);
      if (!vector.bodyType) continue;
      const type = (wire as any)[vector.bodyType];
      const body = decodeBody(type, payload);
      assert.equal(asInVectors(type.toObject(body, { longs: String })), vector.body, vector.name);
      assert.is(hex(type.encode(body).finish()), vector.envelope.payload, vector.name);
    }
  });
}

test('any envelope survives encoding, up to the largest safe id', () => {
  const envelopes = fc.record({
    kind: fc.nat(200),
    sid: fc.maxSafeNat(),
    seq: fc.maxSafeNat(),
    complete: fc.boolean(),
    payload: fc.uint8Array(),
    credit: fc.nat(2 ** 32 - 1),
  });
  const shown = (envelope: Envelope) => ({ ...envelope, payload: hex(envelope.payload) });
  fc.assert(
    fc.property(envelopes, (each) => assert.equal(shown(decodeEnvelope(encodeEnvelope(each))), shown(each))),
    SEEDED,
  );
});

test('an id or position from 2^53 is refused rather than rounded', () => {
  assert.throws(() => decodeEnvelope(encodeEnvelope({ sid: 2 ** 53 })), isProtocolError);
  assert.throws(() => decodeEnvelope(encodeEnvelope({ seq: 2 ** 63 })), isProtocolError);
});

test('arbitrary bytes either decode or raise a ProtocolError', () => {
  assert.throws(() => decodeEnvelope(Buffer.from('5a05ff', 'hex')), isProtocolError);
  const property = fc.property(fc.uint8Array({ maxLength: 24 }), (bytes) => {
    try {
      return Number.isSafeInteger(decodeEnvelope(bytes).sid);
    } catch (error) {
      return isProtocolError(error);
    }
  });
  fc.assert(property, { ...SEEDED, numRuns: 3000 });
});

test('slices count from 0, fit the size, join to the body, and only the last is complete', async () => {
  const property = fc.asyncProperty(
    fc.uint8Array({ maxLength: 40 }),
    fc.integer({ min: 1, max: 9 }),
    async (body, size) => {
      const slices: Envelope[] = [];
      const outbox = new Outbox((packet) => slices.push(decodeEnvelope(packet)));
      outbox.maxChunk = size;
      new MessageSender(outbox, () => 1).send(7, { kind: 11, payload: body });
      await setImmediate();
      assert.is(slices.length, Math.ceil(body.length / size) || 1);
      assert.is(slices.map(({ payload }) => hex(payload)).join(''), hex(body));
      for (const [index, { kind, sid, seq, complete, payload }] of slices.entries()) {
        assert.equal([kind, sid, seq, complete], [11, 7, index, index === slices.length - 1]);
        assert.ok(payload.length <= size);
      }
    },
  );
  await fc.assert(property, SEEDED);
});

test('any order, with duplicates, is delivered once and in order up to the lowest complete envelope', () => {
  const streams = fc.array(fc.nat(5), { minLength: 1, maxLength: 30, size: 'max' }).chain((dice) => {
    const sent = dice.map((die, seq) => numbered(seq, { complete: die === 0, payload: Buffer.of(seq) }));
    const arrivals = fc
      .array(fc.constantFrom(...sent))
      .map((duplicates) => [...sent, ...duplicates])
      .chain((all) => fc.shuffledSubarray(all, { minLength: all.length }));
    return fc.tuple(fc.constant(sent), arrivals);
  });
  const property = fc.property(streams, ([sent, arrivals]) => {
    const reorderer = new Reorderer(ROOMY);
    const delivered = arrivals.flatMap((envelope) => reorderer.push(envelope));
    assert.equal(delivered, sent.slice(0, sent.findIndex(({ complete }) => complete) + 1 || undefined));
    assert.equal(reorderer.buffered, { envelopes: 0, bytes: 0 });
  });
  fc.assert(property, SEEDED);
});

test('more early envelopes or bytes than the limits allow are an error', () => {
  const byCount = new Reorderer({ envelopes: 2, bytes: 100 });
  for (const seq of [1, 2, 2, 1]) assert.equal(byCount.push(numbered(seq)), []);
  assert.throws(() => byCount.push(numbered(3)), isProtocolError);
  const bySize = new Reorderer({ envelopes: 100, bytes: 10 });
  bySize.push(numbered(1, { payload: Buffer.alloc(10) }));
  assert.throws(() => bySize.push(numbered(2, { payload: Buffer.alloc(1) })), isProtocolError);
});

test('envelopes that come in order count against no limit', () => {
  const reorderer = new Reorderer({ envelopes: 0, bytes: 0 }, 5);
  assert.equal(reorderer.push(numbered(4)), []);
  assert.equal(seqs(reorderer.push(numbered(5, { payload: Buffer.alloc(100) }))), [5]);
});

test('gaps are given up one at a time, and what was skipped is not delivered late', () => {
  const reorderer = new Reorderer(ROOMY);
  assert.equal(reorderer.skipGap(), []);
  for (const seq of [3, 2, 6]) reorderer.push(numbered(seq, { complete: seq === 6 }));
  assert.equal([reorderer.hasGap, reorderer.next], [true, 0]);
  assert.equal(seqs(reorderer.skipGap()), [2, 3]);
  assert.equal(reorderer.push(numbered(1)), []);
  assert.equal(seqs(reorderer.skipGap()), [6]);
  assert.equal([reorderer.hasGap, reorderer.push(numbered(7))], [false, []]);
});

test('an envelope that is held does not share the buffer that it came in', () => {
  const reorderer = new Reorderer(ROOMY);
  const packet = Buffer.from('early');
  reorderer.push(numbered(1, { payload: packet }));
  packet.fill(0);
  assert.is(String(reorderer.push(numbered(0))[1]!.payload), 'early');
});

test('stream ids keep rising while the clock stands still or is set back', () => {
  const property = fc.property(fc.array(fc.integer({ min: -5000, max: 5 }), { size: 'large' }), (steps) => {
    let now = Date.UTC(2030, 0);
    const next = streamIds(() => now);
    let last = next();
    return steps.every((step) => {
      now += step;
      return last < (last = next());
    });
  });
  fc.assert(property, SEEDED);
});

test('a restart a millisecond after a thousand ids repeats none of them', () => {
  const ids = Array.from({ length: 20 }, (_, run) => {
    const next = streamIds(() => Date.UTC(2030, 0) + run);
    return Array.from({ length: 1000 }, next);
  }).flat();
  assert.is(new Set(ids).size, ids.length);
});

test('restarts with the clock set back to the same instant do not all begin at the same id', () => {
  const firsts = Array.from({ length: 100 }, () => streamIds(() => Date.UTC(2030, 0))());
  assert.ok(new Set(firsts).size > 50);
});

test('stream ids are positive and below 2^53 from 1970 to 2109', () => {
  for (const now of [0, Date.UTC(2109, 0)]) {
    const id = streamIds(() => now)();
    assert.ok(id > 0 && Number.isSafeInteger(id), String(id));
  }
});

test("a device's text becomes one bounded line without control codes", () => {
  assert.is(printable(' grüße\r\n\t世界 😀\n', 100), 'grüße 世界 😀');
  assert.is(printable('\u001b[2Jred\u009b\0\u202Etxt', 100), '[2Jred txt');
  assert.is(printable('ab😀', 3), 'ab');
  const property = fc.property(fc.string({ unit: 'binary' }), fc.nat(12), (text, length) => {
    const shown = printable(text, length);
    return shown.length <= length && !/\p{Cc}/u.test(shown) && Buffer.from(shown).toString() === shown;
  });
  fc.assert(property, SEEDED);
});

test.run();
