import { isDeepStrictEqual } from 'node:util';
import {
  CmdKind,
  decodeBody,
  encodeBody,
  ErrorKind,
  MsgKind,
  wire,
} from '../../../../src/protocol/envelope.ts';
import { readingsText } from '../../../../src/protocol/readings.ts';
import { MAX_DISCOVERED, MAX_PERIPHERALS, type AllowedFeature } from '../../../../src/protocol/vocabulary.ts';
import {
  CommandError,
  type CallContext,
  type Device,
  type DeviceLog,
  type Message,
} from '../../../client/device.ts';
import { requireAllowed } from '../../access/permissions.ts';
import { CannotStart } from '../../pods/runtime.ts';
import { accessFor, type PeripheralRules } from '../access.ts';
import { discover } from '../discovery.ts';
import { BadRequest, type Access, type Params } from '../driver-kit/driver.ts';
import { openPeripheral } from '../drivers.ts';
import { runOperation } from '../operation.ts';
import { listMessage } from './peripheral-list.ts';
import { loadPeripherals, savePeripherals } from './peripheral-store.ts';
import { PeripheralWorker, type WorkerContext } from '../peripheral-worker.ts';
import { ReportQueue } from '../report-queue.ts';
import { openReporter } from '../reporter.ts';
import type { Site } from '../site-broker/site.ts';
import type { SiteWorker } from '../site-broker/site-worker.ts';
import { siteRoleOf } from '../site-methods.ts';

const DISCOVERY_MS = 2000;
/** Hundreds of things come one after another, and each would otherwise have the whole file written. */
const LAZY_SAVE_MS = 30_000;
/** Past this much, a list leaves things' values to reports of their own. A gateway takes 4 MiB. */
const LIST_BYTES = 1024 * 1024;

type Spec = wire.PeripheralEnsureCmd;
type Worker = PeripheralWorker | SiteWorker;

export interface PeripheralsOptions {
  rules: PeripheralRules;
  allow: readonly AllowedFeature[];
  stateDirectory: string;
  log: DeviceLog;
  /** Returns false if the link cannot take it now. */
  report: (message: Message) => boolean;
}

/** Whether nothing would be set, or left unset, if a power cut lost it. The gateway sends it again. */
function mayBeSavedLate(spec: Spec | undefined): boolean {
  return !spec || (siteRoleOf(spec) === 'thing' && spec.properties.every(({ desired }) => desired == null));
}

/** The peripherals that this device holds, and the gateway's commands about them. */
export class Peripherals {
  readonly calls: Device['calls'] = {
    [CmdKind.PERIPHERAL_LIST]: (body) => this.#list(decodeBody(wire.PeripheralListCmd, body)),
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
  readonly #workers = new Map<string, Worker>();
  readonly #access: Access;
  readonly #context: WorkerContext;
  #discovered: ReturnType<typeof discover> = [];
  #scanner: NodeJS.Timeout | undefined;
  #site: Site | undefined;
  #lazySave: NodeJS.Timeout | undefined;

  constructor(options: PeripheralsOptions) {
    const { rules, report } = options;
    const access = accessFor(rules, (path) =>
      discover(rules.discover).some(({ connector }) => connector.target === path),
    );
    this.#options = options;
    this.#access = access;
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
  async load(): Promise<void> {
    const { allow, rules, stateDirectory } = this.#options;
    if (!allow.includes('peripherals')) return;
    const specs = loadPeripherals(stateDirectory);
    if (specs.some(siteRoleOf)) await this.#loadSite();
    for (const spec of specs) this.#workers.set(spec.name, this.#workerFor(spec));
    if (rules.discover.length === 0) return;
    this.#scan();
    this.#scanner = setInterval(() => this.#scan(), DISCOVERY_MS).unref();
  }

  deleteAll(): void {
    if (this.#workers.size > 0) this.#delete([...this.#workers.keys()]);
  }

  close(): void {
    clearInterval(this.#scanner);
    if (this.#lazySave) this.#save();
    for (const worker of this.#workers.values()) worker.close();
    this.#site?.close();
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

  #named(names: string[]): Worker[] {
    return [...this.#workers].flatMap(([name, worker]) =>
      names.length === 0 || names.includes(name) ? worker : [],
    );
  }

  async #loadSite(): Promise<void> {
    const { Site } = await import('../site-broker/site.ts');
    const { rules, stateDirectory, log } = this.#options;
    this.#site ??= new Site({
      ...this.#context,
      access: this.#access,
      drivers: rules.drivers,
      stateDirectory,
      log,
      specs: () => this.#specs(),
      announce: () => this.#announce(),
    });
  }

  #workerFor(spec: Spec): Worker {
    return this.#site && siteRoleOf(spec)
      ? this.#site.workerFor(spec)
      : new PeripheralWorker(spec, this.#context);
  }

  #specs(): Spec[] {
    return [...this.#workers.values()].map(({ spec }) => spec);
  }

  /** What every list has. */
  #found(thingsSince?: Uint8Array | null): wire.PeripheralStatusListMsg.$Properties {
    return { discovered: this.#discovered, ...this.#site?.things(thingsSince) };
  }

  #announce(): void {
    this.#options.report(listMessage(this.#found()));
  }

  #list({ peripheralNames, thingsSince, takesDeflated }: wire.PeripheralListCmd): Message {
    requireAllowed(this.#options.allow, 'peripherals', 'peripherals');
    let bytes = 0;
    const peripherals = (thingsSince ? [] : this.#named(peripheralNames)).map((worker) => {
      const status = worker.wholeStatus(bytes > LIST_BYTES);
      bytes += encodeBody(wire.PeripheralStatusMsg, status).length;
      return status;
    });
    return listMessage({ peripherals, ...this.#found(thingsSince) }, takesDeflated);
  }

  async #ensure(spec: Spec): Promise<Message> {
    requireAllowed(this.#options.allow, 'peripherals', 'peripherals');
    if (siteRoleOf(spec) && !this.#site) await this.#loadSite();
    const earlier = this.#workers.get(spec.name)?.spec;
    if (!earlier && this.#workers.size >= MAX_PERIPHERALS)
      throw new CommandError(`the device has its limit of ${MAX_PERIPHERALS} peripherals`);
    if (earlier && siteRoleOf(earlier) !== siteRoleOf(spec)) this.#drop(spec.name);
    const known = this.#workers.get(spec.name);
    const worker = known ?? this.#workerFor(spec);
    known?.update(spec);
    this.#workers.set(spec.name, worker);
    this.#saveAfter([earlier, spec]);
    return {
      kind: MsgKind.PERIPHERAL_STATUS,
      payload: encodeBody(wire.PeripheralStatusMsg, worker.wholeStatus()),
    };
  }

  #delete(names: string[]): Message {
    const specs = names.map((name) => this.#workers.get(name)?.spec);
    for (const name of names) this.#drop(name);
    this.#saveAfter(specs);
    return listMessage(this.#found());
  }

  #drop(name: string): void {
    this.#workers.get(name)?.close(true);
    this.#workers.delete(name);
    this.#site?.deleted(name);
  }

  async #operate(
    { peripheralName, operationId, data }: wire.PeripheralOperateCmd,
    { requireUnexpired }: CallContext,
  ): Promise<Message> {
    const worker = this.#workers.get(peripheralName);
    const operation = worker?.spec.operations.find((each) => each.operationId === operationId);
    if (!worker || !operation)
      throw new CommandError('the device does not have this operation yet', { kind: ErrorKind.NOT_FOUND });
    const request = { params: operation.params, data: Buffer.from(data).toString(), requireUnexpired };
    const results = await (worker instanceof PeripheralWorker
      ? runOperation(worker, request)
      : worker.operate(operationId, request));
    const payload = encodeBody(wire.PeripheralOperationResultMsg, {
      data: results.map((text) => Buffer.from(text)),
    });
    return { kind: MsgKind.PERIPHERAL_OPERATION_RESULT, payload };
  }

  /** A broker that is away is the reporter's trouble, not the sensor's, and those readings are dropped. */
  async #publish(name: string, params: Params, text: string): Promise<void> {
    const reporter = this.#workers.get(name);
    if (
      !(reporter instanceof PeripheralWorker) ||
      reporter.spec.kind !== wire.PeripheralType.METRICS_REPORTER
    )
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
    this.#announce();
  }

  #saveAfter(changed: (Spec | undefined)[]): void {
    if (!changed.every(mayBeSavedLate)) return this.#save();
    this.#lazySave ??= setTimeout(() => this.#save(), LAZY_SAVE_MS).unref();
  }

  #save(): void {
    clearTimeout(this.#lazySave);
    this.#lazySave = undefined;
    try {
      savePeripherals(this.#options.stateDirectory, this.#specs());
    } catch (error) {
      this.#options.log.warn('the peripherals were not stored, and will need the link after a restart', {
        error: (error as Error).message,
      });
    }
  }
}
