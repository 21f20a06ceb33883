import type { Meter } from './meter.ts';
import { outputs, stateReport, statusReports, type Json } from './reports.ts';
import type { PlugState } from './state.ts';

/** What a command can reach. */
export interface Machine {
  readonly state: PlugState;
  readonly meter: Meter;
  publish(topic: string, payload: string | Json): void;
  /** In the device's seconds. A restart cancels it. */
  after(seconds: number, act: () => void): void;
  /** Two seconds from now, and then with `change` made. */
  restart(change?: () => void): void;
  upgrade(): void;
}

/** Returns the reply, unless it has published its own. */
type Handler = (machine: Machine, payload: string, index: number) => Json | undefined;

const ERROR = { Command: 'Error' };
const UNKNOWN = { Command: 'Unknown' };
const IN_MINIMAL_IMAGE = /^(UPGRADE|OTAURL|RESTART|SERIALLOG)$/;
const BACKLOG_STEP_SECONDS = 0.2;

function reply(machine: Machine, name: string, json: Json): void {
  const { state } = machine;
  machine.publish(state.path('stat') + (state.settings.repliesByName ? name : 'RESULT'), json);
}

export function publishRelay(machine: Machine, at: number): void {
  const [name, text] = machine.state.relay(at);
  reply(machine, name, { [name]: text });
  machine.publish(machine.state.path('stat') + name, text);
}

const power: Handler = (machine, payload, index) => {
  const { state } = machine;
  if (index > state.power.length) return ERROR;
  const word = payload.toLowerCase();
  const [off, on] = state.settings.stateTexts.map((text) => text.toLowerCase());
  for (const at of index === 0 ? state.power.keys() : [index - 1]) {
    if (['0', 'off', 'false', off].includes(word)) state.power[at] = false;
    if (['1', 'on', 'true', on].includes(word)) state.power[at] = true;
    if (['2', 'toggle'].includes(word)) state.power[at] = !state.power[at];
    publishRelay(machine, at);
  }
  return undefined;
};

const status: Handler = (machine, payload) => {
  const reports = statusReports(machine.state, machine.meter);
  if (payload !== '0' && !reports.has(payload)) return ERROR;
  for (const [number, report] of reports)
    if (payload === '0' || payload === number)
      machine.publish(`${machine.state.path('stat')}STATUS${number}`, report());
  return undefined;
};

const backlog: Handler = (machine, payload) => {
  if (!payload) return { Backlog: 'Empty' };
  let seconds = 0;
  for (const line of payload.split(';')) {
    const [, name = '', rest = ''] = /^\s*(\w*)(.*)$/s.exec(line) ?? [];
    if (name) machine.after(seconds, () => execute(machine, name, rest));
    seconds += /^delay$/i.test(name) ? Number(rest) / 10 : BACKLOG_STEP_SECONDS;
  }
  return undefined;
};

/** Like the real ones, it ignores a value that is out of range, and switches the light on. */
function lightSetting(change: (light: PlugState['light'], payload: string) => unknown): Handler {
  return ({ state }, payload) => {
    if (!state.settings.hasLight) return UNKNOWN;
    if (payload && change(state.light, payload)) state.power[state.power.length - 1] = state.light.Dimmer > 0;
    return outputs(state);
  };
}

const within = (payload: string, min: number, max: number): boolean =>
  parseInt(payload) >= min && parseInt(payload) <= max;

const HANDLERS: Record<string, Handler> = {
  POWER: power,
  STATUS: status,
  BACKLOG: backlog,
  DIMMER: lightSetting(
    (light, text) => within(text, 0, 100) && Object.assign(light, { Dimmer: parseInt(text) }),
  ),
  CT: lightSetting((light, text) => within(text, 153, 500) && Object.assign(light, { CT: parseInt(text) })),
  COLOR: lightSetting((light, text) => (light.Color = text.replace('#', '').toUpperCase().padEnd(10, '0'))),
  STATE: ({ state }) => stateReport(state),
  MODULE: ({ state }) => ({ Module: { 0: state.settings.model } }),
  STATETEXT: ({ state }, _, index) => ({ [`StateText${index}`]: state.settings.stateTexts[index - 1] }),
  DELAY: (_, payload) => ({ Delay: Number(payload) }),
  LEDSTATE: () => ({ LedState: 1 }),
  SAVEDATA: () => ({ SaveData: 'ON' }),
  SERIALLOG: () => ({ SerialLog: { 2: { Active: '2' } } }),
  SLEEP: () => ({ Sleep: { 50: { Active: '50' } } }),
  DEEPSLEEPTIME({ state }, payload) {
    if (payload === '0' || within(payload, 11, 86_400)) state.settings.deepSleepSeconds = parseInt(payload);
    return { DeepSleepTime: state.settings.deepSleepSeconds };
  },
  OTAURL({ state }, payload) {
    state.otaUrl = payload.slice(0, 150) || state.otaUrl;
    return { OtaUrl: state.otaUrl };
  },
  TOPIC(machine, payload) {
    const { settings } = machine.state;
    if (payload) machine.restart(() => (settings.topic = payload));
    return { Topic: payload || settings.topic };
  },
  RESTART(machine, payload) {
    if (payload === '1') machine.restart();
    return { Restart: payload === '1' ? 'Restarting' : '1 to restart, 2 to halt' };
  },
  UPGRADE(machine, payload) {
    const { settings, otaUrl } = machine.state;
    if (payload !== '1') return { Upgrade: `1 or >${settings.version} to upgrade` };
    machine.upgrade();
    return { Upgrade: `Version ${settings.version} from ${otaUrl}` };
  },
};

/** `word` is the last level of the topic, such as `Power2`. Nothing in a reply says which request it answers. */
export function execute(machine: Machine, word: string, payload: string): void {
  const [, name = '', digits] = /^(.*?)(\d*)$/s.exec(word.toUpperCase()) ?? [];
  const isKnown = Object.hasOwn(HANDLERS, name) && (!machine.state.isMinimal || IN_MINIMAL_IMAGE.test(name));
  const json = isKnown ? HANDLERS[name]?.(machine, payload.trim(), Number(digits || 1)) : UNKNOWN;
  if (json) reply(machine, json === UNKNOWN ? 'COMMAND' : name, json);
}
