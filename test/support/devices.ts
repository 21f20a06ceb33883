import { ARHAT, startArhat } from './arhat.ts';
import { BasicDevice } from './basic-device.ts';
import type { Fleet, Login } from './fleet.ts';
import { isReady } from './objects.ts';
import type { Context } from './suite.ts';

export type DeviceKind = 'agent' | 'basic' | 'arhat';

/** Our agent, a basic device with arhat's quirks, and the real arhat if a setting names it. */
export const DEVICE_KINDS: DeviceKind[] = ['agent', 'basic', ...(ARHAT ? (['arhat'] as const) : [])];
export const NO_ARHAT = 'set MOTELET_TEST_ARHAT to the path of an arhat binary';

/** Starts a device of that kind, and resolves once its host pod is Ready. */
export async function startDevice(context: Context, fleet: Fleet, kind: DeviceKind, login: Login) {
  if (kind === 'agent') fleet.startAgent(context, login);
  if (kind === 'arhat') startArhat(context, login);
  const basic = kind === 'basic' ? await new BasicDevice(context, login).connect() : undefined;
  await fleet.when('pods', login.username, isReady);
  return basic;
}
