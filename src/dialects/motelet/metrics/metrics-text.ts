import protobuf from 'protobufjs/minimal.js';
import { helpLine, numberText, sampleLine, typeLine, type Labels } from '../../../formats/prometheus-text.ts';
import { toNumber, wire } from '../../../protocol/envelope.ts';

type Metric = wire.MetricFamily.Metric.$Properties;
/** The end of the series's name, its value, and the label that tells it from its siblings. */
type Sample = [suffix: string, value: number | undefined, label?: [string, number | undefined]];

const NAME = /^[a-zA-Z_:][a-zA-Z0-9_:]*$/;

function samplesOf({ gauge, counter, untyped, summary, histogram }: Metric): Sample[] {
  const totals = summary ?? histogram;
  if (!totals) return [['', (gauge ?? counter ?? untyped)?.value]];
  const count = toNumber(totals.sampleCount);
  const buckets = (histogram?.bucket ?? []).filter(({ upperBound }) => upperBound !== Infinity);
  if (histogram) buckets.push({ upperBound: Infinity, cumulativeCount: count });
  return [
    ...(summary?.quantile ?? []).map(({ quantile, value }): Sample => ['', value, ['quantile', quantile]]),
    ...buckets.map(({ upperBound, cumulativeCount }): Sample => [
      '_bucket',
      toNumber(cumulativeCount),
      ['le', upperBound],
    ]),
    ['_sum', totals.sampleSum],
    ['_count', count],
  ];
}

function* linesOf({ name, help, type, metric }: wire.MetricFamily): Generator<string> {
  if (!NAME.test(name)) return;
  yield helpLine(name, help) + typeLine(name, (wire.MetricFamily.Type[type] ?? 'untyped').toLowerCase());
  for (const each of metric) {
    const own: Labels = (each.label ?? [])
      .filter((label) => NAME.test(label.name ?? ''))
      .map((label) => [label.name ?? '', label.value ?? '']);
    for (const [suffix, value = 0, extra] of samplesOf(each)) {
      const labels: Labels = extra ? [...own, [extra[0], numberText(extra[1] ?? 0)]] : own;
      yield sampleLine(name + suffix, { labels, value });
    }
  }
}

/** Length-delimited MetricFamily messages in the Prometheus text format. */
export function metricsText(families: Uint8Array, maxLength: number): string {
  const reader = protobuf.Reader.create(families);
  let text = '';
  while (reader.pos < reader.len) {
    for (const line of linesOf(wire.MetricFamily.decode(reader, reader.uint32()))) {
      text += line;
      if (text.length > maxLength) throw new Error(`they are over ${maxLength} characters`);
    }
  }
  return text;
}
