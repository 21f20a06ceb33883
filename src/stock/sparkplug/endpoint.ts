import { LimitError } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { Birth } from './birth.ts';
import { REBIRTH } from './command.ts';
import { describeProduct } from './describe.ts';
import type { Metric, Metrics } from './metrics.ts';
import { readingsOf, type Readings } from './readings.ts';
import type { WireMetric } from './schema.ts';
import type { Stored } from './stored.ts';
import type { Address } from './topic.ts';

export const UNBORN = 'it has sent no birth yet';

/** What is born, has metrics and dies: an edge node itself, or one of its devices. It is one thing. */
export class Endpoint {
  readonly id: string;
  readonly address: Address;
  /** Undefined unless a birth holds. */
  metrics: Metrics | undefined;
  isAvailable = false;
  births = 0;
  /** Its own: a device's do not count those of its edge node. */
  deaths = 0;
  /** As of its latest birth, in any session. */
  rebirthAlias: bigint | undefined;
  /** Commands that wait to leave. Their aliases end with the birth. */
  readonly sending = new Set<AbortController>();
  readonly #context: InterpreterContext;
  #isDescribed = false;
  /** By their subjects. */
  #birthProblems = new Map<string, string>();
  readonly #unreadable = new Set<string>();

  constructor(context: InterpreterContext, id: string, address: Address) {
    this.#context = context;
    this.id = id;
    this.address = address;
  }

  restore({ description, rebirthAlias }: Stored): void {
    this.#context.describe(this.id, description);
    this.#isDescribed = true;
    this.rebirthAlias = rebirthAlias === undefined ? undefined : BigInt(rebirthAlias);
    this.setOffline(UNBORN);
  }

  /** Throws a LimitError, and is then offline. */
  born(wires: WireMetric[]): void {
    const birth = new Birth(wires);
    const { metrics, properties, operations } = birth;
    const { node, device } = this.address;
    const product = describeProduct(wires);
    this.expire();
    this.rebirthAlias = metrics.get(REBIRTH)?.alias;
    this.#describe({
      version: 1,
      address: this.address,
      rebirthAlias: this.rebirthAlias?.toString(),
      description: {
        name: device ?? node,
        ...product,
        isBridged: device !== undefined,
        properties,
        operations,
      },
    });
    this.metrics = metrics;
    this.births++;
    this.#showProblems(birth.problems, metrics);
    const { values } = readingsOf(wires, metrics);
    // Nothing is left from before a birth: [operational-behavior-data-publish-nbirth-values]
    for (const metric of metrics.values())
      if (metric.role === 'property' && !values.has(metric)) values.set(metric, null);
    this.report(values);
    this.isAvailable = true;
    this.#context.setAvailable(this.id, true);
  }

  report(values: Readings['values']): void {
    for (const [metric, value] of values) {
      this.#context.report(this.id, metric.path, value instanceof Error ? null : value);
      if (value instanceof Error || this.#unreadable.size > 0) this.#showUnreadable(metric, value);
    }
  }

  /** Its birth no longer holds, though it may still be shown as available. */
  expire(): void {
    this.metrics = undefined;
    for (const command of this.sending) command.abort(new Error('its birth has ended'));
  }

  setOffline(why: string): void {
    this.expire();
    this.isAvailable = false;
    this.#context.setAvailable(this.id, false, why);
  }

  #describe(stored: Stored): void {
    const { memo } = this.#context;
    const text = JSON.stringify(stored);
    const earlier = memo.get(this.id);
    if (this.#isDescribed && text === earlier) return;
    try {
      this.#context.describe(this.id, stored.description);
      memo.set(this.id, text);
      this.#isDescribed = true;
    } catch (error) {
      if (earlier === undefined) this.#context.remove(this.id);
      this.#isDescribed = false;
      if (error instanceof LimitError) this.setOffline(`its birth was refused: ${error.message}`);
      throw error;
    }
  }

  #showProblems(problems: Map<string, string>, metrics: Metrics): void {
    for (const path of this.#unreadable)
      if (metrics.get(path)?.role !== 'property' && this.#unreadable.delete(path))
        this.#context.setProblem(this.id, path);
    for (const [subject, problem] of this.#birthProblems)
      if (problems.get(subject) !== problem) this.#context.setProblem(this.id, subject);
    for (const [subject, problem] of problems) this.#context.setProblem(this.id, subject, problem);
    this.#birthProblems = problems;
  }

  #showUnreadable({ path }: Metric, value: unknown): void {
    if (value instanceof Error) {
      this.#unreadable.add(path);
      this.#context.setProblem(this.id, path, value.message);
    } else if (this.#unreadable.delete(path)) this.#context.setProblem(this.id, path);
  }
}
