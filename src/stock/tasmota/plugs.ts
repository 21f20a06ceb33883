import { LimitError } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS } from '../limits.ts';
import { slugOf } from '../names.ts';
import { PlugThing } from './plug-thing.ts';
import { Plug, type Registry } from './plug.ts';
import { recordIn } from './record.ts';
import { checkTopics, nameIn, type Topics } from './topics.ts';

const pathsOf = ({ cmnd, stat, tele }: Topics): string[] => [cmnd, stat, tele];

/**
 * All the devices of one topic space. A thing's id is the topic under which it was first seen, which its owner knows it
 * by. The thing then follows its MAC address to another topic, and stays with its topic when the hardware is replaced.
 */
export class Plugs implements Registry {
  readonly all = new Set<Plug>();
  readonly #byPath = new Map<string, Plug>();
  readonly #byId = new Map<string, Plug>();
  readonly #context: InterpreterContext;

  constructor(context: InterpreterContext) {
    this.#context = context;
  }

  /** Those that the memo knows. */
  restore(): void {
    for (const [id, text] of this.#context.memo.entries()) {
      const record = recordIn(text);
      if (!record || this.at(record.topics.tele)) continue;
      try {
        const plug = this.add(record.topics, new PlugThing(this.#context, id, record));
        plug.save();
        plug.showAvailability();
      } catch (error) {
        this.#context.setProblem(undefined, id, (error as Error).message);
      }
    }
  }

  at(path: string): Plug | undefined {
    return this.#byPath.get(path);
  }

  withId(id: string): Plug | undefined {
    return this.#byId.get(id);
  }

  withMac(mac: string | undefined): Plug | undefined {
    return [...this.#byId.values()].find(({ thing }) => mac !== undefined && thing.facts.mac === mac);
  }

  add(topics: Topics, thing = new PlugThing(this.#context)): Plug {
    if (this.all.size >= STOCK_LIMITS.things)
      throw new LimitError(`it is over the limit of ${STOCK_LIMITS.things} devices`);
    const plug = new Plug(this.#context, this, topics, thing);
    this.#route(plug, topics);
    this.all.add(plug);
    if (thing.id !== undefined) this.#byId.set(thing.id, plug);
    return plug;
  }

  /** Corrects a guess. */
  retopic(plug: Plug, topics: Topics): void {
    if (pathsOf(topics).join('#') === pathsOf(plug.topics).join('#')) return;
    this.#route(plug, topics);
    plug.save();
  }

  remove(plug: Plug): void {
    const { id } = plug.thing;
    plug.presence.lost();
    plug.availability.stop();
    this.all.delete(plug);
    for (const path of pathsOf(plug.topics)) this.#byPath.delete(path);
    if (id === undefined) return;
    this.#byId.delete(id);
    this.#context.memo.delete(id);
    this.#context.remove(id);
  }

  admit(plug: Plug): void {
    if (!this.all.has(plug)) return;
    const name = nameIn(plug.topics);
    const taken = new Set([...this.#byId.keys()].map(slugOf));
    let id = name;
    for (let count = 2; taken.has(slugOf(id)); count++) id = `${name}-${count}`;
    plug.thing.id = id;
    this.#byId.set(id, plug);
    plug.save();
    plug.showAvailability();
    if (plug.presence.isOnline) this.arrived(plug);
  }

  reunite(plug: Plug, mac: string): boolean {
    const former = this.withMac(mac);
    // Two that are connected at once are two, whatever they say.
    if (!former || former === plug || former.presence.isOnline) return false;
    const displaced = plug.thing;
    plug.thing = former.thing;
    former.thing = displaced;
    if (displaced.id === undefined) this.remove(former);
    for (const each of displaced.id === undefined ? [plug] : [plug, former]) {
      this.#byId.set(each.thing.id as string, each);
      each.save();
      each.showAvailability();
    }
    this.arrived(plug);
    return true;
  }

  /** A login has no LWT from a device that it had in an earlier session, and may have been given to a replacement. */
  arrived(plug: Plug): void {
    if (this.#context.isShared || plug.thing.id === undefined) return;
    for (const each of this.#byId.values()) {
      const isAbsent = !each.presence.isOnline && !each.thing.facts.sleepSeconds;
      if (isAbsent === (each.thing.facts.isAbsent ?? false)) continue;
      each.thing.learn({ isAbsent });
      each.save();
      each.showAvailability();
    }
  }

  #route(plug: Plug, topics: Topics): void {
    checkTopics(topics);
    if (pathsOf(topics).some((path) => (this.at(path) ?? plug) !== plug))
      throw new Error('another device has some of its topics');
    for (const path of pathsOf(plug.topics)) if (this.at(path) === plug) this.#byPath.delete(path);
    plug.topics = topics;
    for (const path of new Set(pathsOf(topics))) {
      this.#byPath.set(path, plug);
      // Other hosts' commands too, as their replies look like ours.
      this.#context.listen(`${path}+`);
    }
  }
}
