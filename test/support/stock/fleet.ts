// For the tests of stock devices against a gateway.
import mqtt, { type IClientOptions } from 'mqtt';
import { asOperator } from '../fleet-jobs.ts';
import type { Fleet, Login } from '../fleet.ts';
import type { Context } from '../suite.ts';

/** A client with the login, that does not reconnect. */
export async function connectAs(
  { defer }: Context,
  { url, username, password }: Login,
  options: IClientOptions = {},
) {
  const client = await mqtt.connectAsync(url, { username, password, reconnectPeriod: 0, ...options });
  client.on('error', () => {});
  defer(() => client.endAsync(true));
  return client;
}

/** Sets a property's desired value, once the Peripheral has that property. */
export async function desire(fleet: Fleet, key: string, property: string, desired: string) {
  const indexIn = ({ spec }: any) => spec.properties.findIndex(({ name }: any) => name === property);
  const peripheral = await fleet.when('peripherals', key, (each) => indexIn(each) >= 0);
  const { spec } = peripheral;
  spec.properties[indexIn(peripheral)].desired = desired;
  await fleet.patch('peripherals', key, { spec: { properties: spec.properties } });
}

/** `motelet run` on the devices that the selector finds. */
export function runOn(fleet: Fleet, selector: string, ...command: string[]) {
  return asOperator(fleet, 'run', '-l', selector, '--', ...command);
}
