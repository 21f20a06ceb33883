// A peripheral under the agent's own worker, with no gateway.
import { accessFor, type PeripheralRules } from '../../devices/agent/peripherals/access.ts';
import type { Connector } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { openPeripheral } from '../../devices/agent/peripherals/drivers.ts';
import { PeripheralWorker } from '../../devices/agent/peripherals/peripheral-worker.ts';
import { ReportQueue } from '../../devices/agent/peripherals/report-queue.ts';
import { wire } from '../../src/protocol/envelope.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { NOTHING } from './driver-bench.ts';

export interface Report {
  name: string;
  state: string;
  message: string;
  values: Record<string, string>;
}

/** `link.room` is how many more reports it takes. */
export function workerBench({ defer }: Context, rules: Partial<PeripheralRules> = {}) {
  const reports: Report[] = [];
  const link = { room: Infinity };
  const reportQueue = new ReportQueue(20);
  const counts = { opens: 0 };

  function start(connector: Connector, more: wire.PeripheralEnsureCmd.$Properties) {
    const paths = connector.target.startsWith('/') ? [connector.target] : [];
    const access = accessFor({ ...NOTHING, paths, hosts: ['127.0.0.1'], ...rules }, () => false);
    const spec = wire.PeripheralEnsureCmd.decode(
      wire.PeripheralEnsureCmd.encode({ name: 'it', sampleMs: 20, connector, ...more }).finish(),
    );
    const worker = new PeripheralWorker(spec, {
      open({ timeoutMs }) {
        counts.opens++;
        return openPeripheral(connector, { access, timeoutMs: timeoutMs || 5000 }, undefined);
      },
      report({ name, state, message, properties }) {
        if (link.room === 0) return false;
        link.room--;
        reports.push({
          name: name!,
          state: wire.PeripheralStatusMsg.State[state!]!,
          message: message!,
          values: properties!,
        });
        return true;
      },
      reportQueue,
      publish: async () => {},
    });
    defer(() => worker.close());
    return worker;
  }

  return {
    start,
    reports,
    link,
    counts,
    /** Every value that has been reported of a property, in order. */
    valuesOf: (property: string) => reports.flatMap(({ values }) => values[property] ?? []),
    untilState: (state: string) =>
      until(`the state ${state}`, () => reports.at(-1)?.state === state && reports.at(-1)),
  };
}
