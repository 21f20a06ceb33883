// What is read from a device. Each rejects as `ask` does.
import { Refused } from '../errors.ts';
import { MAX_COMPONENTS } from './components/components.ts';
import type { Device } from './device.ts';
import { numberAt, textAt, valueAt } from './components/json.ts';
import { ask } from './requests.ts';
import { RpcError } from './rpc.ts';

/** Shelly's code, and JSON-RPC's. Firmware before 1.2 has no dynamic components. */
const NO_SUCH_METHOD = new Set<unknown>([404, -32_601]);

export const isNoSuchMethod = (error: unknown): boolean =>
  error instanceof RpcError && NO_SUCH_METHOD.has(error.code);

export interface DeviceInfo {
  name?: string;
  model?: string;
  firmware: string;
  build?: string;
}

export async function readInfo(device: Device, signal: AbortSignal): Promise<DeviceInfo> {
  const info = await ask(device, { method: 'Shelly.GetDeviceInfo' }, signal);
  const firmware = textAt(info, 'ver');
  if (!firmware) throw new Refused('the reply to Shelly.GetDeviceInfo has no version');
  // Such as "Plus1PM SNSW-001P16EU". Few know a device by its number alone.
  const model = [textAt(info, 'app'), textAt(info, 'model')].filter(Boolean).join(' ');
  const name = textAt(info, 'name');
  if (device.connection) device.connection.info = { name, model, firmware };
  device.publishSoon();
  return { name, model, firmware, build: textAt(info, 'fw_id') };
}

export async function readStatus(device: Device, signal: AbortSignal): Promise<void> {
  await ask(
    device,
    { method: 'Shelly.GetStatus', take: (status) => device.takeStatus(status, true) },
    signal,
  );
}

/** Virtual components and BTHome sensors. Their config is the only config that is ever read. */
export async function readDynamic(device: Device, withConfig: boolean, signal: AbortSignal): Promise<void> {
  const { components } = device;
  const include = withConfig ? ['status', 'config'] : ['status'];
  const listed = new Set<string>();
  let offset = 0;
  let total = 1;
  const take = (page: unknown): void => {
    const entries = valueAt(page, 'components');
    const some = Array.isArray(entries) ? entries.slice(0, MAX_COMPONENTS) : [];
    for (const entry of some) listed.add(components.mergeDynamic(entry));
    offset += some.length;
    total = some.length > 0 ? Math.min(numberAt(page, 'total') ?? 0, MAX_COMPONENTS) : 0;
  };
  try {
    while (offset < total) {
      const params = { dynamic_only: true, include, offset };
      total = 0;
      await ask(device, { method: 'Shelly.GetComponents', params, take }, signal);
    }
  } catch (error) {
    if (!isNoSuchMethod(error)) throw error;
  }
  components.markAbsent(({ key, traits }) => !!traits && !listed.has(key));
}
