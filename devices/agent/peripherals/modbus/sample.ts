import { isBusy, isFromUnit } from './exceptions.ts';
import type { Link } from './link.ts';
import { forgetOldRefusals, type Quirks } from './quirks.ts';
import { type Block, readBlock } from './read.ts';
import { cut, join, type JoinLimits, keyOf, middleOf, type Range, type Span, spanOf } from './spans.ts';

export interface Unit {
  link: Link;
  quirks: Quirks;
  limits: JoinLimits;
}

/**
 * The reads of one sample. A span is read when the first of its parts is wanted. One that the unit refuses is halved,
 * until the halves are given or a single range is refused.
 */
export class Sample {
  readonly #unit: Unit;
  /** These two are by the key of a range. */
  readonly #spans = new Map<string, Span>();
  readonly #outcomes = new Map<string, { block: Block } | { refusal: unknown }>();
  /** The cuts that this sample has taught. Undefined once a refused range may be what they all were about. */
  #cuts: string[] | undefined = [];

  constructor(unit: Unit, ranges: readonly Range[]) {
    const { quirks, limits } = unit;
    this.#unit = unit;
    forgetOldRefusals(quirks);
    const distinct = new Map(ranges.map((range) => [keyOf(range), range]));
    for (const key of quirks.refused) distinct.delete(key);
    for (const span of join([...distinct.values()], limits))
      this.#plan(cut(span, (part) => quirks.cuts.has(keyOf(part)), limits));
  }

  async blockWith(range: Range): Promise<Block> {
    const key = keyOf(range);
    for (;;) {
      const outcome = this.#outcomes.get(key);
      if (outcome && 'block' in outcome) return outcome.block;
      if (outcome) throw outcome.refusal;
      const span = this.#spans.get(key);
      const isJoined = span && span.parts.length > 1 && !this.#unit.quirks.ignoresJoins;
      await (isJoined ? this.#readJoined(span, range) : this.#readAlone(range));
    }
  }

  #plan(spans: Span[]): void {
    for (const span of spans) for (const part of span.parts) this.#spans.set(keyOf(part), span);
  }

  async #read(span: Span): Promise<void> {
    const block = await this.#unit.link.inTurn((request) => readBlock(request, span));
    for (const key of span.parts.map(keyOf)) if (!this.#outcomes.has(key)) this.#outcomes.set(key, { block });
  }

  async #readAlone(range: Range): Promise<void> {
    const { refused, cuts } = this.#unit.quirks;
    const key = keyOf(range);
    try {
      await this.#read(spanOf(range));
      refused.delete(key);
    } catch (refusal) {
      if (!isFromUnit(refusal)) throw refusal;
      this.#outcomes.set(key, { refusal });
      if (isBusy(refusal) || refused.has(key)) return;
      refused.add(key);
      for (const taught of this.#cuts ?? []) cuts.delete(taught);
      this.#cuts = undefined;
    }
  }

  async #readJoined(span: Span, wanted: Range): Promise<void> {
    const { quirks } = this.#unit;
    const key = keyOf(span);
    // Silence may be a dead unit, or one that ignores what it dislikes. A single read tells which.
    const isRetry = quirks.unanswered === key;
    if (isRetry) {
      await this.#readAlone(wanted);
      quirks.unanswered = undefined;
    }
    try {
      await this.#read(span);
      quirks.answered.add(key);
    } catch (error) {
      if (isFromUnit(error)) return this.#halve(span, !isBusy(error));
      if (!quirks.answered.has(key)) quirks.unanswered = key;
      quirks.ignoresJoins ||= isRetry;
      throw error;
    }
  }

  #halve(span: Span, isLasting: boolean): void {
    const { quirks, limits } = this.#unit;
    const middle = middleOf(span);
    this.#plan(cut(span, (part) => part === middle, limits));
    if (!isLasting || !this.#cuts) return;
    this.#cuts.push(keyOf(middle));
    quirks.cuts.add(keyOf(middle));
  }
}
