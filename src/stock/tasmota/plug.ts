import type { InterpreterContext } from '../interpreter.ts';
import { Availability } from './availability.ts';
import { CommandQueue } from './command-queue.ts';
import type { Facts } from './facts.ts';
import { Inquiry } from './inquiry.ts';
import type { PlugThing } from './plug-thing.ts';
import { Presence } from './presence.ts';
import type { Readings } from './properties.ts';
import type { Topics } from './topics.ts';
import { isMinimal } from './versions.ts';

/** What a plug needs of all the others. */
export interface Registry {
  /** Gives the plug the thing that this MAC address has had under other topics. Returns whether there was one. */
  reunite(plug: Plug, mac: string): boolean;
  /** Gives its thing an id, and describes it. */
  admit(plug: Plug): void;
  arrived(plug: Plug): void;
}

/** What a device has published by itself, for the jobs that wait for it. None of it is from a stored copy. */
export interface Signs {
  messages: number;
  /** Tasmota sends INFO1 once in each boot, and not after deep sleep. */
  boots: number;
  /** The latest outcome of an upgrade. */
  upgrade?: { text: string };
}

/** The Tasmota device that has a set of topics, be it a plug, a lamp or a sensor. */
export class Plug {
  topics: Topics;
  thing: PlugThing;
  readonly signs: Signs = { messages: 0, boots: 0 };
  readonly presence: Presence;
  readonly availability: Availability;
  readonly queue: CommandQueue;
  readonly inquiry: Inquiry;
  /** Its `stat` topics are known, and no guess. */
  hasReplied = false;
  /** It gives its relays in JSON, so the bare word that follows is no second reply. */
  hasRelayReplies = false;
  /** Only the gateway sees that. */
  hasSubscribed = false;
  /** The last level of its previous message, with its word if it was the LWT. */
  previous = '';
  readonly #context: InterpreterContext;
  readonly #registry: Registry;
  #hasAskedWords = false;

  constructor(context: InterpreterContext, registry: Registry, topics: Topics, thing: PlugThing) {
    this.#context = context;
    this.#registry = registry;
    this.topics = topics;
    this.thing = thing;
    this.availability = new Availability(context);
    this.presence = new Presence({
      arrived: (isNew) => this.#arrived(isNew),
      listens: () => this.#listens(),
      left: () => this.#left(),
    });
    this.queue = new CommandQueue(context, {
      path: () => this.topics.cmnd,
      // A site's broker may keep no LWT.
      isListening: () =>
        this.presence.state === 'listening' || (context.isShared && this.presence.state === 'unknown'),
    });
    this.inquiry = new Inquiry(context, this.queue, {
      mayAsk: (subject) => this.presence.state === 'listening' && (subject === 'version' || !this.isMinimal),
      refused: (subject) =>
        subject === 'sleepSeconds' && !this.isMinimal && this.thing.learn({ sleepSeconds: 0 }),
      paused: () => this.#guarded(() => this.admit()),
    });
  }

  get isMinimal(): boolean {
    return isMinimal(this.thing.facts.version);
  }

  /** Enough is known of it. Something that only has an LWT like Tasmota's never becomes a thing. */
  admit(): void {
    const { id, facts, properties } = this.thing;
    if (id === undefined && (facts.mac ?? facts.version ?? properties.byId.size)) this.#registry.admit(this);
    this.save();
  }

  /** Throws a LimitError. */
  save(): void {
    this.thing.save(this.topics);
  }

  showAvailability(): void {
    this.availability.show(this.thing, this.presence);
  }

  /** What the device says now. */
  learn(facts: Facts): void {
    if (facts.mac && facts.mac !== this.thing.facts.mac && this.#registry.reunite(this, facts.mac))
      this.inquiry.want('state', 'sensors', 'version', 'sleepSeconds', 'name', 'model');
    const { offText = 'OFF', onText = 'ON', sleepSeconds } = this.thing.facts;
    for (const [subject, fact] of Object.entries(facts)) if (fact !== undefined) this.inquiry.told(subject);
    if (!this.thing.learn(facts)) return;
    const isNews = (text: string | undefined, known: string): boolean => text !== undefined && text !== known;
    // Its values were unknown words until now.
    if (isNews(facts.offText, offText) || isNews(facts.onText, onText)) this.inquiry.want('state', 'sensors');
    this.save();
    if (this.thing.facts.sleepSeconds !== sleepSeconds) this.showAvailability();
  }

  report(readings: Readings, isRetained = false): void {
    try {
      this.save();
    } finally {
      if (!this.thing.report(readings, isRetained) && !isRetained) this.#askWords();
    }
  }

  #askWords(): void {
    if (!this.#hasAskedWords) this.inquiry.want('offText', 'onText');
    this.#hasAskedWords = true;
  }

  #arrived(isNew: boolean): void {
    const { facts } = this.thing;
    if (isNew) this.queue.connectionEnded();
    if (isNew && this.thing.id !== undefined) this.#context.reconnected(this.thing.id);
    this.#hasAskedWords = false;
    this.inquiry.reconnected();
    this.inquiry.want(
      'state',
      ...(['mac', 'name', 'model', 'version'] as const).filter((key) => facts[key] === undefined),
    );
    // One that sleeps has only seconds, and reports its sensors at each wake.
    if (!facts.sleepSeconds) this.inquiry.want('sensors', 'version');
    if (facts.sleepSeconds !== 0) this.inquiry.want('sleepSeconds');
    this.showAvailability();
    this.#guarded(() => this.#registry.arrived(this));
  }

  #listens(): void {
    if (this.#context.closed.aborted) return;
    this.queue.poke();
    this.inquiry.proceed();
  }

  #left(): void {
    this.hasSubscribed = false;
    this.queue.connectionEnded();
    this.showAvailability();
  }

  /** For what no message has caused, so that the host is not there to catch it. */
  #guarded(act: () => void): void {
    try {
      act();
    } catch (error) {
      this.#context.setProblem(undefined, this.topics.tele, (error as Error).message);
    }
  }
}
