import type { Headers } from './header-blocks.ts';

// Numbers in brackets are sections of the SPDY/3 draft.
export const FRAME_HEAD_BYTES = 8;
export const CONTROL_BIT = 0x8000;
export const VERSION = 3;
export const FIN = 1;
export const CONTROL = { synStream: 1, synReply: 2, reset: 3, ping: 6, goAway: 7, headers: 8 } as const;
const CANCEL = 5;

export type Frame =
  | { type: 'data'; id: number; fin: boolean; bytes: Buffer }
  | { type: 'open'; id: number; fin: boolean; headers: Headers }
  | { type: 'reply'; id: number; fin: boolean }
  | { type: 'reset'; id: number }
  | { type: 'ping'; id: number }
  | { type: 'go-away' };

/** [2.2.2] The payload follows separately, so that it need not be copied. */
export function dataHead(id: number, length: number, flags = 0): Buffer {
  const head = Buffer.allocUnsafe(FRAME_HEAD_BYTES);
  head.writeUInt32BE(id, 0);
  head.writeUInt8(flags, 4);
  head.writeUIntBE(length, 5, 3);
  return head;
}

/** [2.2.1] */
export function controlFrame(type: number, words: number[], rest: Buffer = Buffer.alloc(0)): Buffer {
  const frame = Buffer.alloc(FRAME_HEAD_BYTES + 4 * words.length + rest.length);
  frame.writeUInt16BE(CONTROL_BIT | VERSION, 0);
  frame.writeUInt16BE(type, 2);
  frame.writeUIntBE(frame.length - FRAME_HEAD_BYTES, 5, 3);
  words.forEach((word, index) => frame.writeUInt32BE(word, FRAME_HEAD_BYTES + 4 * index));
  rest.copy(frame, frame.length - rest.length);
  return frame;
}

export function openFrame(id: number, headerBlock: Buffer): Buffer {
  return controlFrame(CONTROL.synStream, [id, 0], Buffer.concat([Buffer.alloc(2), headerBlock]));
}

export function replyFrame(id: number, headerBlock: Buffer): Buffer {
  return controlFrame(CONTROL.synReply, [id], headerBlock);
}

export function resetFrame(id: number): Buffer {
  return controlFrame(CONTROL.reset, [id, CANCEL]);
}

export function pingFrame(id: number): Buffer {
  return controlFrame(CONTROL.ping, [id]);
}
