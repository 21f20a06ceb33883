import type { SpaceMessage, TopicSpace } from '../../broker/topic-space.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import { FLOOD_LIMITS } from '../../session/flooding.ts';
import type { NodeInfoUpdate } from '../../session/node-info.ts';
import type { SleepFacet } from '../../session/power.ts';
import { StockHost, type HostListener, type ThingChange } from '../../stock/host.ts';
import type { StockDialect } from '../../stock/interpreter.ts';
import type { KnownThing } from '../../stock/known-thing.ts';
import { Memos } from '../../stock/memo.ts';
import type { DescriptionStore, Owner } from './description-store.ts';
import { EarlyMessages } from './early-messages.ts';
import { JobRecords } from './jobs/job-records.ts';
import { StockJobs } from './jobs/jobs-facet.ts';
import { NodeReporter } from './node-reporter.ts';
import { StockPeripherals } from './peripherals-facet.ts';
import { SpaceLink } from './space-link.ts';

/** Each of these in a message counts as one message more, as in our own protocol. */
const MESSAGE_BYTES = 4096;
/** A bridge speaks for many. It may send a device's allowance again for each of so many properties. */
const PROPERTIES_PER_ALLOWANCE = 200;

export interface SpaceOptions {
  space: TopicSpace;
  owner: Owner;
  store: DescriptionStore;
  dialects: readonly StockDialect[];
  /** The EdgeDevice names them, so they need not be recognised. */
  isNamed: boolean;
  /** Those that its status lists from earlier sessions. */
  shownTopics?: string[];
}

export interface SpaceEvents {
  nodeInfo(update: NodeInfoUpdate): void;
  worked(): void;
  flooded(): void;
}

/** A topic space whose stored descriptions have been read: its host, and the facets on that. */
export class ServedSpace implements HostListener, SleepFacet {
  readonly peripherals: StockPeripherals;
  readonly jobs: StockJobs;
  readonly #host: StockHost;
  readonly #link: SpaceLink;
  readonly #reporter: NodeReporter;
  readonly #events: SpaceEvents;
  readonly #early: EarlyMessages;
  readonly #unasked = new TokenBucket(FLOOD_LIMITS.unaskedRate);
  #allowSleep: (() => void) | undefined;

  constructor(
    { space, owner, store, dialects, isNamed, shownTopics }: SpaceOptions,
    stored: Map<string, string>,
    events: SpaceEvents,
  ) {
    const onWrite = (problem: string | undefined): boolean => {
      this.#host.setProblem('storing its descriptions', problem);
      return !this.#host.closed.aborted;
    };
    const memos = new Memos(stored, (key) => store.change(owner, key, memos.entries.get(key), onWrite));
    const records = new JobRecords(memos.of('jobs'), () => store.flush(owner));
    this.#events = events;
    this.#link = new SpaceLink(space);
    const host = (this.#host = new StockHost({ link: this.#link, dialects, memos, listener: this }));
    this.#reporter = new NodeReporter(host, (update) => events.nodeInfo(update), shownTopics);
    this.#early = new EarlyMessages(host.unclaimed);
    this.peripherals = new StockPeripherals(host, this.#early);
    this.jobs = new StockJobs({ host, deviceName: owner.name, records, openedAt: performance.now() }, () =>
      events.worked(),
    );
    host.start();
    if (isNamed) for (const dialect of dialects) host.use(dialect);
    this.jobs.resume();
  }

  get isRequested(): boolean {
    return this.#allowSleep !== undefined;
  }

  /** The first of these makes the device count as connected. */
  report(): void {
    this.#reporter.flush();
  }

  /** `isAnew` unless the client only joins others, as a script that publishes one value does. */
  joined(will: SpaceMessage | undefined, isAnew: boolean): void {
    this.#link.isGoingToSleep = false;
    this.#host.joined(will);
    this.peripherals.applyDesired(isAnew);
  }

  subscribed(filter: string): void {
    this.#host.subscribed(filter);
    this.#reporter.subscribed(filter);
    this.peripherals.applyDesired(false);
  }

  message(message: SpaceMessage): void {
    const host = this.#host;
    const allowances = 1 + host.things.propertyCount / PROPERTIES_PER_ALLOWANCE;
    const cost = 1 + Math.floor(message.payload.length / MESSAGE_BYTES);
    // One packet may be larger than the whole allowance, so it is the next that counts as too much.
    if (this.#unasked.spend(0) > 0) return this.#events.flooded();
    this.#unasked.spend(Math.min(cost, FLOOD_LIMITS.unaskedRate.burst / 4) / allowances);
    const earlier = host.unclaimed.get(message.topic);
    if (earlier) this.#early.superseded(earlier);
    if (host.receive(message)) this.#reporter.claimed(message.topic);
    else this.#reporter.unclaimed(message.topic, !earlier);
  }

  claimed(topic: string): void {
    this.#reporter.claimed(topic);
  }

  thingChanged(thing: KnownThing, what: ThingChange): void {
    this.peripherals.thingChanged(thing, what);
    if (what !== 'value') this.#reporter.changed();
  }

  changed(): void {
    this.#reporter.changed();
  }

  requestSleep(allow: () => void): void {
    this.#allowSleep = allow;
    this.#events.nodeInfo({ info: {}, isFull: false });
  }

  /** The device ends the connection itself, which on a slow link is the only safe time. */
  allow(): void {
    const allow = this.#allowSleep;
    this.#allowSleep = undefined;
    void this.peripherals.written().then(() => {
      if (!allow || this.#host.closed.aborted) return;
      allow();
      this.#link.isGoingToSleep = true;
    });
  }

  /** With `isHeard`, the gateway is first told what has been waiting. */
  close(why: string, isHeard: boolean): void {
    if (isHeard) this.#reporter.flush();
    this.#host.close(why);
    this.jobs.stopAll();
    this.peripherals.close();
    this.#early.close();
  }
}
