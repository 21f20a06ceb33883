import type { Traffic } from '../broker/connection.ts';
import type { DeviceSession } from '../session/device-session.ts';

/** Less than this is not worth a write of its own. */
const NOTABLE_BYTES = 64 * 1024;

function total({ received, sent }: Traffic): number {
  return received + sent;
}

/** A device's bytes over all its links, carried on from what its EdgeDevice last showed. */
export class TrafficCount {
  /** Work, as opposed to pings and usage reports, has ended since the count was last shown. */
  hasWorked = false;
  #before: Traffic = { received: 0, sent: 0 };

  restore({ received = 0, sent = 0 }: Partial<Traffic> = {}): void {
    this.#before = { received, sent };
  }

  with(session: DeviceSession | undefined): Traffic {
    const { received = 0, sent = 0 } = session?.traffic ?? {};
    return { received: this.#before.received + received, sent: this.#before.sent + sent };
  }

  close(session: DeviceSession): void {
    this.#before = this.with(session);
  }

  isWorthShowing(session: DeviceSession | undefined, shown: Traffic | undefined): boolean {
    return this.hasWorked && total(this.with(session)) - (shown ? total(shown) : 0) >= NOTABLE_BYTES;
  }
}

/** All links of this process together. */
export class Meter {
  links = 0;
  readonly #open = new Set<DeviceSession>();
  readonly #ended = new TrafficCount();

  get bytes(): Traffic {
    const sum = this.#ended.with(undefined);
    for (const { traffic } of this.#open) {
      sum.received += traffic.received;
      sum.sent += traffic.sent;
    }
    return sum;
  }

  begin(session: DeviceSession): void {
    this.links++;
    this.#open.add(session);
  }

  end(session: DeviceSession): void {
    if (this.#open.delete(session)) this.#ended.close(session);
  }
}
