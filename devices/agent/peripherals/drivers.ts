import type { Connection, Connector, Driver, DriverContext } from './driver-kit/driver.ts';
import { openDevice } from './drivers/device.ts';
import { openFile } from './drivers/file.ts';
import { openModbus } from './drivers/modbus.ts';
import { openProgram } from './drivers/program.ts';
import { openSerial } from './drivers/serial.ts';
import { openSimulated } from './drivers/simulated.ts';
import { quoted } from './driver-kit/params.ts';
import { SITE_METHODS } from './site-methods.ts';

const DRIVERS = new Map<string, Driver>([
  ['modbus', openModbus],
  ['serial', openSerial],
  ['file', openFile],
  ['program', openProgram],
  ['device', openDevice],
  ['simulated', openSimulated],
]);

export const DRIVER_NAMES: readonly string[] = [...DRIVERS.keys(), ...SITE_METHODS];

const ALIASES = new Map([
  ['modbus-tcp', 'modbus'],
  ['modbus-rtu', 'modbus'],
]);

/** `allowed` holds the names of the drivers that the owner allows. Undefined allows all. */
export function requireDriver(name: string, allowed: string[] | undefined): void {
  if (allowed && !allowed.includes(name))
    throw new Error(
      `the ${name} driver is not allowed on this device; its owner can allow it with the agent's --peripheral-driver`,
    );
}

export async function openPeripheral(
  connector: Connector,
  context: DriverContext,
  allowed: string[] | undefined,
): Promise<Connection> {
  const name = ALIASES.get(connector.method) ?? connector.method;
  const driver = DRIVERS.get(name);
  if (!driver)
    throw new Error(`unknown method ${quoted(connector.method)}; this agent has ${DRIVER_NAMES.join(', ')}`);
  requireDriver(name, allowed);
  return driver(connector, context);
}
