// What an operator does to a device, short of a restart or an update.
import { printable } from '../../protocol/text.ts';
import { Unsupported } from '../errors.ts';
import type { Value } from '../thing.ts';
import type { Component } from './components/component.ts';
import type { Device } from './device.ts';
import { parseObject, textAt, valueAt } from './components/json.ts';
import { readDynamic, readStatus } from './readings.ts';
import { ask, command, whenPresent } from './requests.ts';
import { asNotSent, pause, untilSilence } from './waiting.ts';

const METHOD = /^[A-Z]\w{0,63}(\.[A-Za-z]\w{0,63}){1,3}$/;
/** A notification may follow the reply. */
const NOTIFICATION_MS = 1000;
/** A request that has waited for a wake may start only once that is over. */
const WAKE_MS = 15_000;
/** A cover may run for five minutes at most. */
const MOVEMENT = { lookEveryMs: 2000, maxLooks: 150 };

function readComponent(device: Device, component: Component, signal: AbortSignal): Promise<unknown> {
  const { key, id, kind } = component;
  const take = (status: unknown): void => void device.components.merge(key, status, true);
  return ask(device, { method: `${kind?.namespace}.GetStatus`, params: { id }, take }, signal);
}

function isMoving(status: unknown): boolean {
  return /^(opening|closing)$/.test(textAt(status, 'state') ?? '') || !!valueAt(status, 'transition');
}

/** Reads what a command has changed, unless the device tells. The command stands whatever becomes of this. */
async function follow(
  device: Device,
  component: Component,
  isTold: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  const { context } = device;
  const doesNotify = (): boolean => !!device.connection?.doesNotify;
  const wait = { what: 'a notification', silenceMs: NOTIFICATION_MS, signal };
  if (isTold() || (doesNotify() && (await untilSilence(context, wait, isTold)))) return;
  let status = await readComponent(device, component, signal);
  void (async () => {
    // It outlasts the caller's wait, and ends with the connection.
    const ending = device.connection?.ending.signal;
    for (let looks = 0; ending && looks < MOVEMENT.maxLooks && isMoving(status) && !doesNotify(); looks++) {
      if (!(await pause(context, MOVEMENT.lookEveryMs, ending))) return;
      status = await readComponent(device, component, ending);
    }
  })().catch(() => {});
}

export async function write(
  device: Device,
  id: string,
  value: NonNullable<Value>,
  signal: AbortSignal,
): Promise<void> {
  const component = device.components.of(id);
  const property = component?.properties.get(id.slice(component.key.length + 1));
  if (!component || !property?.field.write) throw new Unsupported(`${id} cannot be written`);
  const request = property.field.write(component.id, typeof value === 'bigint' ? Number(value) : value);
  if (property.field.needsBrightness) {
    const brightness = (): Value | undefined => component.properties.get('brightness')?.value;
    const { doesNotify, isSynced } = await whenPresent(device, signal);
    if (!doesNotify || !isSynced) await readComponent(device, component, signal);
    request.params = { ...request.params, brightness: brightness() ?? undefined };
  }
  const { updates } = component;
  await command(device, request, signal);
  const isTold = (): boolean =>
    !!device.connection?.doesNotify &&
    (property.value === value || (component.updates > updates && isUnderWay(component)));
  await follow(device, component, isTold, signal).catch(() => {});
}

function isUnderWay({ properties }: Component): boolean {
  return isMoving({ state: properties.get('state')?.value });
}

/** Resolves to the reply, such as `{"was_on":false}`. */
export async function operate(
  device: Device,
  id: string,
  data: string,
  signal: AbortSignal,
): Promise<string> {
  const component = device.components.of(id);
  const [, request] = component?.operations.find(([each]) => each === id) ?? [];
  if (!component || !request) throw new Unsupported(`it has no operation ${id}`);
  const extra = data.trim() === '' ? {} : parseObject(data);
  if (!extra)
    throw new Unsupported('the data of an operation is a JSON object of further parameters, or empty');
  const params = { ...request.params, ...extra, id: component.id };
  const result = await command(device, { ...request, params }, signal);
  const isTold = (): boolean => component.properties.size === 0 || !!device.connection?.doesNotify;
  await follow(device, component, isTold, signal).catch(() => {});
  return JSON.stringify(result);
}

export async function passThrough(device: Device, words: string[], signal: AbortSignal): Promise<string> {
  const [method = '', text] = words;
  const params = text === undefined ? undefined : parseObject(text);
  if (!METHOD.test(method))
    throw new Unsupported(`"${printable(method, 80)}" is no Shelly method, such as Switch.Toggle`);
  if (words.length > 2 || (text !== undefined && !params))
    throw new Unsupported(`${method} takes at most one JSON object, as in '{"id":0}'`);
  return JSON.stringify(await command(device, { method, params }, signal));
}

export async function refresh(device: Device, signal: AbortSignal): Promise<void> {
  // It has measured as it woke, and has little time.
  if (device.isSleeper) {
    const hasStatus = (): boolean =>
      !!device.connection?.sys || performance.now() - device.statusAt < WAKE_MS;
    await device.context.until('its next wake', hasStatus, signal).catch(asNotSent);
    return;
  }
  const { hasDynamic } = device.components;
  await Promise.all([readStatus(device, signal), hasDynamic && readDynamic(device, false, signal)]);
}
