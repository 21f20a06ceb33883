// The way into this folder, and into src/stock. It is imported when the first Peripheral asks for it.
import type { wire } from '../../../../src/protocol/envelope.ts';
import { TokenBucket } from '../../../../src/protocol/token-bucket.ts';
import { MAX_DISCOVERED, MAX_THINGS_BYTES } from '../../../../src/protocol/vocabulary.ts';
import { forgetIfGone } from '../../../../src/stock/commands.ts';
import type { ThingChange } from '../../../../src/stock/host.ts';
import type { KnownThing } from '../../../../src/stock/known-thing.ts';
import { CommandError } from '../../../client/device.ts';
import { siteRoleOf } from '../site-methods.ts';
import { BrokerWorker, type BrokerListener } from './broker-worker.ts';
import { SITE_LIMITS } from './limits.ts';
import type { SiteContext, SiteWorker, Spec } from './site-worker.ts';
import { addressOf, keyOf, type ThingAddress } from './thing-address.ts';
import { ThingCatalogue } from './thing-catalogue.ts';
import { ThingWorker, type ThingOwner } from './thing-worker.ts';

/** For the rest of a burst of descriptions. */
const GATHER_MS = 500;
/** A device that never stops describing itself must not fill the link. */
const ANNOUNCEMENTS = { burst: 30, perSecond: 1 / 60 };
const EXCESS = `its devices are over the limit of ${MAX_DISCOVERED}, or of ${MAX_THINGS_BYTES} bytes of descriptions`;

/** A discovered Peripheral's name is its device's, a dot and its id. */
const idOf = ({ name }: Spec): string => name.slice(name.lastIndexOf('.') + 1);

export interface SiteOptions extends SiteContext {
  /** Of all the device's peripherals. */
  specs(): Spec[];
  /** Tells the gateway that there is another digest. */
  announce(): void;
}

/** The brokers at a site, and the Peripherals of the things on them. */
export class Site implements BrokerListener, ThingOwner {
  readonly #options: SiteOptions;
  readonly #brokers = new Map<string, BrokerWorker>();
  /** By the keys of their things, and the reverse. */
  readonly #workers = new Map<string, ThingWorker[]>();
  readonly #keys = new Map<ThingWorker, string>();
  readonly #absent = new WeakSet<KnownThing>();
  readonly #catalogue = new ThingCatalogue();
  readonly #announcements = new TokenBucket(ANNOUNCEMENTS);
  #revising: NodeJS.Timeout | undefined;
  #announcing: NodeJS.Timeout | undefined;
  #hasForgotten = false;

  constructor(options: SiteOptions) {
    this.#options = options;
  }

  workerFor(spec: Spec): SiteWorker {
    if (siteRoleOf(spec) === 'thing') return new ThingWorker(spec, this.#options, this);
    if (this.#brokers.size >= SITE_LIMITS.brokers)
      throw new CommandError(`the device has its limit of ${SITE_LIMITS.brokers} brokers`);
    const broker = new BrokerWorker(spec, this.#options, this);
    this.#brokers.set(spec.name, broker);
    this.brokerChanged(broker);
    return broker;
  }

  /** Call after a worker has been deleted. */
  deleted(name: string): void {
    const broker = this.#brokers.get(name);
    if (!broker) return;
    this.#brokers.delete(name);
    this.brokerChanged(broker);
    // At once, or the gateway would make its things' Peripherals again as they are deleted.
    this.#revise();
  }

  /** For a list. With `since`, it has the changes from that digest on. */
  things(
    since?: Uint8Array | null,
  ): Pick<wire.PeripheralStatusListMsg.$Properties, 'things' | 'thingsDigest'> {
    // Or the gateway would make its Peripheral again.
    if (this.#hasForgotten) this.#revise();
    this.#catalogue.listed();
    return {
      thingsDigest: this.#catalogue.digest,
      things: since ? this.#catalogue.changesSince(since) : undefined,
    };
  }

  close(): void {
    clearTimeout(this.#revising);
    clearTimeout(this.#announcing);
  }

  brokerNamed(name: string): BrokerWorker | undefined {
    return this.#brokers.get(name);
  }

  respecified(worker: ThingWorker, isGone = false): void {
    const earlier = this.#keys.get(worker);
    const key = isGone ? undefined : keyOf(addressOf(worker.spec));
    if (key === earlier) return;
    if (earlier !== undefined) {
      const others = this.#workers.get(earlier)?.filter((each) => each !== worker) ?? [];
      if (others.length > 0) this.#workers.set(earlier, others);
      else this.#workers.delete(earlier);
      this.#keys.delete(worker);
    }
    if (key !== undefined) {
      this.#workers.set(key, [...(this.#workers.get(key) ?? []), worker]);
      this.#keys.set(worker, key);
    }
    // Most are the Peripherals that were asked for, and change no id.
    if (key === undefined || !this.#catalogue.hasGiven(idOf(worker.spec), key)) this.#reviseSoon();
  }

  abandoned(address: ThingAddress): void {
    const host = this.#brokers.get(address.broker)?.session?.host;
    const thing = host?.things.get(address.dialect, address.id);
    if (!host || !thing || this.#workers.has(keyOf(address))) return;
    forgetIfGone({ host, thing });
    this.#hasForgotten ||= thing.isRemoved;
  }

  brokerChanged(broker: BrokerWorker): void {
    for (const thing of broker.things) if (thing.absence !== undefined) this.#absent.add(thing);
    for (const worker of this.#keys.keys())
      if (addressOf(worker.spec).broker === broker.spec.name) worker.follow();
    this.#reviseSoon();
  }

  thingChanged({ spec, session }: BrokerWorker, thing: KnownThing, what: ThingChange): void {
    if (!session) return;
    if (what === 'state') this.#noteAbsence(thing);
    else if (what !== 'value') this.#reviseSoon();
    const key = keyOf({ broker: spec.name, dialect: thing.dialect, id: thing.id });
    for (const worker of this.#workers.get(key) ?? []) worker.thingChanged(session, thing, what);
  }

  /** What a thing said before it went away is not known to hold when it returns. */
  #noteAbsence(thing: KnownThing): void {
    if (thing.absence === undefined) return void this.#absent.delete(thing);
    if (!this.#absent.has(thing))
      for (const property of thing.properties.values()) property.reading = undefined;
    this.#absent.add(thing);
  }

  #reviseSoon(): void {
    this.#revising ??= setTimeout(() => this.#revise(), GATHER_MS).unref();
  }

  #revise(): void {
    clearTimeout(this.#revising);
    this.#revising = undefined;
    this.#hasForgotten = false;
    const brokers = [...this.#brokers.values()];
    // After the agent's start the gateway may have all their things, and is not to be told that they are gone.
    if (brokers.some(({ session, failure }) => !session && failure === undefined)) return;
    const found = brokers.flatMap(({ spec, things }) =>
      things.flatMap((thing) =>
        thing.dialect === 'plain' ? [] : { broker: spec.name, dialect: thing.dialect, id: thing.id, thing },
      ),
    );
    const earlier = this.#catalogue.digest;
    const leftOut = this.#catalogue.revise(found, this.#holders());
    for (const each of brokers)
      each.showExcess(leftOut.some(({ broker }) => broker === each.spec.name) ? EXCESS : undefined);
    if (earlier && this.#catalogue.digest?.equals(earlier)) return;
    this.#announcing ??= setTimeout(() => {
      this.#announcing = undefined;
      this.#options.announce();
    }, this.#announcements.spend()).unref();
  }

  #holders(): Map<string, string> {
    const dotted = this.#options.specs().filter(({ name }) => name.includes('.'));
    return new Map(dotted.map((spec) => [idOf(spec), keyOf(addressOf(spec))]));
  }
}
