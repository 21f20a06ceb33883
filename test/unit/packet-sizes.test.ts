import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { PacketSizes } from '../../src/broker/aedes/packet-sizes.ts';
import { packetHeader } from '../support/mqtt-bytes.ts';
import { suite } from '../support/suite.ts';

const test = suite('packet sizes');
const { connectPacketBytes, packetBytes } = BROKER_LIMITS;

/** Its body would announce a huge packet, if it were mistaken for a header. */
const packet = (length: number) => Buffer.concat([packetHeader(0x30, length), Buffer.alloc(length, 0xff)]);

test('the first packet has a small limit, which its header alone can break', () => {
  assert.is(new PacketSizes(BROKER_LIMITS).inspect(packet(connectPacketBytes)), undefined);
  assert.match(
    new PacketSizes(BROKER_LIMITS).inspect(packetHeader(0x10, connectPacketBytes + 1))!,
    /16384 bytes/,
  );
});

test('later packets have the large limit', () => {
  const sizes = new PacketSizes(BROKER_LIMITS);
  assert.is(sizes.inspect(Buffer.concat([packet(10), packet(packetBytes), packet(0)])), undefined);
  assert.match(sizes.inspect(packetHeader(0x30, packetBytes + 1))!, /1048576 bytes/);
});

test('a length that goes on beyond four bytes is refused', () => {
  assert.is(new PacketSizes(BROKER_LIMITS).inspect(Buffer.from('10808080', 'hex')), undefined);
  assert.ok(new PacketSizes(BROKER_LIMITS).inspect(Buffer.from('1080808080', 'hex')));
});

test('wherever the stream is cut into chunks, just the oversized packet is noticed', () => {
  const lengths = fc.array(fc.constantFrom(0, 1, 2, 127, 128, 129, 16_383, 16_384), { minLength: 1 });
  const steps = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.property(lengths, steps, (packets, chunkSizes) => {
    const sizes = new PacketSizes(BROKER_LIMITS);
    const tooLarge = packetHeader(0x30, packetBytes + 1);
    const allowed = Buffer.concat([...packets.map(packet), tooLarge.subarray(0, -1)]);
    for (let at = 0, turn = 0; at < allowed.length; turn++) {
      const chunk = allowed.subarray(at, (at += chunkSizes[turn % chunkSizes.length]!));
      if (sizes.inspect(chunk)) return false;
    }
    return sizes.inspect(tooLarge.subarray(-1)) !== undefined;
  });
  fc.assert(property, { seed: 1 });
});

test.run();
