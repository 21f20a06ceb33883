import type { ModbusRTU } from 'modbus-serial/ModbusRTU.js';
import { NoAnswer, type BeforeSend } from '../driver-kit/driver.ts';
import { exceptionIn } from './exceptions.ts';

export type Client = ModbusRTU;

export interface RequestOptions {
  beforeSend?: BeforeSend;
  /** Of the values that it carries, either way. On a slow line they take longer than the unit does. */
  dataBytes?: number;
}

/** Makes one request of the unit, within the time limit. Rejects with NoAnswer, an exception, or what broke the link. */
export type Request = <T>(send: (client: Client) => Promise<T>, options?: RequestOptions) => Promise<T>;

/** The way to one Modbus unit, over a port or a connection that other peripherals may share. */
export interface Link {
  /** Waits for this peripheral's turn. No other request of the agent comes between those that the work makes. */
  inTurn<T>(work: (request: Request) => Promise<T>): Promise<T>;
  /** Throws if the link has broken. */
  check(): void;
  close(): void;
}

/** Loads modbus-serial at first use. `port` takes and emits RTU frames. */
export async function newClient(port: object): Promise<Client> {
  // Its types describe an ES module, and it is CommonJS.
  const { default: Modbus } = (await import('modbus-serial')) as unknown as { default: typeof ModbusRTU };
  const client = new Modbus(port);
  client.open();
  return client;
}

/** An answer that makes no sense is as good as none, and is the fault of one unit. */
export function usable<T>(answer: Promise<T>): Promise<T> {
  return answer.catch((error: Error) => {
    throw exceptionIn(error) === undefined ? new NoAnswer(error.message) : error;
  });
}
