import { NoAnswer, type BeforeSend } from '../driver-kit/driver.ts';
import type { Request } from './link.ts';
import type { Point } from './point.ts';
import type { Range } from './spans.ts';

/** What one request has brought. */
export interface Block {
  address: number;
  bytes: Buffer;
}

const METHODS = {
  holding: 'readHoldingRegisters',
  input: 'readInputRegisters',
  coil: 'readCoils',
  discrete: 'readDiscreteInputs',
} as const;

export async function readBlock(request: Request, range: Range, beforeSend?: BeforeSend): Promise<Block> {
  const { table, address, count } = range;
  const dataBytes = table === 'holding' || table === 'input' ? 2 * count : Math.ceil(count / 8);
  const { buffer } = await request<{ buffer: Buffer }>((client) => client[METHODS[table]](address, count), {
    beforeSend,
    dataBytes,
  });
  if (buffer.length !== dataBytes) throw new NoAnswer('the answer has the wrong length');
  return { address, bytes: buffer };
}

export function valueIn(block: Block, { address, count, codec }: Point): string {
  const at = address - block.address;
  if (codec) return codec.decode(block.bytes.subarray(2 * at, 2 * (at + count)));
  return String(((block.bytes.readUInt8(at >> 3) >> (at & 7)) & 1) === 1);
}
