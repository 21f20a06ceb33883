// The methods of a simulated Shelly.
import type { Json } from './shelly-models.ts';
import type { Shelly } from './shelly.ts';

const PAGE = 4;
const COVER_MS = 5000;

export class MethodError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

function required(params: Json, name: string, type: string) {
  if (typeof params[name] !== type) throw new MethodError(-103, `Missing required argument '${name}'!`);
  return params[name];
}

function getComponents(shelly: Shelly, { offset = 0, include = ['status', 'config'] }: Json) {
  const { dynamic } = shelly.model;
  if (!dynamic) throw new MethodError(404, 'No handler for Shelly.GetComponents');
  const components = dynamic
    .slice(offset, offset + PAGE)
    .map((each: Json) => Object.fromEntries(['key', ...include].map((part) => [part, each[part]])));
  return { components, cfg_rev: shelly.cfgRev, offset, total: dynamic.length };
}

function update(shelly: Shelly, { url, stage = 'stable' }: Json) {
  const version = url ? shelly.images.get(url) : shelly.offers[stage]?.version;
  if (shelly.isUpdating) throw new MethodError(-106, 'Already in progress');
  if (!url && !version) throw new MethodError(-114, 'Resource unavailable: No update info!');
  const end = () => {
    shelly.isUpdating = false;
    if (!version || shelly.otaFault === 'error')
      return shelly.emit('ota_error', { msg: 'Invalid HTTP response' });
    shelly.emit('ota_success', { msg: 'Update applied, rebooting' });
    shelly.reboot(shelly.timing.stepMs, () => {
      if (shelly.otaFault === 'rollback') return;
      shelly.version = version;
      shelly.offers = {};
    });
  };
  const steps = [
    () => shelly.emit('ota_begin', { msg: 'Starting' }),
    ...[10, 50, 90].map((percent) => () => shelly.emit('ota_progress', { progress_percent: percent })),
    end,
  ];
  shelly.isUpdating = true;
  steps.forEach((step, at) => shelly.after((at + 1) * shelly.timing.stepMs, step));
  return null;
}

function setLight(shelly: Shelly, key: string, { on, ...rest }: Json) {
  if (on === undefined && rest.brightness === undefined)
    throw new MethodError(-103, "At least one of 'on' and 'brightness' is required!");
  shelly.change(key, on === undefined ? rest : { output: on, ...rest });
  return null;
}

function moveCover(shelly: Shelly, key: string, pos: number) {
  const state = pos > shelly.statusOf(key)!.current_pos ? 'opening' : 'closing';
  const end = pos === 100 ? 'open' : pos === 0 ? 'closed' : 'stopped';
  shelly.change(key, { state, target_pos: pos, move_started_at: Date.now() / 1000 });
  shelly.after(COVER_MS, () => {
    if (shelly.statusOf(key)!.target_pos === pos)
      shelly.change(key, { state: end, current_pos: pos, target_pos: null, move_started_at: null });
  });
  return null;
}

function setSwitch(shelly: Shelly, key: string, output: boolean) {
  const wasOn = shelly.statusOf(key)!.output;
  shelly.change(key, { output, source: 'MQTT' });
  return { was_on: wasOn };
}

function callComponent(shelly: Shelly, method: string, params: Json) {
  const [namespace = '', verb] = method.split('.');
  const type = namespace.toLowerCase();
  const unknown = new MethodError(404, `No handler for ${method}`);
  if (!shelly.keys.some((each) => each.startsWith(`${type}:`))) throw unknown;
  const key = `${type}:${required(params, 'id', 'number')}`;
  const status = shelly.statusOf(key);
  if (!status) throw new MethodError(-105, `Argument 'id', value ${params.id} not found!`);
  if (verb === 'GetStatus') return status;
  if (verb === 'Toggle') return setSwitch(shelly, key, !status.output);
  switch (method) {
    case 'Switch.Set':
      return setSwitch(shelly, key, required(params, 'on', 'boolean'));
    case 'RGBW.Set':
      return setLight(shelly, key, params);
    case 'Cover.Open':
      return moveCover(shelly, key, 100);
    case 'Cover.Close':
      return moveCover(shelly, key, 0);
    case 'Cover.GoToPosition':
      return moveCover(shelly, key, required(params, 'pos', 'number'));
    case 'Cover.Stop':
      return (shelly.change(key, { state: 'stopped', target_pos: null }), null);
    case 'Thermostat.SetConfig':
      shelly.change(key, required(params, 'config', 'object'));
      shelly.configChanged();
      return { restart_required: false };
    case 'Button.Trigger':
      return (shelly.emit(required(params, 'event', 'string'), { component: key }), null);
    case 'Boolean.Set':
    case 'Number.Set':
    case 'Text.Set':
    case 'Enum.Set':
      return (shelly.change(key, { value: required(params, 'value', typeof status.value) }), null);
    default:
      throw unknown;
  }
}

/** Throws a MethodError. */
export function callMethod(shelly: Shelly, method: string, params: Json): unknown {
  switch (method) {
    case 'Shelly.GetDeviceInfo':
      return shelly.info;
    case 'Shelly.GetStatus':
      return shelly.status;
    case 'Sys.GetStatus':
      return shelly.status.sys;
    case 'Shelly.GetComponents':
      return getComponents(shelly, params);
    case 'Shelly.CheckForUpdate':
      return shelly.offers;
    case 'Shelly.Update':
      return update(shelly, params);
    case 'Shelly.Reboot':
      if (!shelly.ignoresReboot) shelly.reboot(params.delay_ms ?? shelly.timing.rebootDelayMs);
      return null;
    case 'Mqtt.EndOfQueue':
      return (shelly.after(0, () => shelly.sleep()), null);
    default:
      return callComponent(shelly, method, params);
  }
}
