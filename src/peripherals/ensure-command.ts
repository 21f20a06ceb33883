import { createHash } from 'node:crypto';
import { encodeBody, wire } from '../protocol/envelope.ts';
import { parseDuration } from '../resources/duration.ts';
import type { Peripheral } from '../resources/peripheral.ts';

const { ReportMethod, ValueType } = wire.PeripheralMetric;
const VALUE_TYPES = { gauge: ValueType.GAUGE, counter: ValueType.COUNTER, untyped: ValueType.UNTYPED };
const DAY_MS = 86_400_000;

const within = (text: string, least: number, most: number): number =>
  Math.round(Math.min(Math.max(parseDuration(text), least), most));

export function reportIntervalMs({ spec }: Peripheral): number {
  return within(spec.reportInterval, 100, DAY_MS);
}

/** The same for the same spec, on any replica. */
export function ensureCommand(peripheral: Peripheral): { revision: number; payload: Uint8Array } {
  const { type, connector, operations, properties, metrics, sampleInterval, timeout } = peripheral.spec;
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
    sampleMs: within(sampleInterval, 10, DAY_MS),
    reportMs: reportIntervalMs(peripheral),
    // The gateway itself waits 30 s for an answer.
    timeoutMs: within(timeout, 10, 20_000),
  };
  const revision =
    createHash('sha256').update(encodeBody(wire.PeripheralEnsureCmd, command)).digest().readUInt32BE() || 1;
  return { revision, payload: encodeBody(wire.PeripheralEnsureCmd, { ...command, revision }) };
}
