import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { CREDIT_WINDOW, ReceiveWindow } from '../../src/protocol/credit.ts';
import { decodeEnvelope, encodeEnvelope } from '../../src/protocol/envelope.ts';
import { Outbox } from '../../src/protocol/outbox.ts';
import { encodeChunk, MAX_CHUNK } from '../../src/protocol/chunk.ts';
import { StreamWriter } from '../../src/protocol/stream-writer.ts';
import { suite } from '../support/suite.ts';

const test = suite('pacing and credit');

/** Copies over a modelled link for a minute of its time, and tells how its second half went. */
async function copyOver(bitsPerSecond: number, roundTripMs: number) {
  const acknowledgements: { at: number; deliver: () => void }[] = [];
  let now = 0;
  let busyUntil = 0;
  let bytes = 0;
  let longestQueueMs = 0;
  const outbox = new Outbox(
    (payload, deliver = () => {}) => {
      if (now > 30_000) {
        bytes += payload.length;
        longestQueueMs = Math.max(longestQueueMs, busyUntil - now);
      }
      busyUntil = Math.max(busyUntil, now) + (payload.length * 8000) / bitsPerSecond;
      acknowledgements.push({ at: busyUntil + roundTripMs, deliver });
    },
    () => now,
  );
  const block = Buffer.alloc(MAX_CHUNK);
  const copying = (async () => {
    while (!outbox.closed) await outbox.data({ header: {}, pieces: [block.subarray(0, outbox.chunkSize)] });
  })();
  while (now < 60_000) {
    await turn();
    const next = acknowledgements.shift()!;
    now = next.at;
    next.deliver();
  }
  outbox.close();
  await copying;
  return { filled: (bytes * 8) / 30 / bitsPerSecond, longestQueueMs };
}

for (const [bitsPerSecond, roundTripMs, maxQueueMs = 500] of [
  [10_000_000, 200],
  [1_000_000, 600],
  [100_000, 100],
  [20_000_000, 5],
  // One chunk takes a third of a second here.
  [50_000, 1500, 1000],
] as const) {
  test(`a copy fills ${bitsPerSecond / 1000} kbit/s at ${roundTripMs} ms, and queues little before a keystroke`, async () => {
    const { filled, longestQueueMs } = await copyOver(bitsPerSecond, roundTripMs);
    assert.ok(filled > 0.9, `${filled} of the link`);
    assert.ok(longestQueueMs < maxQueueMs, `${longestQueueMs} ms of queue`);
  });
}

test('control messages and keystrokes pass data that waits for the window', () => {
  const sent: number[] = [];
  const outbox = new Outbox((payload) => sent.push(decodeEnvelope(payload).payload.length));
  for (const length of [10_000, 10_001, 1]) void outbox.data({ header: {}, pieces: [Buffer.alloc(length)] });
  outbox.control(encodeEnvelope({ payload: Buffer.alloc(2000) }));
  assert.equal(sent, [10_000, 1, 2000]);
});

test('whatever the writes and grants, a stream never exceeds its credit and delivers all in order', async () => {
  const writes = fc.array(fc.uint8Array({ maxLength: 300 }), { maxLength: 8 });
  const property = fc.asyncProperty(
    writes,
    fc.integer({ min: 1, max: 200 }),
    fc.integer({ min: 1, max: 100 }),
    async (chunks, grant, size) => {
      const envelopes: ReturnType<typeof decodeEnvelope>[] = [];
      const writer = new StreamWriter(
        {
          chunkSize: () => size,
          data: async (chunk) => void envelopes.push(decodeEnvelope(encodeChunk(chunk))),
        },
        1,
        0,
      );
      const received = () => Buffer.concat(envelopes.map(({ payload }) => payload));
      for (const pieces of [chunks.slice(0, 3), chunks.slice(3)]) void writer.write(0, pieces);
      void writer.mark({ complete: true });
      for (let granted = 0; !envelopes.at(-1)?.complete; granted += grant) {
        assert.ok(received().length <= granted);
        writer.grant(grant);
        await turn();
      }
      assert.ok(received().equals(Buffer.concat(chunks)));
      assert.ok(envelopes.every(({ seq, payload }, index) => seq === index && payload.length <= size));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test('credit returns only for what was consumed, and an overdraft throws', () => {
  const grants: number[] = [];
  const window = new ReceiveWindow((bytes) => grants.push(bytes));
  window.received(CREDIT_WINDOW);
  window.consumed(10);
  assert.equal(grants, []);
  window.consumed(CREDIT_WINDOW / 2);
  assert.equal(grants, [CREDIT_WINDOW / 2 + 10]);
  window.received(grants[0]!);
  assert.throws(() => window.received(1), /credit/);
});

test.run();
