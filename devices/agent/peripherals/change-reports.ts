import type { wire } from '../../../src/protocol/envelope.ts';
import { hasMoved } from '../../../src/protocol/readings.ts';

type Status = wire.PeripheralStatusMsg.$Properties;

/** Decides what of a peripheral's status is worth the link, and when. */
export class ChangeReports {
  #sent: Status = {};
  #sentAt = -Infinity;
  #wasWritten = false;

  /** The gateway has been given all of this. */
  sentWhole(status: Status): Status {
    this.#sent = status;
    this.#sentAt = performance.now();
    return status;
  }

  /** A desired value has been written and read back. */
  written(): void {
    this.#wasWritten = true;
  }

  /**
   * Sends what is due, if anything. Another state, a first value and a desired one that is reached do not wait.
   * Returns false if `send` does, and what it refused is then still news.
   */
  offer(
    status: Status,
    { properties, reportMs }: wire.PeripheralEnsureCmd,
    send: (news: Status) => boolean,
  ): boolean {
    const wasWritten = this.#wasWritten;
    const sent = this.#sent.properties ?? {};
    const values = status.properties ?? {};
    const sentValue = (name: string): string | undefined =>
      Object.hasOwn(sent, name) ? sent[name] : undefined;
    const changed = properties.filter(
      ({ name, deadBand }) =>
        Object.hasOwn(values, name) && hasMoved(values[name], sentValue(name), wasWritten ? 0 : deadBand),
    );
    const isUrgent =
      wasWritten ||
      status.state !== this.#sent.state ||
      changed.some(({ name }) => sentValue(name) === undefined);
    const isNews =
      changed.length > 0 || status.state !== this.#sent.state || status.message !== this.#sent.message;
    if (isNews && (isUrgent || performance.now() >= this.#sentAt + reportMs)) {
      const news = Object.fromEntries(changed.map(({ name }) => [name, values[name] ?? '']));
      if (!send({ ...status, properties: news, revision: undefined })) return false;
      this.sentWhole({ ...status, properties: { ...sent, ...news } });
    }
    this.#wasWritten = false;
    return true;
  }
}
