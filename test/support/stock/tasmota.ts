// Simulated Tasmota plugs on a site in memory, in virtual time.
import { TasmotaFirmware } from '../../../devices/simulator/tasmota/firmware.ts';
import type { Dialling, Socket } from '../../../devices/simulator/tasmota/network.ts';
import type { FirmwareOptions } from '../../../devices/simulator/tasmota/options.ts';
import { interpreterOf } from '../../../src/stock/commands.ts';
import { tasmota } from '../../../src/stock/tasmota/dialect.ts';
import type { Context } from '../suite.ts';
import { virtualTime } from '../virtual-time.ts';
import { NEVER, Site } from './site.ts';

const LATENCY_MS = 10;

/** A plug, and its link to the site's broker. */
export class LinkedPlug {
  readonly firmware: TasmotaFirmware;
  /** The commands that have reached it. */
  readonly commands: string[] = [];
  /** Its messages that never reach the host. */
  loses = (_topic: string) => false;
  /** It hears no command. */
  isDeaf = false;
  /** Called before each of its connections. */
  onConnect = () => {};
  readonly #site: Site;
  #stalled: (() => void)[] | undefined;

  constructor(site: Site, options: Partial<FirmwareOptions>) {
    this.#site = site;
    const onCommand = (name: string, payload: string) => this.commands.push(`${name} ${payload}`.trim());
    this.firmware = new TasmotaFirmware((dialling) => this.#dial(dialling), { ...options, onCommand });
    this.firmware.powerOn();
  }

  /** What it sends is held up, until the result is called. */
  stall() {
    const stalled: (() => void)[] = (this.#stalled = []);
    return () => {
      this.#stalled = undefined;
      for (const arrive of stalled) arrive();
    };
  }

  #dial(dialling: Dialling): Socket {
    const site = this.#site;
    let isOpen = true;
    const send = (arrive: () => void) =>
      void setTimeout(() => (this.#stalled ? this.#stalled.push(arrive) : arrive()), LATENCY_MS);
    const deliver = (topic: string, payload: Buffer) =>
      void setTimeout(() => isOpen && !this.isDeaf && dialling.received(topic, String(payload)), LATENCY_MS);
    send(() => {
      this.onConnect();
      site.join(dialling.will);
      if (isOpen) dialling.opened();
    });
    return {
      publish: (topic, payload) => send(() => this.loses(topic) || site.publish(topic, payload)),
      subscribe: (filter) => send(() => site.subscribe(filter, deliver)),
      drop() {
        isOpen = false;
        send(() => site.publish(dialling.will.topic, dialling.will.payload));
      },
    };
  }
}

export function tasmotaSite(context: Context, { isShared = false } = {}) {
  const time = virtualTime(context);
  const site = new Site([tasmota], { isShared });
  const on = (name?: string) => {
    const target = site.target(name);
    return [interpreterOf(target), target.thing.id] as const;
  };
  return {
    site,
    time,
    /** Resolves once it has been connected for so long. */
    plug: async (options: Partial<FirmwareOptions> = {}, ms = 20_000) => {
      const plug = new LinkedPlug(site, options);
      await time.pass(ms);
      return plug;
    },
    /** The dialect's interpreter, and the thing's id. */
    on,
    passThrough: (line: string, signal = NEVER) => {
      const [interpreter, id] = on();
      return time.until(interpreter.passThrough!(id, line.split(' '), signal));
    },
  };
}

/** A deadline in virtual time. */
export function within(ms: number) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new Error('the deadline has passed')), ms);
  return controller.signal;
}
