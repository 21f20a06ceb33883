import type { TopicSpace } from '../../broker/topic-space.ts';
import type { HostLink } from '../../stock/link.ts';
import type { StockMessage } from '../../stock/message.ts';

/** A host's way into a login's topic space, where it hears everything. */
export class SpaceLink implements HostLink {
  readonly isShared = false;
  /** The device has been told that it may sleep, so what is sent now might be lost. */
  isGoingToSleep = false;
  readonly #space: TopicSpace;

  constructor(space: TopicSpace) {
    this.#space = space;
  }

  get progress(): number {
    const { received, sent } = this.#space.traffic;
    return received + sent;
  }

  listen(): void {}

  reaches(topic: string): boolean {
    return !this.isGoingToSleep && this.#space.hasSubscriber(topic);
  }

  publish(topic: string, payload: Buffer, retain: boolean): void {
    this.#space.publish(topic, payload, retain);
  }

  retained(topic: string): StockMessage | undefined {
    const message = this.#space.retained(topic);
    return message && { topic, payload: message.payload, isRetained: true };
  }
}
