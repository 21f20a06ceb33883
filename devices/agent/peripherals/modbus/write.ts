import { BadRequest, Refused, type BeforeSend } from '../driver-kit/driver.ts';
import { booleanOf } from '../driver-kit/params.ts';
import { exceptionIn, ILLEGAL_FUNCTION, isFromUnit } from './exceptions.ts';
import type { Client, Request } from './link.ts';
import type { Point } from './point.ts';
import type { Quirks } from './quirks.ts';
import { readBlock } from './read.ts';

/** Modbus application protocol, 6.12. */
const MAX_WRITTEN_REGISTERS = 123;

/** A checked value, as it is to be sent. */
export interface Write {
  point: Point;
  raw: Buffer | boolean;
  beforeSend?: BeforeSend;
}

export function rawOf({ table, codec, count }: Point, value: string): Write['raw'] {
  if (table === 'input' || table === 'discrete') throw new BadRequest(`the ${table} table cannot be written`);
  if (count > MAX_WRITTEN_REGISTERS)
    throw new BadRequest(`a count of over ${MAX_WRITTEN_REGISTERS} cannot be written in one request`);
  return codec ? codec.encode(value) : booleanOf(value);
}

export function sendWrite(request: Request, write: Write, quirks: Quirks): Promise<void> {
  const { codec, writeMultiple } = write.point;
  if (codec?.mask === undefined) return writeWhole(request, write);
  return writeMultiple || quirks.hasMaskWrite === false
    ? readModifyWrite(request, write)
    : maskWrite(request, write, quirks);
}

function writeWhole(request: Request, write: Write): Promise<void> {
  const { raw, point } = write;
  const { address, writeMultiple } = point;
  return confirmed(request, write, (client) => {
    if (typeof raw === 'boolean')
      return writeMultiple ? client.writeCoils(address, [raw]) : client.writeCoil(address, raw);
    if (writeMultiple || raw.length > 2) return client.writeRegisters(address, raw);
    return client.writeRegister(address, raw.readUInt16BE());
  });
}

/** The register is to become `(register & and) | or`. */
function masksOf({ point, raw }: Write): { and: number; or: number } {
  return { and: ~(point.codec?.mask ?? 0) & 0xffff, or: (raw as Buffer).readUInt16BE() };
}

async function readModifyWrite(request: Request, write: Write): Promise<void> {
  const { and, or } = masksOf(write);
  const { bytes } = await readBlock(request, write.point);
  const raw = Buffer.alloc(2);
  raw.writeUInt16BE((bytes.readUInt16BE() & and) | or);
  await writeWhole(request, { ...write, raw });
}

async function maskWrite(request: Request, write: Write, quirks: Quirks): Promise<void> {
  const { point } = write;
  const { and, or } = masksOf(write);
  // Some units ignore a function that they lack. That can be told from a dead one only if it has just answered.
  if (quirks.hasMaskWrite === undefined)
    await readBlock(request, point).catch((error: unknown) => isFromUnit(error) || Promise.reject(error));
  let wasSent = false;
  try {
    await confirmed(request, write, (client) => {
      wasSent = true;
      return client.maskWriteRegister(point.address, and, or);
    });
    quirks.hasMaskWrite = true;
  } catch (error) {
    if (exceptionIn(error) === ILLEGAL_FUNCTION) {
      quirks.hasMaskWrite = false;
      return afterRefusal(request, write);
    }
    // It may have acted, so only a later write goes the other way.
    if (wasSent && !isFromUnit(error)) quirks.hasMaskWrite ??= false;
    throw error;
  }
}

/** The refused mask write has done nothing, so the outcome is known until the next write has left. */
async function afterRefusal(request: Request, write: Write): Promise<void> {
  let wasSent = false;
  function beforeSend(): void {
    write.beforeSend?.();
    wasSent = true;
  }
  await readModifyWrite(request, { ...write, beforeSend }).catch((error: Error) => {
    throw wasSent ? error : new Refused(`it has no mask write, and nothing was written: ${error.message}`);
  });
}

async function confirmed(
  request: Request,
  { point, beforeSend }: Write,
  send: (client: Client) => Promise<{ address: number }>,
): Promise<void> {
  const answer = await request(send, { beforeSend, dataBytes: 2 * point.count });
  if (answer.address !== point.address) throw new BadRequest(`the answer is about ${answer.address}`);
}
