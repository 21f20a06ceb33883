import protobuf from 'protobufjs/minimal.js';
import { toNumber, wire } from '../protocol/envelope.ts';

type Metric = wire.MetricFamily.Metric.$Properties;
/** The end of the series's name, its value, and the label that tells it from its siblings. */
type Sample = [suffix: string, value: number | undefined, label?: [string, number | undefined]];

const NAME = /^[a-zA-Z_:][a-zA-Z0-9_:]*$/;

const escapeText = (text = ''): string => text.replaceAll('\\', '\\\\').replaceAll('\n', '\\n');
const numberText = (value = 0): string =>
  String(value)
    .replace(/^Infinity/, '+Inf')
    .replace('-Infinity', '-Inf');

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
  yield `# HELP ${name} ${escapeText(help)}\n# TYPE ${name} ${(wire.MetricFamily.Type[type] ?? 'untyped').toLowerCase()}\n`;
  for (const each of metric) {
    const own = (each.label ?? []).filter((label) => NAME.test(label.name ?? ''));
    const labels = own
      .map((label) => `${label.name}="${escapeText(label.value).replaceAll('"', '\\"')}"`)
      .join();
    for (const [suffix, value, extra] of samplesOf(each)) {
      const all = [labels, extra && `${extra[0]}="${numberText(extra[1])}"`].filter(Boolean).join();
      yield `${name}${suffix}${all && `{${all}}`} ${numberText(value)}\n`;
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
