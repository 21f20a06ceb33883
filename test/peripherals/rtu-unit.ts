import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '../support/suite.ts';
import { pseudoTerminal } from './driver-bench.ts';

const crc16: (bytes: Buffer) => number = createRequire(import.meta.url)('modbus-serial/utils/crc16');

export interface Habits {
  /** What it does with a read of discrete inputs. */
  probe?: 'answers' | 'refuses' | 'ignores';
  /** Awaited before each read or write is answered. With 'miss', it never is. */
  before?: (index: number, request: Buffer) => Promise<unknown> | 'miss' | undefined;
}

/** Every unit on an RTU bus. They answer one request at a time, and holding register N holds 100 + N. */
export async function rtuUnits(context: Context, { probe = 'answers', before }: Habits = {}) {
  const { path, heard, say } = await pseudoTerminal(context);
  const writes: number[] = [];
  const counts = { requests: 0 };
  let busy = Promise.resolve();
  let received = Buffer.alloc(0);

  function answer(...bytes: number[]) {
    const crc = crc16(Buffer.from(bytes));
    say(Buffer.of(...bytes, crc & 0xff, crc >> 8));
  }

  async function serve(request: Buffer) {
    const [unit = 0, code = 0, , address = 0] = request;
    const same = [...request.subarray(0, 6)];
    if (code === 2 && probe === 'answers') answer(unit, 2, 1, 0);
    if (code === 2 && probe === 'refuses') answer(unit, 0x82, 1);
    if (code === 2) return;
    if (code === 6) writes.push(request.readUInt16BE(4));
    if ((await before?.(counts.requests++, request)) === 'miss') return;
    if (address === 99) answer(unit, code | 0x80, 2);
    else if (code === 6) answer(...same);
    else answer(unit, 3, 2, 0, 100 + address);
    await sleep(10);
  }

  heard.on('data', (data: Buffer) => {
    for (received = Buffer.concat([received, data]); received.length >= 8; received = received.subarray(8)) {
      const request = received.subarray(0, 8);
      busy = busy.then(() => serve(request));
    }
  });
  return { path, writes, counts };
}
