import type { Traffic } from '../broker/connection.ts';
import { addTraffic } from '../node/traffic.ts';
import type { DeviceSession } from '../session/device-session.ts';

/** All sessions of this process together. */
export class Meter {
  readonly #open = new Set<DeviceSession>();
  #ended: Traffic = { received: 0, sent: 0 };
  #sessions = 0;

  /** Those that have begun. */
  get sessions(): number {
    return this.#sessions;
  }

  get bytes(): Traffic {
    return [...this.#open].reduce((sum, { traffic }) => addTraffic(sum, traffic), this.#ended);
  }

  count(session: DeviceSession): void {
    this.#sessions++;
    this.#open.add(session);
    const end = (): void => this.#end(session);
    session.nodeInfo$.subscribe({ complete: end, error: end });
  }

  #end(session: DeviceSession): void {
    this.#open.delete(session);
    this.#ended = addTraffic(this.#ended, session.traffic);
  }
}
