import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import {
  BadRequest,
  type Connection,
  type Params,
} from '../../devices/agent/peripherals/driver-kit/driver.ts';
import type { Context } from '../support/suite.ts';

export interface Asked {
  id: number;
  unit: number;
  code: number;
  address: number;
  /** Or what else follows the address. */
  count: number;
}

/** A number is an exception. */
type Fault = number | 'ignore' | 'hang up' | undefined | void;

/** A Modbus TCP gateway. Holding register N of unit U begins as 1000 U + N. `before` is awaited for each request. */
export async function modbusGateway(
  context: Context,
  before: (asked: Asked) => Fault | Promise<Fault> = () => {},
) {
  const written = new Map<number, number>();
  const log: Asked[] = [];
  const sockets: Socket[] = [];
  const holding = (unit: number, address: number) =>
    written.get(1000 * unit + address) ?? 1000 * unit + address;

  /** In two pieces, as TCP may deliver it. */
  function answer(id: number, body: number[], socket = sockets.at(-1)!) {
    socket.write(Buffer.of(id >> 8, id, 0, 0, 0));
    socket.write(Buffer.of(body.length, ...body));
  }

  async function serve(socket: Socket, frame: Buffer) {
    const [id = 0, , , , address = 0, count = 0, or = 0] = new Uint16Array(
      Uint8Array.from(Buffer.from(frame).swap16()).buffer,
    );
    const [unit = 0, code = 0] = frame.subarray(6);
    const asked = { id, unit, code, address, count };
    log.push(asked);
    const fault = await before(asked);
    if (fault === 'hang up') socket.destroy();
    if (typeof fault === 'number') answer(id, [unit, code | 0x80, fault], socket);
    if (fault !== undefined) return;
    if (code === 3) {
      const values = [...Array(count).keys()].map((at) => holding(unit, address + at));
      return answer(id, [unit, 3, 2 * count, ...values.flatMap((value) => [value >> 8, value])], socket);
    }
    written.set(1000 * unit + address, code === 6 ? count : (holding(unit, address) & count) | (or & ~count));
    answer(id, [...frame.subarray(6)], socket);
  }

  const server = createServer({ noDelay: true }, (socket) => {
    let rest = Buffer.alloc(0);
    sockets.push(socket);
    socket.on('error', () => {});
    socket.on('data', (data) => {
      for (
        rest = Buffer.concat([rest, data]);
        rest.length >= 6 + (rest[5] ?? 0);
        rest = rest.subarray(6 + rest[5]!)
      )
        void serve(socket, rest.subarray(0, 6 + rest[5]!));
    });
  }).listen(0, '127.0.0.1');
  context.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, 'listening');
  return {
    target: `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`,
    log,
    sockets,
    holding,
    answer,
  };
}

/** As the worker reads one, with the message of a BadRequest in place of its value. */
export async function sampleOf(connection: Connection, sample: Params[]) {
  const read = connection.readerFor!(sample);
  const values: string[] = [];
  for (const params of sample)
    values.push(
      await read(params).catch((error) =>
        error instanceof BadRequest ? error.message : Promise.reject(error),
      ),
    );
  return values;
}
