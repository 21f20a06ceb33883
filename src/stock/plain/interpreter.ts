import { decodeText } from '../../formats/decode-text.ts';
import { matchesFilter } from '../../protocol/topic-filter.ts';
import { Unsupported } from '../errors.ts';
import type { Interpreter, InterpreterContext, StockDialect } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import type { Value } from '../thing.ts';
import { parseExactJson, valueAt } from './json-path.ts';
import {
  mappingOf,
  operationOf,
  payloadOf,
  valueOf,
  type Command,
  type Mapping,
  type Params,
} from './mapping.ts';

/** The part of a Peripheral's spec that says which topics mean what. */
export interface PlainSpec {
  /** Comes before each of its topics. */
  target: string;
  properties: readonly { name: string; params: Params }[];
  operations: readonly { name: string; params: Params }[];
}

interface PlainThing {
  mappings: Map<string, Mapping>;
  operations: Map<string, Command>;
}

function jsonIn(text: string): unknown {
  try {
    return parseExactJson(text);
  } catch {
    // The parser's own message would quote the payload.
    throw new Error('it has a path, and what the device sent is no JSON');
  }
}

/** Its things are described by operators, and not by devices. So it takes no message from the other dialects. */
export class PlainInterpreter implements Interpreter {
  readonly #context: InterpreterContext;
  readonly #things = new Map<string, PlainThing>();

  constructor(context: InterpreterContext) {
    this.#context = context;
  }

  /** Replaces a thing, and gives it the values in `earlier` messages. Bad params cost only their property. */
  define(id: string, { target, properties, operations }: PlainSpec, earlier: Iterable<StockMessage>): void {
    const problems = new Map<string, string>();
    function each<T>(
      parts: PlainSpec['properties'],
      read: (name: string, params: Params) => T,
    ): Map<string, T> {
      const results = new Map<string, T>();
      for (const { name, params } of parts) {
        try {
          results.set(name, read(name, params));
        } catch (error) {
          problems.set(name, (error as Error).message);
        }
      }
      return results;
    }
    const thing = {
      mappings: each(properties, (name, params) => mappingOf(target, name, params)),
      operations: each(operations, (_, params) => operationOf(target, params)),
    };
    const mappings = [...thing.mappings.values()];
    this.remove(id);
    this.#context.describe(id, {
      properties: mappings.map(({ description }) => description),
      operations: [...thing.operations.keys()],
    });
    this.#things.set(id, thing);
    for (const [name, problem] of problems) this.#context.setProblem(id, name, problem);
    const filters = mappings.flatMap(({ filter }) => filter ?? []);
    const retained = filters.flatMap((filter) => this.#context.lastOn(filter) ?? []);
    for (const filter of filters) this.#context.listen(filter);
    for (const message of [...retained, ...earlier]) this.#read(id, thing, message);
  }

  remove(id: string): void {
    this.#things.delete(id);
    this.#context.remove(id);
  }

  receive(message: StockMessage): boolean {
    for (const [id, thing] of this.#things) this.#read(id, thing, message);
    return false;
  }

  async write(id: string, name: string, value: NonNullable<Value>, signal: AbortSignal): Promise<void> {
    const mapping = this.#things.get(id)?.mappings.get(name);
    if (!mapping?.command) throw new Unsupported(`${name} has no commandTopic`);
    await this.#context.send(mapping.command.topic, payloadOf(mapping.command, value, mapping), signal);
  }

  async operate(id: string, name: string, data: string, signal: AbortSignal): Promise<undefined> {
    const command = this.#things.get(id)?.operations.get(name);
    if (!command) throw new Unsupported(`${name} has no commandTopic`);
    await this.#context.send(command.topic, payloadOf(command, data), signal);
  }

  #read(id: string, { mappings }: PlainThing, message: StockMessage): void {
    let text: string | undefined;
    let json: unknown;
    for (const [name, mapping] of mappings) {
      const { filter, path } = mapping;
      if (!filter || !matchesFilter(filter, message.topic)) continue;
      try {
        text ??= decodeText(message.payload);
        // An empty message only takes a retained one back.
        const found = path && text ? valueAt((json ??= jsonIn(text)), path) : path ? undefined : text;
        if (found === undefined) continue;
        this.#context.report(id, name, valueOf(mapping, found), message);
        this.#context.setProblem(id, `property ${name}`);
      } catch (error) {
        this.#context.report(id, name, null, message);
        this.#context.setProblem(id, `property ${name}`, (error as Error).message);
      }
    }
  }
}

export const plain: StockDialect = {
  name: 'plain',
  filters: [],
  recognises: () => false,
  create: (context) => new PlainInterpreter(context),
};
