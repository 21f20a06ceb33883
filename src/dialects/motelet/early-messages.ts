import type { Connection } from '../../broker/connection.ts';
import { messageFromJson } from '../../protocol/json-envelopes.ts';

const MIB = 1024 * 1024;
/** Longer than a replica keeps a busy device when it stops. */
const KEEP_MS = 60_000;
const MAX_BYTES = { ofDevice: 4 * MIB, inAll: 64 * MIB };
/** What holding a message costs, with the connection that it came on. */
const OVERHEAD_BYTES = 8192;

interface Held {
  messages: { publisher: Connection; payload: Uint8Array }[];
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
  readonly #byDevice = new Map<string, Held>();
  #bytes = 0;

  hold(publisher: Connection, payload: Uint8Array): void {
    const { device } = publisher.identity;
    const bytes = payload.length + OVERHEAD_BYTES;
    const known = this.#byDevice.get(device);
    const fits = (known?.bytes ?? 0) + bytes <= MAX_BYTES.ofDevice && this.#bytes + bytes <= MAX_BYTES.inAll;
    if (!fits || !isOfStream(payload)) return;
    const held = known ?? {
      messages: [],
      bytes: 0,
      expiry: setTimeout(() => this.take(device), KEEP_MS).unref(),
    };
    held.messages.push({ publisher, payload: Buffer.from(payload) });
    held.bytes += bytes;
    held.expiry.refresh();
    this.#bytes += bytes;
    this.#byDevice.set(device, held);
  }

  take(device: string): Held['messages'] {
    const held = this.#byDevice.get(device);
    clearTimeout(held?.expiry);
    this.#byDevice.delete(device);
    this.#bytes -= held?.bytes ?? 0;
    return held?.messages ?? [];
  }
}
