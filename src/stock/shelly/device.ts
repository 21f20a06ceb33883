import { isObject } from '../json-object.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { Components } from './components/components.ts';
import { numberAt, textAt, valueAt, type Json } from './components/json.ts';
import type { DeviceRecord, Facts } from './components/record.ts';
import type { Rpc } from './rpc.ts';

/** A week. The longest that Shelly has is a day. */
const MAX_WAKE_SECONDS = 604_800;
/** What is known of a device is shown after so long, though it has not answered all requests. */
const UNSYNCED_MS = 2000;

/** What is known since a device connected or woke. */
export interface Connection {
  readonly ending: AbortController;
  /** A frame has carried its id, so it is not another device that has taken over the prefix. */
  isIdentified?: boolean;
  /** It has said `true` on `online`. */
  hasBirth?: boolean;
  /** It has sent a notification, so it will tell of changes. */
  doesNotify?: boolean;
  /** Of its last whole status. */
  sys?: { boot?: string; wakeSeconds?: number; offered?: string };
  /** From its answer to `Shelly.GetDeviceInfo`. */
  info?: Facts;
  unsyncedTimer?: NodeJS.Timeout;
  /** Its description and all its values have been read. */
  isSynced?: boolean;
  /** Says that a second device publishes under its prefix, and would obey its commands. */
  conflict?: string;
  /** Called after each status and event. */
  onNews?: () => void;
}

export interface DeviceSurroundings {
  readonly context: InterpreterContext;
  readonly rpc: Rpc;
  /** Returns whether a frame from `id` belongs to this device. */
  identify(device: Device, id: string): boolean;
}

/** What is under one topic prefix. It becomes a thing once it is known to be a Shelly. */
export class Device {
  readonly context: InterpreterContext;
  readonly rpc: Rpc;
  readonly components: Components;
  prefix: string;
  /** The `src` of its frames, which its owner cannot change. */
  id: string | undefined;
  /** Undefined until it is described. */
  facts: Facts | undefined;
  /** The latest that it has told of. */
  cfgRev: number | undefined;
  /** Undefined while it is offline or asleep. */
  connection: Connection | undefined;
  /** How many times its link has gone, with the replies that were due. */
  losses = 0;
  /** When its last whole status came, by `performance.now()`. */
  statusAt = -Infinity;
  /** What it has said of an update. */
  ota: { percent?: number; error?: string } = {};
  readonly #around: DeviceSurroundings;

  constructor(around: DeviceSurroundings, prefix: string, stored?: { id: string; record: DeviceRecord }) {
    const { context } = around;
    this.#around = around;
    this.context = context;
    this.rpc = around.rpc;
    this.prefix = prefix;
    this.id = stored?.id;
    this.components = new Components(
      {
        report: (property, value) => this.id && context.report(this.id, property, value),
        setProblem: (subject, problem) => this.facts && context.setProblem(this.id, subject, problem),
      },
      stored?.record.components,
    );
    if (stored) this.#describe(stored.id, stored.record);
  }

  get isSleeper(): boolean {
    return !!(this.connection?.sys ?? this.facts)?.wakeSeconds;
  }

  /** Returns whether the frame is this device's. */
  identify(src: string | undefined): boolean {
    if (!src || (src !== this.id && !this.#around.identify(this, src))) return false;
    if (this.connection) this.connection.isIdentified = true;
    return true;
  }

  setAbsence(why: string | undefined): void {
    if (this.id) this.context.setAvailable(this.id, why === undefined, why);
  }

  /** Nothing more is sent to it until it connects again. */
  disconnect(): void {
    const { connection } = this;
    this.connection = undefined;
    connection?.ending.abort(new Error('the device has disconnected'));
  }

  /** Takes the statuses of its components, by their keys. */
  takeStatus(statuses: unknown, isWhole: boolean): void {
    if (!isObject(statuses)) return;
    const { sys } = statuses;
    this.components.mergeAll(statuses, isWhole);
    if (sys) this.cfgRev = numberAt(sys, 'cfg_rev') ?? this.cfgRev;
    this.connection?.onNews?.();
    this.publishSoon();
    if (!isWhole || !this.connection) return;
    this.statusAt = performance.now();
    const period = Math.ceil(numberAt(sys, 'wakeup_period') ?? 0);
    this.connection.sys = {
      boot: textAt(sys, 'wakeup_reason', 'boot'),
      wakeSeconds: period > 0 && period <= MAX_WAKE_SECONDS ? period : undefined,
      offered: textAt(sys, 'available_updates', 'stable', 'version'),
    };
  }

  takeEvents(params: unknown): void {
    const events = valueAt(params, 'events');
    for (const event of Array.isArray(events) ? events.filter(isObject) : []) this.#takeEvent(event);
    this.connection?.onNews?.();
  }

  /** Describes its thing, and stores the description. Throws a LimitError. */
  publish(facts: Facts): void {
    const { id, prefix } = this;
    if (id === undefined) return;
    const { name, model, firmware, cfgRev, wakeSeconds, offered } = facts;
    const components = this.components.stored;
    const record = { version: 1, prefix, name, model, firmware, cfgRev, wakeSeconds, offered, components };
    const text = JSON.stringify(record);
    this.components.hasGrown = false;
    if (this.facts && text === this.context.memo.get(id)) return;
    this.#describe(id, facts);
    this.context.memo.set(id, text);
  }

  /** For a device that ignores a request, or all of them, as it does with RPC over MQTT turned off. */
  publishSoon(): void {
    const { connection } = this;
    const hasNews = (): boolean =>
      !connection?.isSynced && (this.components.hasGrown || (!!connection?.info && !this.facts?.firmware));
    if (!connection || connection.unsyncedTimer || !hasNews()) return;
    connection.unsyncedTimer = setTimeout(() => {
      connection.unsyncedTimer = undefined;
      if (this.context.closed.aborted || !hasNews()) return;
      try {
        // Without a revision, so that its config is still read.
        if (this.connection === connection)
          this.publish({ ...this.facts, ...connection.info, cfgRev: undefined });
      } catch (error) {
        this.context.setProblem(this.id, `the Shelly at ${this.prefix}`, (error as Error).message);
      }
    }, UNSYNCED_MS).unref();
  }

  #describe(id: string, facts: Facts): void {
    const { name, model, firmware, cfgRev, wakeSeconds, offered } = facts;
    this.context.describe(id, {
      name,
      manufacturer: 'Shelly',
      model,
      version: firmware,
      wakeIntervalSeconds: wakeSeconds,
      ...this.components.describe(),
    });
    this.facts = { name, model, firmware, cfgRev, wakeSeconds, offered };
    this.components.repeat();
  }

  #takeEvent(event: Json): void {
    this.cfgRev = numberAt(event, 'cfg_rev') ?? this.cfgRev;
    // A script can emit any event, under its own key.
    if (event.component !== 'sys') return;
    if (event.event === 'ota_progress') this.ota.percent = numberAt(event, 'progress_percent');
    if (event.event === 'ota_error') this.ota.error = textAt(event, 'msg') ?? 'no reason is given';
    if (event.event === 'sleep') this.disconnect();
  }
}
