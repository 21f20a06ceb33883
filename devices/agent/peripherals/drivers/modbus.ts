// Modbus TCP and RTU.
import {
  BadRequest,
  NoAnswer,
  Refused,
  type BeforeSend,
  type Connection,
  type Connector,
  type DriverContext,
  type Params,
} from '../driver-kit/driver.ts';
import type { Client, Link } from '../modbus/link.ts';
import { type Codec, codecFrom, REGISTER_PARAMS } from '../modbus/registers.ts';
import { openRtuLink } from '../modbus/rtu-link.ts';
import { openTcpLink } from '../modbus/tcp-link.ts';
import { booleanOf, choice, integer, quoted, refuseUnknown } from '../driver-kit/params.ts';
import { PORT_PARAMS } from '../driver-kit/serial-port.ts';

interface Point {
  table: 'holding' | 'input' | 'coil' | 'discrete';
  address: number;
  /** Undefined for a coil or a discrete input. */
  codec: Codec | undefined;
  /** Some units only know the functions that write several. */
  writeMultiple: boolean;
}

const POINT_PARAMS = ['table', 'address', 'writeMultiple'];
/** With these exceptions, a gateway says that it cannot reach the unit. */
const UNREACHABLE = [10, 11];
/** With these, the unit may have done some of it, or be at it still. */
const UNFINISHED = [4, 5];

export async function openModbus(connector: Connector, context: DriverContext): Promise<Connection> {
  const link = await openLink(connector, context);
  return {
    deviceFile: connector.target.startsWith('/') ? connector.target : undefined,
    settleMs: link.settleMs,
    check: async () => link.check(),
    read: async (params, beforeSend) => read(link, pointFrom(params), beforeSend),
    write: async (params, value, beforeSend) => write(link, pointFrom(params), value, beforeSend),
    close: () => link.close(),
  };
}

function openLink(connector: Connector, context: DriverContext): Promise<Link> {
  const { method, target, params } = connector;
  if (target.startsWith('tcp://') && method !== 'modbus-rtu') {
    refuseUnknown(params, ['unit']);
    return openTcpLink(target, integer(params, 'unit', [0, 255], 1), context);
  }
  if (target.startsWith('/') && method !== 'modbus-tcp') {
    refuseUnknown(params, ['unit', ...PORT_PARAMS, 'responseMs']);
    return openRtuLink(connector, integer(params, 'unit', [1, 247], 1), context);
  }
  throw new Error(
    `${quoted(target)} is no target for ${method}: Modbus TCP takes tcp://HOST[:PORT], and RTU the path of a serial port`,
  );
}

function pointFrom(params: Params): Point {
  refuseUnknown(params, [...POINT_PARAMS, ...REGISTER_PARAMS]);
  const table = choice(params, 'table', ['holding', 'input', 'coil', 'discrete']);
  const codec = table === 'holding' || table === 'input' ? codecFrom(params) : undefined;
  if (!codec) {
    refuseUnknown(params, [...POINT_PARAMS, 'type']);
    choice(params, 'type', ['bool']);
  }
  return {
    table,
    codec,
    address: integer(params, 'address', [0, 65_536 - (codec?.count ?? 1)]),
    writeMultiple: choice(params, 'writeMultiple', ['false', 'true']) === 'true',
  };
}

async function read(link: Link, point: Point, beforeSend?: BeforeSend): Promise<string> {
  const { table, address, codec } = point;
  const method = (
    {
      holding: 'readHoldingRegisters',
      input: 'readInputRegisters',
      coil: 'readCoils',
      discrete: 'readDiscreteInputs',
    } as const
  )[table];
  const { buffer } = await request<{ buffer: Buffer }>(link, point, beforeSend, (client) =>
    client[method](address, codec?.count ?? 1),
  );
  if (buffer.length !== (codec ? 2 * codec.count : 1))
    throw new BadRequest(`${table} ${address}: the answer has the wrong length`);
  return codec ? codec.decode(buffer) : String((buffer.readUInt8() & 1) === 1);
}

async function write(link: Link, point: Point, value: string, beforeSend?: BeforeSend): Promise<void> {
  const { table, address, codec, writeMultiple } = point;
  if (table === 'input' || table === 'discrete') throw new BadRequest(`the ${table} table cannot be written`);
  const raw = codec ? codec.encode(value) : booleanOf(value);
  const answer = await request<{ address: number }>(link, point, beforeSend, (client) => {
    if (typeof raw === 'boolean')
      return writeMultiple ? client.writeCoils(address, [raw]) : client.writeCoil(address, raw);
    if (writeMultiple || raw.length > 2) return client.writeRegisters(address, raw);
    return client.writeRegister(address, raw.readUInt16BE());
  });
  if (answer.address !== address)
    throw new BadRequest(`${table} ${address}: the answer is about ${answer.address}`);
}

async function request<T>(
  link: Link,
  { table, address }: Point,
  beforeSend: BeforeSend | undefined,
  send: (client: Client) => Promise<T>,
): Promise<T> {
  try {
    return await link.request(send, beforeSend);
  } catch (cause) {
    // Not all that modbus-serial throws is an Error.
    const { message, modbusCode } = cause as { message: string; modbusCode?: number };
    throw new (failureFor(cause, modbusCode))(`${table} ${address}: ${message}`, { cause });
  }
}

/** An exception is the unit's answer, over a sound link. */
function failureFor(
  cause: unknown,
  exception?: number,
): new (message: string, options: ErrorOptions) => Error {
  if (exception === undefined)
    return [NoAnswer, BadRequest].find((Failure) => cause instanceof Failure) ?? Error;
  if (UNREACHABLE.includes(exception)) return Error;
  return UNFINISHED.includes(exception) ? BadRequest : Refused;
}
