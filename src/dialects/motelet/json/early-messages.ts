import type { Connection } from '../../../broker/connection.ts';
import { messageFromJson } from '../../../protocol/json-envelopes.ts';

const MIB = 1024 * 1024;
/** Longer than a replica keeps a busy device when it stops. */
const KEEP_MS = 60_000;
const MAX_BYTES = { ofDevice: 4 * MIB, inAll: 64 * MIB };
/** What holding a message costs, with the connection that it came on. */
const OVERHEAD_BYTES = 8192;

export interface EarlyMessage {
  publisher: Connection;
  payload: Uint8Array;
}

interface Queue {
  messages: EarlyMessage[];
  bytes: number;
  expiry: NodeJS.Timeout;
}

function isOfStream(payload: Uint8Array): boolean {
  try {
    return messageFromJson(payload).sid !== 0;
  } catch {
    return false;
  }
}

/**
 * What JSON devices publish while they are not subscribed here. A script that publishes on connections of its
 * own sends a job's result to the new replica, while its subscription is still with the one that is stopping.
 */
export class EarlyMessages {
  readonly #byDevice = new Map<string, Queue>();
  #bytes = 0;

  hold(publisher: Connection, payload: Uint8Array): void {
    const { device } = publisher.identity;
    const bytes = payload.length + OVERHEAD_BYTES;
    const known = this.#byDevice.get(device);
    const fits = (known?.bytes ?? 0) + bytes <= MAX_BYTES.ofDevice && this.#bytes + bytes <= MAX_BYTES.inAll;
    if (!fits || !isOfStream(payload)) return;
    const queue = known ?? {
      messages: [],
      bytes: 0,
      expiry: setTimeout(() => this.take(device), KEEP_MS).unref(),
    };
    queue.messages.push({ publisher, payload: Buffer.from(payload) });
    queue.bytes += bytes;
    queue.expiry.refresh();
    this.#bytes += bytes;
    this.#byDevice.set(device, queue);
  }

  take(device: string): EarlyMessage[] {
    const queue = this.#byDevice.get(device);
    clearTimeout(queue?.expiry);
    this.#byDevice.delete(device);
    this.#bytes -= queue?.bytes ?? 0;
    return queue?.messages ?? [];
  }
}
