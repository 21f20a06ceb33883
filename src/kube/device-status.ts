import type { EdgeDevice, EdgeDeviceStatus } from '../resources/edge-device.ts';
import type { KubeClient } from './client.ts';
import { ignoring, NOT_FOUND } from './errors.ts';
import { pathOf } from './paths.ts';
import type { Informer } from './informer.ts';

/** Replaces the status of exactly this version of the device. Resolves to undefined if that is deleted. */
export async function storeDeviceStatus(
  { client, devices }: { client: KubeClient; devices: Informer<EdgeDevice> },
  device: EdgeDevice,
  status: EdgeDeviceStatus,
): Promise<EdgeDevice | undefined> {
  const write = client.replace<EdgeDevice>(pathOf('edgedevices', device.metadata, 'status'), {
    ...device,
    status,
  });
  const written = await ignoring([NOT_FOUND], write);
  return written && devices.remember(written);
}
