import { createHash } from 'node:crypto';
import { encodeBody, wire } from '../../protocol/envelope.ts';
import { parseDuration } from '../../resources/duration.ts';
import { INTERVALS, type Peripheral } from '../../resources/peripheral.ts';

const { ReportMethod, ValueType } = wire.PeripheralMetric;
const VALUE_TYPES = { gauge: ValueType.GAUGE, counter: ValueType.COUNTER, untyped: ValueType.UNTYPED };

type Interval = keyof typeof INTERVALS;

/** The API server refuses an interval that is out of range, but keeps one that it has stored. */
function inRange(spec: Peripheral['spec'], field: Interval): string {
  const { min, max } = INTERVALS[field];
  const ms = parseDuration(spec[field]);
  if (ms < parseDuration(min)) return min;
  return ms > parseDuration(max) ? max : spec[field];
}

const msOf = (spec: Peripheral['spec'], field: Interval): number =>
  Math.round(parseDuration(inRange(spec, field)));

/** Names an interval that is not used as it stands, if there is one. */
export function intervalNotice(spec: Peripheral['spec']): string | undefined {
  const field = (Object.keys(INTERVALS) as Interval[]).find((each) => inRange(spec, each) !== spec[each]);
  return field && `${field} is past its limit of ${inRange(spec, field)}, which is used in its place`;
}

export function reportIntervalMs({ spec }: Peripheral): number {
  return msOf(spec, 'reportInterval');
}

/** The same for the same spec, on any replica. */
export function ensureCommand(peripheral: Peripheral): { revision: number; payload: Uint8Array } {
  const { type, connector, operations, properties, metrics } = peripheral.spec;
  const command: wire.PeripheralEnsureCmd.$Properties = {
    kind: type === 'Normal' ? wire.PeripheralType.NORMAL : wire.PeripheralType.METRICS_REPORTER,
    name: peripheral.metadata.name,
    connector,
    operations: operations.map(({ name, params }) => ({ operationId: name, params })),
    metrics: metrics.map(({ name, params, type: valueType, reporter }) => ({
      name,
      reportMethod: reporter ? ReportMethod.WITH_REPORTER : ReportMethod.WITH_NODE_METRICS,
      valueType: VALUE_TYPES[valueType],
      peripheralParams: params,
      reporterName: reporter?.name,
      reporterParams: reporter?.params,
    })),
    properties,
    sampleMs: msOf(peripheral.spec, 'sampleInterval'),
    reportMs: reportIntervalMs(peripheral),
    timeoutMs: msOf(peripheral.spec, 'timeout'),
  };
  const revision =
    createHash('sha256').update(encodeBody(wire.PeripheralEnsureCmd, command)).digest().readUInt32BE() || 1;
  return { revision, payload: encodeBody(wire.PeripheralEnsureCmd, { ...command, revision }) };
}
