import type { Publication } from '../aedes/contract.ts';

/** What keeping a message costs beside its text. */
const OVERHEAD_BYTES = 128;

/** A message that is kept for a while. */
export interface StoredMessage {
  readonly topic: string;
  /** In Latin-1. A small Buffer would hold on to the whole chunk or pool that it was cut from. */
  readonly payload: string;
  readonly qos: number;
}

export function store({ topic, payload, qos }: Publication): StoredMessage {
  return { topic, payload: payload.toString('latin1'), qos };
}

export function payloadOf({ payload }: StoredMessage): Buffer {
  return Buffer.from(payload, 'latin1');
}

export function sizeOf({ topic, payload }: StoredMessage | Publication): number {
  return topic.length + payload.length + OVERHEAD_BYTES;
}
