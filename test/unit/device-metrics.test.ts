import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { decodeMetrics } from '../../src/dialects/motelet/metrics/metrics-facet.ts';
import { metricsText } from '../../src/dialects/motelet/metrics/metrics-text.ts';
import { ProtocolError } from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';

const test = suite("a device's own metrics");
const { conversations } = JSON.parse(readFileSync('test/fixtures/wire-vectors.json', 'utf8'));
const captured = conversations.find(({ name }: any) => name === 'metrics').envelopes.at(-1);
const frame = Buffer.from(captured.envelope.payload, 'hex');

function delimited(family: wire.MetricFamily.$Properties) {
  const body = wire.MetricFamily.encode(family).finish();
  return Buffer.concat([Buffer.from([body.length]), body]);
}

test("arhat's zstd frame gives the text of the families in it", () => {
  const text = decodeMetrics(frame);
  assert.is(text, metricsText(Buffer.from(captured.decompressedHex, 'hex'), Infinity));
  assert.match(text, /^# TYPE node_load1 gauge\nnode_load1 [\d.]+$/m);
});

test('histograms, summaries and awkward labels are written as Prometheus reads them', () => {
  const label = [{ name: 'path', value: 'a"\n\\' }];
  const histogram = { sampleCount: 3, sampleSum: 1.5, bucket: [{ upperBound: 0.5, cumulativeCount: 2 }] };
  const families = [
    delimited({ name: 'h', type: 4, metric: [{ label, histogram }] }),
    delimited({
      name: 's',
      type: 2,
      metric: [{ summary: { sampleCount: 1, quantile: [{ quantile: 0, value: -Infinity }] } }],
    }),
    delimited({ name: 'bad name', metric: [{ gauge: { value: 1 } }] }),
  ];
  const lines = metricsText(Buffer.concat(families), Infinity)
    .split('\n')
    .filter((line) => line && !line.startsWith('#'));
  const path = String.raw`path="a\"\n\\"`;
  assert.equal(lines, [
    `h_bucket{${path},le="0.5"} 2`,
    `h_bucket{${path},le="+Inf"} 3`,
    `h_sum{${path}} 1.5`,
    `h_count{${path}} 3`,
    's{quantile="0"} -Inf',
    's_sum 0',
    's_count 1',
  ]);
});

test('text passes, plain or in gzip, without control codes', () => {
  for (const body of [Buffer.from('up 1\u001b\n'), gzipSync('up 1\n')])
    assert.is(decodeMetrics(body), 'up 1\n');
});

test('what would unpack to too much is refused', () => {
  const runOfBytes = Buffer.from([0x02, 0x00, 0x10, 0x41]);
  const zstd = (window: number, blocks: number) =>
    Buffer.concat([Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, window]), ...Array(blocks).fill(runOfBytes)]);
  assert.throws(() => decodeMetrics(zstd(0xa0, 1)), /window is too large/);
  assert.throws(() => decodeMetrics(zstd(0x50, 10_000)), /unpacks to more than/);
  assert.throws(() => decodeMetrics(gzipSync(Buffer.alloc(20 * 2 ** 20))), /cannot be read/);
});

test('a damaged frame gives text or a protocol error, and nothing worse', () => {
  const damage = fc.array(fc.tuple(fc.integer({ min: 4, max: frame.length - 1 }), fc.nat(255)), {
    minLength: 1,
    maxLength: 4,
  });
  const property = fc.property(damage, (changes) => {
    const damaged = Buffer.from(frame);
    for (const [at, byte] of changes) damaged[at] = byte;
    try {
      assert.type(decodeMetrics(damaged), 'string');
    } catch (error) {
      assert.instance(error, ProtocolError);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.run();
