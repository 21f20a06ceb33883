// A Shelly of Gen2 or later, written from its API documentation. It knows no socket: see shelly-site.ts and shelly-client.ts.
import { isDeepStrictEqual } from 'node:util';
import { callMethod, MethodError } from './shelly-methods.ts';
import type { Json, ShellyModel } from './shelly-models.ts';

/** One MQTT connection. */
export interface Wire {
  /** Without it, the broker accepts the connection at once. */
  accepted?: Promise<unknown>;
  subscribe(filter: string): void;
  publish(topic: string, payload: string, retain?: boolean): void;
  /** Without DISCONNECT, so the broker sends the will. */
  drop(): void;
}

export type Dial = (
  will: { topic: string; payload: string },
  deliver: (topic: string, payload: Buffer) => void,
) => Wire;

export class Shelly {
  readonly model: ShellyModel;
  prefix: string;
  name: string | null = 'Freezer';
  version = '1.4.4';
  cfgRev = 12;
  /** As `Shelly.CheckForUpdate` gives them. */
  offers: Json = {};
  /** The version of the firmware at each URL. */
  readonly images = new Map<string, string>();
  otaFault: 'error' | 'rollback' | undefined;
  ignoresReboot = false;
  /** The settings of its MQTT component. */
  readonly mqtt = { rpc_ntf: true, status_ntf: false, enable_rpc: true, enable_control: true };
  readonly timing = { rebootDelayMs: 1000, bootMs: 3000, stepMs: 2000, awakeMs: 2000 };
  /** Whether it has reached a time server. */
  hasClock = true;
  /** Decides the fate of a request: it may be lost on its way, or its reply may be, or it may fail. */
  meddle: (method: string) => 'lose' | 'lose-reply' | MethodError | undefined = () => undefined;
  /** All that it was asked. */
  readonly requests: Json[] = [];
  boots = 0;
  bootedAt = performance.now() - 86_400_000;
  isUpdating = false;
  #boot = 'poweron';
  #isRebooting = false;
  #wire: Wire | undefined;
  readonly #dial: Dial;
  readonly #timers = new Set<NodeJS.Timeout>();
  readonly #epochMs = Date.now() - performance.now();

  constructor(model: ShellyModel, dial: Dial, prefix = model.id) {
    this.model = model;
    this.prefix = prefix;
    this.#dial = dial;
  }

  get isConnected() {
    return this.#wire !== undefined;
  }

  get methods(): string[] {
    return this.requests.map(({ method }) => method);
  }

  get keys() {
    return [...Object.keys(this.model.status), ...(this.model.dynamic ?? []).map(({ key }) => key)];
  }

  get info() {
    const { id, model, app } = this.model;
    const { name, version: ver } = this;
    return { name, id, model, gen: 2, fw_id: `20260101-000000/${ver}-g0000000`, ver, app, auth_en: false };
  }

  get status(): Json {
    const { status, wakeSeconds } = this.model;
    const sys = {
      restart_required: false,
      unixtime: this.hasClock ? Math.floor((this.#epochMs + performance.now()) / 1000) : null,
      uptime: Math.floor((performance.now() - this.bootedAt) / 1000),
      ram_free: 140_000 - this.requests.length,
      cfg_rev: this.cfgRev,
      available_updates: this.offers,
      wakeup_reason: wakeSeconds && { boot: this.#boot, cause: 'periodic' },
      wakeup_period: wakeSeconds,
    };
    return { ...status, sys };
  }

  statusOf(key: string): Json | undefined {
    return this.model.status[key] ?? this.model.dynamic?.find((each) => each.key === key)?.status;
  }

  connect() {
    const { prefix } = this;
    const wire = this.#dial({ topic: `${prefix}/online`, payload: 'false' }, (topic, payload) => {
      if (this.#wire === wire) this.#receive(topic, String(payload));
    });
    this.#wire = wire;
    wire.publish(`${prefix}/online`, 'true', true);
    if (this.mqtt.enable_control) for (const each of ['shellies', prefix]) wire.subscribe(`${each}/command`);
    if (this.mqtt.enable_rpc) wire.subscribe(`${prefix}/rpc`);
    if (!this.model.wakeSeconds) this.#notify('NotifyStatus', { mqtt: { connected: true } });
    else {
      this.#notify('NotifyFullStatus', this.status);
      void Promise.resolve(wire.accepted).then(() => {
        if (this.#wire === wire) this.after(this.timing.awakeMs, () => this.sleep());
      });
    }
    return this;
  }

  /** Its link goes. It runs on. */
  disconnect() {
    this.#wire?.drop();
    this.#wire = undefined;
  }

  powerOff() {
    this.disconnect();
    this.#timers.forEach((timer) => clearTimeout(timer));
    this.#timers.clear();
    this.isUpdating = false;
    this.#isRebooting = false;
  }

  powerOn(boot = 'poweron') {
    this.#boot = boot;
    this.bootedAt = performance.now();
    return this.connect();
  }

  wake() {
    return this.powerOn('deepsleep_wake');
  }

  /** An update or a restart keeps it awake. */
  sleep() {
    if (!this.model.wakeSeconds || this.isUpdating || this.#isRebooting) return;
    this.emit('sleep');
    this.powerOff();
  }

  reboot(delayMs: number, whileDown = () => {}) {
    this.#isRebooting = true;
    this.emit('scheduled_restart', { time_ms: delayMs });
    this.after(delayMs, () => {
      this.powerOff();
      whileDown();
      this.boots++;
      this.after(this.timing.bootMs, () => this.powerOn('software_restart'));
    });
  }

  /** It tells only what differs. Null takes a key away. */
  change(key: string, values: Json) {
    const status = this.statusOf(key)!;
    const changes = Object.entries(values).filter(([name, value]) => !isDeepStrictEqual(status[name], value));
    for (const [name, value] of changes) status[name] = value ?? undefined;
    if (changes.length === 0) return;
    // After the reply, if a request has caused it.
    queueMicrotask(() => {
      this.#notify('NotifyStatus', { [key]: { id: status.id, ...Object.fromEntries(changes) } });
      if (this.mqtt.status_ntf) this.#send(`${this.prefix}/status/${key}`, status);
    });
  }

  configChanged() {
    this.emit('config_changed', { restart_required: false, cfg_rev: ++this.cfgRev });
    this.#notify('NotifyStatus', { sys: { cfg_rev: this.cfgRev } });
  }

  emit(event: string, more: Json = {}) {
    this.#notify('NotifyEvent', { events: [{ component: 'sys', event, ...more }] });
  }

  after(ms: number, step: () => unknown) {
    const timer = setTimeout(() => (this.#timers.delete(timer), step()), ms);
    this.#timers.add(timer);
  }

  #send(topic: string, json: unknown) {
    this.#wire?.publish(topic, JSON.stringify(json));
  }

  #notify(method: string, params: Json) {
    const frame = { src: this.model.id, dst: `${this.prefix}/events`, method };
    if (this.mqtt.rpc_ntf)
      this.#send(`${this.prefix}/events/rpc`, { ...frame, params: { ts: Date.now() / 1000, ...params } });
  }

  #receive(topic: string, text: string) {
    if (topic.endsWith('/rpc')) return this.#answer(JSON.parse(text));
    if (text === 'announce')
      for (const each of ['shellies', this.prefix]) this.#send(`${each}/announce`, this.info);
  }

  #answer(request: Json) {
    const { id, src, method, params = {} } = request;
    const fate = this.meddle(method);
    if (fate === 'lose') return;
    this.requests.push(request);
    const reply: Json = { id, src: this.model.id, dst: src };
    try {
      if (fate instanceof MethodError) throw fate;
      reply.result = callMethod(this, method, params);
    } catch (error) {
      if (!(error instanceof MethodError)) throw error;
      reply.error = { code: error.code, message: error.message };
    }
    if (fate !== 'lose-reply') this.#send(`${src}/rpc`, reply);
  }
}
