import type { MqttClient } from 'mqtt';
import { matchesFilter } from '../../../../src/protocol/topic-filter.ts';
import { StockHost, type HostListener } from '../../../../src/stock/host.ts';
import type { StockDialect } from '../../../../src/stock/interpreter.ts';
import type { Memos } from '../../../../src/stock/memo.ts';
import { connectClient, type BrokerLogin } from './broker-client.ts';
import { BrokerLink } from './broker-link.ts';
import type { FloodGuard } from './flood-guard.ts';
import { SITE_LIMITS } from './limits.ts';

/** What is retained has come when nothing of it has for this long, or at the latest after so many looks. */
const SETTLING = { quietMs: 250, maxLooks: 40 };

export interface SessionOptions {
  login: BrokerLogin;
  dialects: readonly StockDialect[];
  memos: Memos;
  floodGuard: FloodGuard;
  /** Hears nothing until the session has settled. */
  listener: HostListener;
  /** The host knows all that the broker had stored. */
  settled: () => void;
}

/** One connection to a site's broker, with a host of its own. So no value, and no command, outlasts a connection. */
export class BrokerSession {
  readonly host: StockHost;
  readonly link: BrokerLink;
  /** Resolves to why. */
  readonly ended: Promise<Error>;
  readonly #client: MqttClient;
  #onEnded: (cause: Error) => void = () => {};
  #settling: NodeJS.Timeout | undefined;
  #isSettled = false;

  constructor({ login, dialects, memos, floodGuard, listener, settled }: SessionOptions) {
    const tooLarge = `a message is over the limit of ${SITE_LIMITS.packetBytes} bytes`;
    const client = connectClient(login, (topic) => this.host.setProblem(topic, tooLarge));
    this.#client = client;
    this.ended = new Promise((resolve) => (this.#onEnded = resolve));
    this.link = new BrokerLink(client, {
      problem: (subject, problem) => this.host.setProblem(subject, problem),
      ended: (filter) => this.#dropUnclaimed(filter),
    });
    this.host = new StockHost({
      link: this.link,
      dialects,
      memos,
      listener: {
        thingChanged: (thing, what) => this.#isSettled && listener.thingChanged(thing, what),
        changed: () => this.#isSettled && listener.changed(),
      },
    });
    client.on('error', (error) => this.close(error));
    client.on('close', () => this.close(new Error('the broker has closed the connection')));
    client.on('connect', () => this.#start(settled));
    client.stream.on('drain', () => this.host.poke());
    client.on('message', (topic, payload, { retain }) => {
      if (this.host.closed.aborted) return;
      const flood = floodGuard.charge(topic, payload.length);
      if (flood) return this.close(flood);
      const message = { topic, payload, isRetained: retain };
      this.link.received(message);
      this.host.receive(message);
    });
  }

  /** Safe to repeat. */
  close(cause: Error): void {
    if (this.host.closed.aborted) return;
    this.#isSettled = false;
    clearInterval(this.#settling);
    this.host.close('the connection to the broker has ended');
    this.#client.end(true);
    this.#onEnded(cause);
  }

  /** They would pass for the latest with whoever listens there later. */
  #dropUnclaimed(filter: string): void {
    const { unclaimed } = this.host;
    for (const { topic } of unclaimed.values()) if (matchesFilter(filter, topic)) unclaimed.delete(topic);
  }

  #start(settled: () => void): void {
    if (this.host.closed.aborted) return;
    try {
      this.host.start();
    } catch (error) {
      return this.close(error as Error);
    }
    let looks = 0;
    let progress = -1;
    this.#settling = setInterval(() => {
      const isQuiet = this.link.isSubscribed && this.link.progress === progress;
      ({ progress } = this.link);
      if (!isQuiet && ++looks < SETTLING.maxLooks) return;
      clearInterval(this.#settling);
      this.#isSettled = true;
      settled();
    }, SETTLING.quietMs).unref();
  }
}
