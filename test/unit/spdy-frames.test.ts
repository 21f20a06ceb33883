import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { constants, createDeflate, deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { LIMITS } from '../../src/kubelet/limits.ts';
import { DICTIONARY } from '../../src/kubelet/spdy/dictionary.ts';
import { FrameReader } from '../../src/kubelet/spdy/frame-reader.ts';
import {
  controlFrame,
  dataHead,
  openFrame,
  pingFrame,
  resetFrame,
  type Frame,
} from '../../src/kubelet/spdy/frames.ts';
import { headerBlock } from '../../src/kubelet/spdy/header-blocks.ts';
import { dataFrame } from '../support/spdy-client.ts';
import { suite } from '../support/suite.ts';

const test = suite('SPDY frames');
const SEEDED = { seed: 31, numRuns: 200 };

const id = fc.integer({ min: 1, max: 2 ** 31 - 1 });
const headers = fc.dictionary(
  fc.constantFrom('streamtype', 'port', 'requestid', 'content-length'),
  fc.string(),
);
const frames = fc.array<Frame>(
  fc.oneof(
    fc.record({
      type: fc.constant('data'),
      id,
      fin: fc.boolean(),
      bytes: fc.uint8Array({ maxLength: 3000, size: 'large' }).map((bytes) => Buffer.from(bytes)),
    }),
    fc.record({
      type: fc.constant('open'),
      id,
      fin: fc.constant(false),
      headers: headers.map((each) => new Map(Object.entries(each))),
    }),
    fc.record({ type: fc.constantFrom('reset', 'ping'), id }),
  ),
);
const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 5000 })), {
  minLength: 1,
});

/** Compresses as Go does: one zlib stream, in which a block may refer to earlier ones. */
async function encode(frames: Frame[]) {
  const deflate = createDeflate({ dictionary: DICTIONARY });
  const parts: Buffer[] = [];
  for (const frame of frames) {
    if (frame.type === 'data') parts.push(dataFrame(frame.id, frame.bytes, frame.fin));
    if (frame.type === 'reset') parts.push(resetFrame(frame.id));
    if (frame.type === 'ping') parts.push(pingFrame(frame.id));
    if (frame.type !== 'open') continue;
    deflate.write(headerBlock(Object.fromEntries(frame.headers)));
    await new Promise<void>((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
    parts.push(openFrame(frame.id, deflate.read()));
  }
  deflate.close();
  return Buffer.concat(parts);
}

function decode(bytes: Buffer, sizes = [bytes.length]) {
  const reader = new FrameReader(LIMITS);
  const frames: Frame[] = [];
  try {
    for (let at = 0, turn = 0; at < bytes.length; turn++) {
      reader.read(bytes.subarray(at, (at += sizes[turn % sizes.length]!)), (frame) => frames.push(frame));
    }
    return { frames };
  } catch (error) {
    // A RangeError or TypeError would be the reader tripping, not refusing.
    assert.equal((error as Error).constructor, Error);
    return { frames, refusal: (error as Error).message };
  }
}

test('the dictionary is the one in the draft', () => {
  const expected = '51d27341373f923f3cd88e1eb7162aeaa3723d7585ff2399201dc06498407f02';
  assert.equal(createHash('sha256').update(DICTIONARY).digest('hex'), expected);
});

test('any chunking gives the frames that were sent', () =>
  fc.assert(
    fc.asyncProperty(frames, chunkSizes, async (sent, sizes) => {
      assert.deepEqual(decode(await encode(sent), sizes), { frames: sent.map((frame) => ({ ...frame })) });
    }),
    SEEDED,
  ));

test('header blocks still decode long after the window has filled', async () => {
  const sent: Frame[] = Array.from({ length: 1500 }, (_, index) => ({
    type: 'open',
    id: 2 * index + 1,
    fin: false,
    headers: new Map([
      [
        'requestid',
        createHash('sha256')
          .update(String(index % 350))
          .digest('hex'),
      ],
    ]),
  }));
  assert.deepEqual(decode(await encode(sent)), { frames: sent });
});

test('damaged traffic is read or refused, alike in any chunking', () =>
  fc.assert(
    fc.asyncProperty(
      frames,
      fc.array(fc.tuple(fc.nat(), fc.nat(255))),
      chunkSizes,
      async (sent, damage, sizes) => {
        const bytes = await encode(sent);
        for (const [at, value] of damage) bytes[at % Math.min(bytes.length, 200)] = value;
        assert.deepEqual(decode(bytes, sizes), decode(bytes));
      },
    ),
    SEEDED,
  ));

test('garbage is read or refused, bare or inside control frames', () => {
  const garbage = fc.uint8Array({ maxLength: 64 }).map((bytes) => Buffer.from(bytes));
  const framed = fc.tuple(fc.nat(10), garbage).map(([type, body]) => controlFrame(type, [], body));
  const compressed = garbage.map((block) =>
    openFrame(1, deflateSync(block, { finishFlush: constants.Z_SYNC_FLUSH })),
  );
  fc.assert(
    fc.property(fc.array(fc.oneof(garbage, framed, compressed)), chunkSizes, (parts, sizes) => {
      assert.deepEqual(decode(Buffer.concat(parts), sizes), decode(Buffer.concat(parts)));
    }),
    { ...SEEDED, numRuns: 2000 },
  );
});

test('oversized frames are refused from their head, and header bombs while inflating', () => {
  assert.match(decode(dataHead(1, LIMITS.frameBytes + 1)).refusal!, /over the limit/);
  const bomb = deflateSync(headerBlock({ name: 'x'.repeat(8 << 20) }), {
    finishFlush: constants.Z_SYNC_FLUSH,
  });
  assert.match(decode(openFrame(1, bomb)).refusal!, /larger than 16384 bytes/);
});

test.run();
