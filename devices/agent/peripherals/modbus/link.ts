import type { ModbusRTU } from 'modbus-serial/ModbusRTU.js';
import type { BeforeSend } from '../driver-kit/driver.ts';

export type Client = ModbusRTU;

/** The way to one Modbus unit. */
export interface Link {
  /** See Connection. */
  settleMs?: number;
  /** Makes one request of the unit, within the time limit. */
  request<T>(send: (client: Client) => Promise<T>, beforeSend?: BeforeSend): Promise<T>;
  /** Throws if the link has broken. */
  check(): void;
  close(): void;
}

/** Loads modbus-serial at first use. Without a port, the client is to be connected. */
export async function newClient(port?: object): Promise<Client> {
  // Its types describe an ES module, and it is CommonJS.
  const { default: Modbus } = (await import('modbus-serial')) as unknown as { default: typeof ModbusRTU };
  return new Modbus(port);
}
