import { createHash } from 'node:crypto';
import type { Observable } from 'rxjs';
import { CmdKind, decodeBody, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { NOT_RUN } from '../../../protocol/operations.ts';
import { DeviceError, NotRunError, UnknownOutcomeError } from '../../../session/errors.ts';
import type {
  Operation,
  PeripheralNews,
  PeripheralReport,
  PeripheralsFacet,
  PeripheralSpec,
} from '../../../session/peripherals.ts';
import type { Channel } from '../channel/channel.ts';
import type { PeripheralLists } from './peripheral-lists.ts';
import { decodePeripheralStatus } from './peripheral-reports.ts';

const { ReportMethod, ValueType } = wire.PeripheralMetric;
const VALUE_TYPES = { gauge: ValueType.GAUGE, counter: ValueType.COUNTER, untyped: ValueType.UNTYPED };

/** One is asked for with each report of a peripheral that has Secrets. */
const revisions = new WeakMap<PeripheralSpec, number>();

function ensureBody(spec: PeripheralSpec, revision?: number): Uint8Array {
  const { type, operations, metrics, ...rest } = spec;
  return encodeBody(wire.PeripheralEnsureCmd, {
    ...rest,
    kind: type === 'Normal' ? wire.PeripheralType.NORMAL : wire.PeripheralType.METRICS_REPORTER,
    operations: operations.map(({ name, params }) => ({ operationId: name, params })),
    metrics: metrics.map(({ name, params, type: valueType, reporter }) => ({
      name,
      reportMethod: reporter ? ReportMethod.WITH_REPORTER : ReportMethod.WITH_NODE_METRICS,
      valueType: VALUE_TYPES[valueType],
      peripheralParams: params,
      reporterName: reporter?.name,
      reporterParams: reporter?.params,
    })),
    revision,
  });
}

function revisionOf(spec: PeripheralSpec): number {
  const revision =
    revisions.get(spec) ?? (createHash('sha256').update(ensureBody(spec)).digest().readUInt32BE() || 1);
  revisions.set(spec, revision);
  return revision;
}

async function operate(
  channel: Channel,
  { peripheral, operation, data, signal, redact }: Operation,
): Promise<Uint8Array[]> {
  const body = { peripheralName: peripheral, operationId: operation, data };
  try {
    return await channel.call(
      { kind: CmdKind.PERIPHERAL_OPERATE, payload: encodeBody(wire.PeripheralOperateCmd, body), signal },
      MsgKind.PERIPHERAL_OPERATION_RESULT,
      (reply) => decodeBody(wire.PeripheralOperationResultMsg, reply).data,
    );
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
    const { kind, code } = error;
    const isNotRun = error.message.startsWith(NOT_RUN);
    const message = redact(error.message.slice(isNotRun ? NOT_RUN.length : 0));
    if (kind === 'Timeout') throw new UnknownOutcomeError(message);
    if (isNotRun || kind === 'NotFound' || kind === 'NotSupported') throw new NotRunError(message);
    throw new DeviceError(kind, message, code);
  }
}

export function peripheralsFacet(
  channel: Channel,
  news$: Observable<PeripheralNews>,
  lists: () => PeripheralLists,
): PeripheralsFacet {
  return {
    news$,
    discovers: channel.can('discovery'),
    revisionOf,
    list: (onList) => lists().ask(onList),
    ensure: (spec, onReport) =>
      channel.call(
        { kind: CmdKind.PERIPHERAL_ENSURE, payload: ensureBody(spec, revisionOf(spec)) },
        MsgKind.PERIPHERAL_STATUS,
        (body) => onReport(decodePeripheralStatus(body).reports[0] as PeripheralReport),
      ),
    delete: (name) => lists().delete(name),
    operate: (operation) => operate(channel, operation),
    sample: () => channel.send(0, { kind: CmdKind.PERIPHERAL_COLLECT_METRICS }),
  };
}
