import { execute, publishRelay, type Machine } from './commands.ts';
import { Meter } from './meter.ts';
import type { Dial, Socket } from './network.ts';
import { DEFAULTS, type FirmwareOptions } from './options.ts';
import { discoveryReport, infoReports, sensorReport, stateReport, timeText, type Json } from './reports.ts';
import { PlugState, type BootReason } from './state.ts';

const SECONDS = {
  restart: 2,
  wifi: 4,
  reconnect: 10,
  bootCount: 10,
  firstTelemetry: 5,
  discovery: 10,
  rediscovery: 1,
  download: 8,
  sleepAfterWake: 3,
  sleepAfterBoot: 63,
};
/** A larger packet is dropped without a word. */
const MAX_PACKET_BYTES = 1200;

/** The life of a Tasmota plug, from power on, with no socket of its own. */
export class TasmotaFirmware implements Machine {
  readonly state: PlugState;
  readonly meter = new Meter();
  readonly #dial: Dial;
  readonly #timers = new Set<NodeJS.Timeout>();
  #socket: Socket | undefined;
  #isConnected = false;
  /** A download blocks all else, and so puts off sleep. */
  #isUpgrading = false;

  constructor(dial: Dial, options: Partial<FirmwareOptions> = {}) {
    this.#dial = dial;
    const given = Object.entries<unknown>(options).filter(([, value]) => value !== undefined);
    this.state = new PlugState({ ...DEFAULTS, ...Object.fromEntries(given) });
  }

  get isConnected(): boolean {
    return this.#isConnected;
  }

  powerOn(): void {
    this.#boot('Power On', 0);
  }

  powerOff(): void {
    for (const timer of this.#timers) clearTimeout(timer);
    this.#timers.clear();
    this.#hangUp();
  }

  /** It comes back by itself, in the same boot. */
  loseLink(): void {
    this.#hangUp();
    this.after(SECONDS.reconnect, () => this.#connect());
  }

  /** Before its time, as its reset pin would make it. */
  wake(): void {
    this.#boot('Deep-Sleep Wake', 0);
  }

  pressButton(): void {
    execute(this, 'Power', 'toggle');
  }

  publish(topic: string, payload: string | Json, retain = false): void {
    const text = typeof payload === 'string' ? payload : JSON.stringify(payload);
    if (this.#isConnected) this.#socket?.publish(topic, text, retain);
  }

  after(seconds: number, act: () => void): void {
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      act();
    }, seconds * this.state.settings.secondMs);
    this.#timers.add(timer);
  }

  restart(change?: () => void): void {
    this.after(SECONDS.restart, () => {
      change?.();
      this.#boot('Software/System restart');
    });
  }

  upgrade(): void {
    const { state } = this;
    this.#isUpgrading = true;
    this.after(SECONDS.download, () => {
      const version = state.settings.versionAt(state.otaUrl);
      this.#isUpgrading = version !== undefined;
      const Upgrade = version ? 'Successful. Restarting' : 'Failed File Not Found (404)';
      this.publish(`${state.path('stat')}UPGRADE`, { Upgrade });
      if (!version) return;
      this.restart(() => {
        // The minimal image already has the new number.
        state.settings.version = version;
        state.isMinimal = state.settings.needsMinimalImage && !state.isMinimal;
      });
    });
  }

  #boot(reason: BootReason, wifiSeconds = SECONDS.wifi): void {
    const { state } = this;
    this.powerOff();
    state.bootReason = reason;
    state.bootedAt = Date.now();
    state.connections = 0;
    this.#isUpgrading = false;
    this.after(wifiSeconds, () => this.#connect());
    this.after(SECONDS.bootCount, () => (state.bootCount += state.settings.deepSleepSeconds ? 0 : 1));
    if (state.isMinimal && reason !== 'Power On') this.after(wifiSeconds, () => this.upgrade());
  }

  #hangUp(): void {
    this.#socket?.drop();
    this.#socket = undefined;
    this.#isConnected = false;
  }

  #connect(): void {
    const { state } = this;
    this.#socket = this.#dial({
      clientId: state.clientId,
      will: { topic: `${state.path('tele')}LWT`, payload: 'Offline' },
      opened: () => this.#greet(),
      closed: () => this.loseLink(),
      received: (topic, payload) => {
        if (Buffer.byteLength(topic + payload) > MAX_PACKET_BYTES) return;
        const name = topic.slice(topic.lastIndexOf('/') + 1);
        state.settings.onCommand?.(name, payload);
        execute(this, name, payload);
      },
    });
  }

  #greet(): void {
    const { state } = this;
    this.#isConnected = true;
    this.publish(`${state.path('tele')}LWT`, 'Online', true);
    this.publish(`${state.path('cmnd')}POWER`, '');
    this.#socket?.subscribe(`${state.path('cmnd')}#`);
    if (state.settings.fullTopic.includes('%topic%')) {
      this.#socket?.subscribe(`${state.path('cmnd', 'tasmotas')}#`);
      this.#socket?.subscribe(`cmnd/${state.clientId}_fb/#`);
    }
    if (++state.connections > 1) return this.after(SECONDS.rediscovery, () => this.#announce());
    if (state.bootReason !== 'Deep-Sleep Wake') {
      infoReports(state).forEach((info, at) => this.publish(`${state.path('tele')}INFO${at + 1}`, info));
      this.after(SECONDS.discovery, () => this.#announce());
    }
    if (!state.isMinimal) for (const at of state.power.keys()) publishRelay(this, at);
    this.after(SECONDS.firstTelemetry, () => this.#report());
  }

  #announce(): void {
    const { state, meter } = this;
    if (!state.settings.hasDiscovery || state.isMinimal) return;
    const path = `tasmota/discovery/${state.settings.mac}`;
    this.publish(`${path}/config`, discoveryReport(state), true);
    this.publish(`${path}/sensors`, { sn: sensorReport(state, meter), ver: 1 }, true);
  }

  #report(): void {
    const { state, meter } = this;
    const { hasMeter, telePeriodMs, secondMs, deepSleepSeconds } = state.settings;
    this.publish(`${state.path('tele')}STATE`, stateReport(state));
    if (hasMeter && !state.isMinimal)
      this.publish(`${state.path('tele')}SENSOR`, sensorReport(state, meter, true));
    this.after(telePeriodMs / secondMs, () => this.#report());
    const awake = state.bootReason === 'Deep-Sleep Wake' ? SECONDS.sleepAfterWake : SECONDS.sleepAfterBoot;
    if (deepSleepSeconds && !state.isMinimal) this.after(awake, () => this.sleep());
  }

  /** Until its next wake, if deep sleep is set. */
  sleep(): void {
    const seconds = this.state.settings.deepSleepSeconds;
    if (!seconds) return;
    if (this.#isUpgrading) return this.after(1, () => this.sleep());
    const now = Math.floor(Date.now() / 1000);
    const DeepSleep = { Time: timeText((now + seconds) * 1000), DeepSleep: now, Wakeup: now + seconds };
    this.publish(`${this.state.path('tele')}DEEPSLEEP`, { DeepSleep }, true);
    this.powerOff();
    this.after(seconds, () => this.#boot('Deep-Sleep Wake'));
  }
}
