// A device file that is for a pod to open, such as a camera's. Opening it here could disturb it.
import { deviceAt } from '../driver-kit/device-file.ts';
import { BadRequest, type Connection, type Connector, type DriverContext } from '../driver-kit/driver.ts';
import { refuseUnknown } from '../driver-kit/params.ts';

export async function openDevice(
  { target, params }: Connector,
  { access }: DriverContext,
): Promise<Connection> {
  refuseUnknown(params, []);
  deviceAt(target, access);
  const refuse = (): Promise<never> =>
    Promise.reject(new BadRequest('the device driver neither reads nor writes; choose another method'));
  return {
    deviceFile: target,
    check: async () => void deviceAt(target, access),
    read: refuse,
    write: refuse,
    close() {},
  };
}
