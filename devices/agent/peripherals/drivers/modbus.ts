// Modbus TCP and RTU.
import type { Connection, Connector, DriverContext, Params, Read } from '../driver-kit/driver.ts';
import { choice, integer, quoted, refuseUnknown } from '../driver-kit/params.ts';
import { PORT_PARAMS } from '../driver-kit/serial-port.ts';
import { failureOf } from '../modbus/exceptions.ts';
import type { Link } from '../modbus/link.ts';
import { type Point, pointFrom } from '../modbus/point.ts';
import { quirksOf } from '../modbus/quirks.ts';
import { readBlock, valueIn } from '../modbus/read.ts';
import { openRtuLink } from '../modbus/rtu-link.ts';
import { Sample, type Unit } from '../modbus/sample.ts';
import { MAX_READ } from '../modbus/spans.ts';
import { openTcpLink } from '../modbus/tcp-link.ts';
import { rawOf, sendWrite } from '../modbus/write.ts';

const UNIT_PARAMS = ['unit', 'responseMs', 'maxCount', 'maxGap', 'maskWrite'];
/** Each request has its own time limit. A call may make several, and the waits for other units are not its fault. */
const SETTLE_MS = 300_000;

export async function openModbus(connector: Connector, context: DriverContext): Promise<Connection> {
  const { target, params } = connector;
  const limits = {
    maxCount: integer(params, 'maxCount', [1, MAX_READ.coil], MAX_READ.coil),
    maxGap: integer(params, 'maxGap', [0, MAX_READ.coil], 0),
  };
  const mayMaskWrite = choice(params, 'maskWrite', ['true', 'false']) === 'true';
  const link = await openLink(connector, context);
  const quirks = quirksOf(connector, context.access);
  if (!mayMaskWrite) quirks.hasMaskWrite = false;
  return {
    deviceFile: target.startsWith('/') ? target : undefined,
    settleMs: SETTLE_MS,
    check: async () => link.check(),
    async read(params, beforeSend) {
      const point = pointFrom(params);
      const reading = link.inTurn((request) => readBlock(request, point, beforeSend));
      return valueIn(await about(point, reading), point);
    },
    readerFor: (sample) => readerFor({ link, quirks, limits }, sample),
    async write(params, value, beforeSend) {
      const point = pointFrom(params);
      const write = { point, raw: rawOf(point, value), beforeSend };
      const writing = link.inTurn((request) => sendWrite(request, write, quirks));
      await about(point, writing);
    },
    close: () => link.close(),
  };
}

function openLink(connector: Connector, context: DriverContext): Promise<Link> {
  const { method, target, params } = connector;
  if (target.startsWith('tcp://') && method !== 'modbus-rtu') {
    refuseUnknown(params, UNIT_PARAMS);
    return openTcpLink(connector, integer(params, 'unit', [0, 255], 1), context);
  }
  if (target.startsWith('/') && method !== 'modbus-tcp') {
    refuseUnknown(params, [...UNIT_PARAMS, ...PORT_PARAMS]);
    return openRtuLink(connector, integer(params, 'unit', [1, 247], 1), context);
  }
  throw new Error(
    `${quoted(target)} is no target for ${method}: Modbus TCP takes tcp://HOST[:PORT], and RTU the path of a serial port`,
  );
}

function readerFor(unit: Unit, wanted: readonly Params[]): Read {
  const points = wanted.flatMap((params) => {
    try {
      return pointFrom(params);
    } catch {
      // It is said when that value is read.
      return [];
    }
  });
  const sample = new Sample(unit, points);
  return async (params) => {
    const point = pointFrom(params);
    return valueIn(await about(point, sample.blockWith(point)), point);
  };
}

function about<T>({ table, address }: Point, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => Promise.reject(failureOf(`${table} ${address}`, cause)));
}
