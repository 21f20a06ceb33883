// The two ways to ask a device. Each waits until it is awake, as a site's broker takes a message for nobody too.
import { Unconfirmed } from '../errors.ts';
import type { Connection, Device } from './device.ts';
import type { Call } from './rpc.ts';
import { asNotSent, untilSilence } from './waiting.ts';

/** On a site's broker a request is lost if it overtakes the device's subscription. In the gateway it waits for that. */
const FIRST_SILENCE_MS = { shared: 2000, own: 15_000 };
const MAX_SILENCE_MS = 3_600_000;

/** Resolves once the device is connected, and has shown that it is this one. Rejects with `NotSent`. */
export function whenPresent(device: Device, signal: AbortSignal): Promise<Connection> {
  const what = device.isSleeper ? 'its next wake' : 'a sign of the device';
  const present = (): Connection | undefined =>
    device.connection?.isIdentified ? device.connection : undefined;
  return device.context.until(what, present, signal).catch(asNotSent);
}

/** For a request that only reads. It is repeated, ever more rarely, until it is answered. Rejects with `NotSent`. */
export async function ask(device: Device, call: Call, signal: AbortSignal): Promise<unknown> {
  const { context } = device;
  const what = `the reply to ${call.method}`;
  const pending = device.rpc.begin(device, call);
  let silenceMs = context.isShared ? FIRST_SILENCE_MS.shared : FIRST_SILENCE_MS.own;
  try {
    for (;;) {
      const connection = device.connection ?? (await whenPresent(device, signal));
      await context.send(`${device.prefix}/rpc`, pending.payload, signal);
      const isOver = (): boolean => !!pending.outcome() || connection !== device.connection;
      if (!(await untilSilence(context, { what, silenceMs, signal }, isOver)))
        silenceMs = Math.min(2 * silenceMs, MAX_SILENCE_MS);
      const outcome = pending.outcome();
      if (outcome) return outcome.result;
    }
  } catch (error) {
    return asNotSent(error);
  } finally {
    pending.end();
  }
}

/** For a request that acts. It is sent once. */
export async function command(device: Device, call: Call, signal: AbortSignal): Promise<unknown> {
  const { context } = device;
  const what = `the reply to ${call.method}`;
  await whenPresent(device, signal);
  const pending = device.rpc.begin(device, call);
  try {
    await context.send(`${device.prefix}/rpc`, pending.payload, signal);
    const { losses } = device;
    const replied = (): { result: unknown } | undefined => {
      const outcome = pending.outcome();
      if (outcome || device.losses === losses) return outcome;
      throw new Unconfirmed(`${what} did not come: the device has disconnected`);
    };
    return (await context.until(what, replied, signal)).result;
  } finally {
    pending.end();
  }
}
