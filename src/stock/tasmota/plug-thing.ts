import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS } from '../limits.ts';
import type { Value } from '../thing.ts';
import { operationsOf } from './controls.ts';
import type { Facts } from './facts.ts';
import { Properties, type Readings } from './properties.ts';
import { recordText, type PlugRecord } from './record.ts';
import type { Command } from './replies.ts';
import type { Topics } from './topics.ts';

/** The thing that a device is, whichever topics it has today. Until it has an id, it only gathers what it is told. */
export class PlugThing {
  id: string | undefined;
  readonly facts: Facts;
  readonly properties: Properties;
  readonly #context: InterpreterContext;
  /** The values that have come while it was not described. */
  #early: Map<string, Value> | undefined = new Map();
  #savedAt: Topics | undefined;

  constructor(context: InterpreterContext, id?: string, record?: PlugRecord) {
    this.#context = context;
    this.id = id;
    this.facts = record?.facts ?? {};
    this.properties = new Properties(record?.properties);
  }

  get operations(): Map<string, Command> {
    const all = [...this.properties.byId.keys()].flatMap(operationsOf);
    return new Map(all.slice(0, STOCK_LIMITS.operationsOfThing));
  }

  /** Returns whether that is news. */
  learn(facts: Facts): boolean {
    const news = Object.entries(facts).filter(
      ([key, value]) => value !== undefined && value !== this.facts[key as keyof Facts],
    );
    if (news.length === 0) return false;
    Object.assign(this.facts, Object.fromEntries(news));
    this.#savedAt = undefined;
    return true;
  }

  /** Describes it and writes its memo, if anything has changed. Throws a LimitError. */
  save(topics: Topics): void {
    const { id, facts } = this;
    if (id === undefined || (this.#savedAt === topics && !this.properties.hasChanged)) return;
    const properties = [...this.properties.byId.values()];
    // Before what may throw, so that a device that is over a limit does not cost this work at every message.
    this.#savedAt = topics;
    this.properties.hasChanged = false;
    this.#context.describe(id, {
      name: facts.name,
      model: facts.model ?? 'Tasmota',
      version: facts.version,
      // So that a plug's replacement stands for the Node.
      isBridged: facts.isAbsent,
      wakeIntervalSeconds: facts.sleepSeconds || undefined,
      properties,
      operations: [...this.operations.keys()],
    });
    for (const [property, value] of this.#early ?? []) this.#context.report(id, property, value);
    this.#early = undefined;
    this.#context.memo.set(id, recordText({ version: 1, topics, facts, properties }));
  }

  /** Returns whether it knew each word for on and off. */
  report(readings: Readings, isRetained: boolean): boolean {
    let knowsWords = true;
    for (const [property, raw] of readings) {
      const isWord = this.properties.byId.get(property)?.type === 'boolean' && typeof raw === 'string';
      const value = isWord ? this.#truthOf(raw) : raw;
      if (isWord && value === null) knowsWords = false;
      if (!this.#early) this.#context.report(this.id as string, property, value);
      else if (!isRetained) this.#early.set(property, value);
    }
    if (this.properties.isFull)
      this.#context.setProblem(
        this.id,
        'SENSOR',
        `readings over the limit of ${STOCK_LIMITS.propertiesOfThing} are left out`,
      );
    return knowsWords;
  }

  #truthOf(word: string): boolean | null {
    const { onText = 'ON', offText = 'OFF' } = this.facts;
    return word === onText || word === offText ? word === onText : null;
  }
}
