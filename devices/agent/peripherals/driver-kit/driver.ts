export type Params = Readonly<Record<string, string>>;

/** A Peripheral's `spec.connector`. It comes from the cluster, so a driver checks all of it. */
export interface Connector {
  method: string;
  target: string;
  params: Params;
}

/** What the device's owner lets peripherals use. Each method throws an error that names the flag to change. */
export interface Access {
  /** Resolves links, and gives the real path, which is the one to open. */
  path(path: string): string;
  /** Gives the address to dial, so that a name cannot lead elsewhere later. */
  host(host: string, port: number): Promise<string>;
  /** Gives the command of the driver program of this name. */
  program(name: string): string[];
}

export interface DriverContext {
  access: Access;
  /** No call may take longer. The agent gives up on one that does, and closes the connection. */
  timeoutMs: number;
}

/** The connection is sound, and this one request is not: bad params, a bad value, or an answer that is nonsense. */
export class BadRequest extends Error {}

/** The peripheral itself has answered that it failed. */
export class Refused extends BadRequest {}

/** The peripheral gave no usable answer, over a port that is sound. That stays open: opening a port resets some boards. */
export class NoAnswer extends Error {}

/**
 * A driver calls it just before a request leaves for the peripheral, after any wait for its turn, and sends nothing if it
 * throws. A failure before that call is reported as an operation that did not run.
 */
export type BeforeSend = () => void;

export type Read = (params: Params) => Promise<string>;

/**
 * An open peripheral. Calls never overlap, but for `close`. Any rejection other than BadRequest and NoAnswer means that the
 * connection is broken: the agent closes it, and later opens another. No call may block the event loop.
 */
export interface Connection {
  /** The device file that a container which is given this peripheral gets, as the connector names it. */
  readonly deviceFile?: string;
  /** How long a call may wait, beyond the time limit, for a peripheral that is starting or still owes answers. */
  readonly settleMs?: number;
  /** It may miss its first requests unnoticed, and print a banner in place of an answer. */
  readonly mayStartDeaf?: boolean;
  /** Rejects if it has gone. Called at each sample, also where there is nothing to read. */
  check(): Promise<void>;
  /** `params` are those of a property or a metric. */
  read(params: Params, beforeSend?: BeforeSend): Promise<string>;
  /**
   * For a driver that gets several values with one request. It is given all that a sample will read, and sends nothing.
   * What it returns takes the place of `read` for that sample, under the same rules, and may answer from an earlier request.
   */
  readerFor?(sample: readonly Params[]): Read;
  write(params: Params, value: string, beforeSend?: BeforeSend): Promise<void>;
  /** Without it, an operation writes its data or else its param `value`, and reads if it has neither. */
  operate?(params: Params, data: string, beforeSend?: BeforeSend): Promise<string[]>;
  /** Safe to repeat and during a call, which it should end. Never throws. */
  close(): void;
}

/** Opens a peripheral, or rejects with the cause in an operator's words. */
export type Driver = (connector: Connector, context: DriverContext) => Promise<Connection>;
