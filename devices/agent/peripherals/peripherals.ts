import { isDeepStrictEqual } from 'node:util';
import { CmdKind, decodeBody, encodeBody, ErrorKind, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { readingsText } from '../../../src/protocol/readings.ts';
import { MAX_DISCOVERED, type AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import {
  CommandError,
  type CallContext,
  type Device,
  type DeviceLog,
  type Message,
} from '../../client/device.ts';
import { requireAllowed } from '../access/permissions.ts';
import { CannotStart } from '../pods/runtime.ts';
import { accessFor, type PeripheralRules } from './access.ts';
import { discover } from './discovery.ts';
import { BadRequest, type Params } from './driver-kit/driver.ts';
import { openPeripheral } from './drivers.ts';
import { runOperation } from './operation.ts';
import { loadPeripherals, savePeripherals } from './peripheral-store.ts';
import { PeripheralWorker, type WorkerContext } from './peripheral-worker.ts';
import { ReportQueue } from './report-queue.ts';
import { openReporter } from './reporter.ts';

const MAX_PERIPHERALS = 256;
const DISCOVERY_MS = 2000;

export interface PeripheralsOptions {
  rules: PeripheralRules;
  allow: readonly AllowedFeature[];
  stateDirectory: string;
  log: DeviceLog;
  /** Returns false if the link cannot take it now. */
  report: (message: Message) => boolean;
}

/** The peripherals that this device holds, and the gateway's commands about them. */
export class Peripherals {
  readonly calls: Device['calls'] = {
    [CmdKind.PERIPHERAL_LIST]: (body) => this.#list(decodeBody(wire.PeripheralListCmd, body).peripheralNames),
    [CmdKind.PERIPHERAL_ENSURE]: (body) => this.#ensure(decodeBody(wire.PeripheralEnsureCmd, body)),
    [CmdKind.PERIPHERAL_DELETE]: (body) =>
      this.#delete(decodeBody(wire.PeripheralDeleteCmd, body).peripheralNames),
    [CmdKind.PERIPHERAL_OPERATE]: (body, context) =>
      this.#operate(decodeBody(wire.PeripheralOperateCmd, body), context),
  };
  readonly notices: Device['notices'] = {
    [CmdKind.PERIPHERAL_COLLECT_METRICS]: (body) => {
      for (const worker of this.#named(decodeBody(wire.PeripheralMetricsCollectCmd, body).peripheralNames))
        worker.sampleNow();
    },
  };
  readonly #options: PeripheralsOptions;
  readonly #workers = new Map<string, PeripheralWorker>();
  readonly #context: WorkerContext;
  #discovered: ReturnType<typeof discover> = [];
  #scanner: NodeJS.Timeout | undefined;

  constructor(options: PeripheralsOptions) {
    const { rules, report } = options;
    const access = accessFor(rules, (path) =>
      discover(rules.discover).some(({ connector }) => connector.target === path),
    );
    this.#options = options;
    this.#context = {
      open: ({ kind, connector: given, timeoutMs }) => {
        const connector = {
          method: given?.method ?? '',
          target: given?.target ?? '',
          params: given?.params ?? {},
        };
        const context = { access, timeoutMs: timeoutMs || 5000 };
        return kind === wire.PeripheralType.METRICS_REPORTER
          ? openReporter(connector, context)
          : openPeripheral(connector, context, rules.drivers);
      },
      report: (status) =>
        report({ kind: MsgKind.PERIPHERAL_STATUS, payload: encodeBody(wire.PeripheralStatusMsg, status) }),
      reportQueue: new ReportQueue(),
      publish: (name, params, text) => this.#publish(name, params, text),
    };
  }

  /** Resumes those on disk, which need no link. */
  load(): void {
    const { allow, rules, stateDirectory } = this.#options;
    if (!allow.includes('peripherals')) return;
    for (const spec of loadPeripherals(stateDirectory))
      this.#workers.set(spec.name, new PeripheralWorker(spec, this.#context));
    if (rules.discover.length === 0) return;
    this.#scan();
    this.#scanner = setInterval(() => this.#scan(), DISCOVERY_MS).unref();
  }

  deleteAll(): void {
    if (this.#workers.size > 0) this.#delete([...this.#workers.keys()]);
  }

  close(): void {
    clearInterval(this.#scanner);
    for (const worker of this.#workers.values()) worker.close();
  }

  /** In the Prometheus text format. */
  readings(): string {
    return readingsText([...this.#workers.values()].flatMap(({ readings }) => readings));
  }

  /** The device files of the peripherals that a container has been given. Throws CannotStart unless all are connected. */
  deviceFilesOf(names: string[]): string[] {
    return names.flatMap((name) => {
      const worker = this.#workers.get(name);
      if (worker?.isConnected) return worker.deviceFile ?? [];
      throw new CannotStart(`the peripheral ${name} is not connected`, {
        reason: 'WaitingForPeripheral',
        retryMs: 500,
      });
    });
  }

  #named(names: string[]): PeripheralWorker[] {
    return [...this.#workers].flatMap(([name, worker]) =>
      names.length === 0 || names.includes(name) ? worker : [],
    );
  }

  #asList(workers: PeripheralWorker[]): Message {
    const body = { peripherals: workers.map((worker) => worker.wholeStatus()), discovered: this.#discovered };
    return { kind: MsgKind.PERIPHERAL_STATUS_LIST, payload: encodeBody(wire.PeripheralStatusListMsg, body) };
  }

  #list(names: string[]): Message {
    requireAllowed(this.#options.allow, 'peripherals', 'peripherals');
    return this.#asList(this.#named(names));
  }

  #ensure(spec: wire.PeripheralEnsureCmd): Message {
    requireAllowed(this.#options.allow, 'peripherals', 'peripherals');
    const known = this.#workers.get(spec.name);
    if (!known && this.#workers.size >= MAX_PERIPHERALS)
      throw new CommandError(`the device has its limit of ${MAX_PERIPHERALS} peripherals`);
    const worker = known ?? new PeripheralWorker(spec, this.#context);
    known?.update(spec);
    this.#workers.set(spec.name, worker);
    this.#save();
    return {
      kind: MsgKind.PERIPHERAL_STATUS,
      payload: encodeBody(wire.PeripheralStatusMsg, worker.wholeStatus()),
    };
  }

  #delete(names: string[]): Message {
    for (const name of names) {
      this.#workers.get(name)?.close();
      this.#workers.delete(name);
    }
    this.#save();
    return this.#asList([]);
  }

  async #operate(
    { peripheralName, operationId, data }: wire.PeripheralOperateCmd,
    { requireUnexpired }: CallContext,
  ): Promise<Message> {
    const worker = this.#workers.get(peripheralName);
    const operation = worker?.spec.operations.find((each) => each.operationId === operationId);
    if (!worker || !operation)
      throw new CommandError('the device does not have this operation yet', { kind: ErrorKind.NOT_FOUND });
    const results = await runOperation(worker, {
      params: operation.params,
      data: Buffer.from(data).toString(),
      requireUnexpired,
    });
    const payload = encodeBody(wire.PeripheralOperationResultMsg, {
      data: results.map((text) => Buffer.from(text)),
    });
    return { kind: MsgKind.PERIPHERAL_OPERATION_RESULT, payload };
  }

  /** A broker that is away is the reporter's trouble, not the sensor's, and those readings are dropped. */
  async #publish(name: string, params: Params, text: string): Promise<void> {
    const reporter = this.#workers.get(name);
    if (reporter?.spec.kind !== wire.PeripheralType.METRICS_REPORTER)
      throw new BadRequest(`this device has no metrics reporter "${name}"`);
    if (!reporter.isConnected) return;
    await reporter
      .use((connection) => connection.write(params, text))
      .catch((error: unknown) => error instanceof BadRequest && Promise.reject(error));
  }

  #scan(): void {
    // The one too many makes the gateway name the limit.
    const found = discover(this.#options.rules.discover).slice(0, MAX_DISCOVERED + 1);
    if (isDeepStrictEqual(found, this.#discovered)) return;
    this.#discovered = found;
    this.#options.report(this.#asList([]));
  }

  #save(): void {
    try {
      savePeripherals(
        this.#options.stateDirectory,
        [...this.#workers.values()].map(({ spec }) => spec),
      );
    } catch (error) {
      this.#options.log.warn('the peripherals were not stored, and will need the link after a restart', {
        error: (error as Error).message,
      });
    }
  }
}
