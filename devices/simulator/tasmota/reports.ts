// The JSON in which a plug tells of itself, in the shapes of Tasmota 14.
import type { Meter } from './meter.ts';
import type { PlugState } from './state.ts';

export type Json = Record<string, unknown>;

const ADDRESS = '192.0.2.17';

export const timeText = (ms = Date.now()): string => new Date(ms).toISOString().slice(0, 19);

function uptimeText({ uptimeSeconds }: PlugState): string {
  return `${Math.floor(uptimeSeconds / 86_400)}${timeText(uptimeSeconds * 1000).slice(10)}`;
}

/** The relays and the light. The minimal image drives neither. */
export function outputs(state: PlugState): Json {
  if (state.isMinimal) return {};
  const relays = Object.fromEntries(state.power.map((_, at) => state.relay(at)));
  return { ...relays, ...(state.settings.hasLight && state.light) };
}

export function stateReport(state: PlugState): Json {
  return {
    Time: timeText(),
    Uptime: uptimeText(state),
    UptimeSec: state.uptimeSeconds,
    Heap: 24 + (state.uptimeSeconds % 3),
    SleepMode: 'Dynamic',
    Sleep: 50,
    LoadAvg: 19,
    MqttCount: state.connections,
    ...outputs(state),
    Wifi: { AP: 1, SSId: 'shop', Channel: 6, Mode: '11n', RSSI: 78, Signal: -61, LinkCount: 1 },
  };
}

export function sensorReport(state: PlugState, meter: Meter, isPeriodic = false): Json {
  const hasMeter = state.settings.hasMeter && !state.isMinimal;
  return {
    Time: timeText(),
    ...(hasMeter && { ENERGY: meter.read(state.power.includes(true), isPeriodic) }),
  };
}

/** INFO1 to INFO3. */
export function infoReports(state: PlugState): Json[] {
  const FallbackTopic = `cmnd/${state.clientId}_fb/`;
  const GroupTopic = state.path('cmnd', 'tasmotas');
  return [
    { Info1: { Module: state.settings.model, Version: state.version, FallbackTopic, GroupTopic } },
    { Info2: { WebServerMode: 'Admin', Hostname: state.hostname, IPAddress: ADDRESS } },
    // One ahead of the stored count, whether or not that has gone up yet.
    { Info3: { RestartReason: state.bootReason, BootCount: state.bootCount + 1 } },
  ];
}

/** By the number that `Status` takes, in the order of `Status 0`. */
export function statusReports(state: PlugState, meter: Meter): Map<string, () => Json> {
  const { name, topic, mac, telePeriodMs } = state.settings;
  const parameters = (): Json => ({
    GroupTopic: 'tasmotas',
    OtaUrl: state.otaUrl,
    RestartReason: state.bootReason,
    Uptime: uptimeText(state),
    StartupUTC: timeText(state.bootedAt),
    BootCount: state.bootCount,
  });
  const Mac = mac.replace(/..(?!$)/g, '$&:');
  return new Map<string, () => Json>([
    ['', () => ({ Status: { Module: 0, DeviceName: name, FriendlyName: [name], Topic: topic } })],
    ['1', () => ({ StatusPRM: parameters() })],
    ['2', () => ({ StatusFWR: { Version: state.version, Core: '2_7_8', Hardware: 'ESP8266EX' } })],
    ['3', () => ({ StatusLOG: { SerialLog: 2, SSId: ['shop', ''], TelePeriod: telePeriodMs / 1000 } })],
    ['4', () => ({ StatusMEM: { ProgramSize: 648, Free: 352, Heap: 24, FlashSize: 1024 } })],
    ['5', () => ({ StatusNET: { Hostname: state.hostname, IPAddress: ADDRESS, Mac } })],
    ['6', () => ({ StatusMQT: { MqttClient: state.clientId, MqttCount: state.connections, KEEPALIVE: 30 } })],
    ['7', () => ({ StatusTIM: { UTC: `${timeText()}Z`, Local: timeText(), Timezone: '+00:00' } })],
    ['10', () => ({ StatusSNS: sensorReport(state, meter) })],
    ['11', () => ({ StatusSTS: stateReport(state) })],
  ]);
}

export function discoveryReport({ settings, hostname, power }: PlugState): Json {
  return {
    ip: ADDRESS,
    dn: settings.name,
    fn: [settings.name, null, null, null, null, null, null, null],
    hn: hostname,
    mac: settings.mac,
    md: settings.model,
    ofln: 'Offline',
    onln: 'Online',
    state: [...settings.stateTexts, 'TOGGLE', 'HOLD'],
    sw: settings.version,
    t: settings.topic,
    ft: settings.fullTopic,
    tp: settings.prefixes,
    rl: Array.from({ length: 8 }, (_, at) => Number(at < power.length)),
    so: { 4: Number(settings.repliesByName) },
    dslp: Number(settings.deepSleepSeconds > 0),
    ver: 1,
  };
}
