import * as assert from 'uvu/assert';
import type { EdgeDeviceSpecInput } from '../../src/resources/edge-device.ts';
import type { Fleet } from './fleet.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';
import { WireDevice } from './wire-device.ts';

let reports = 0;

/** Registers a device, connects it, and waits until its Node is Ready. */
export async function online(context: Context, fleet: Fleet, key: string, spec: EdgeDeviceSpecInput = {}) {
  const device = await new WireDevice(context, await fleet.addDevice(key, spec)).connect();
  await fleet.nodeReady(spec.nodeName ?? device.login.name);
  return device;
}

/** Resolves to its Node once that shows a new report, and with it all that the device sent before. */
export function isHeard(fleet: Fleet, device: WireDevice, nodeName = device.login.name) {
  const bootId = `report-${++reports}`;
  device.status = { ...device.status, systemInfo: { ...device.status.systemInfo, bootId } };
  device.report({ systemInfo: device.status.systemInfo });
  return fleet.when('nodes', nodeName, (node) => node.status.nodeInfo.bootID === bootId);
}

export function disconnected(device: WireDevice) {
  return until(`${device.login.name} to be disconnected`, () => !device.client.connected);
}

export async function rejection(attempt: Promise<unknown>): Promise<any> {
  const error = await attempt.then(
    () => undefined,
    (reason: unknown) => reason,
  );
  assert.ok(error, 'it should have failed');
  return error;
}

/** Waits for the EdgeDevice's status to give this reason, and resolves to its message. */
export async function incident(
  fleet: Fleet,
  key: string,
  field: 'lastRefusal' | 'lastDisconnect',
  reason: string,
) {
  const device = await fleet.when(
    'edgedevices',
    key,
    ({ status }) => status.connection[field].reason === reason,
  );
  return device.status.connection[field].message as string;
}

/** As kubectl taint writes them, sorted. */
export function taintsOf(node: any): string[] {
  const taints: any[] = node.spec.taints ?? [];
  return taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`).sort();
}

/** Resolves to the gateway's count of writes, once that has stood still for longer than it coalesces them. */
export async function settledWrites(fleet: Fleet) {
  let count = -1;
  let since = 0;
  await until('the writes to settle', async () => {
    const latest = await fleet.apiWrites();
    if (latest !== count) {
      count = latest;
      since = performance.now();
    }
    return performance.now() - since > 1500;
  });
  return count;
}
