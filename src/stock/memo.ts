import { LimitError } from './errors.ts';
import type { Memo } from './interpreter.ts';
import { STOCK_LIMITS } from './limits.ts';

/** Each entry counts as at least this, so that their number is bounded too. */
const ENTRY_BYTES = 128;

const sizeOf = (key: string, text: string | undefined): number =>
  text === undefined ? 0 : ENTRY_BYTES + key.length + text.length;

/** The memos of all dialects of one host. A key begins with its dialect's name and a slash. */
export class Memos {
  readonly #entries = new Map<string, string>();
  readonly #onChange: (key: string) => void;
  #bytes = 0;

  constructor(stored: Iterable<[string, string]> = [], onChange: (key: string) => void = () => {}) {
    for (const [key, text] of stored) this.#put(key, text);
    this.#onChange = onChange;
  }

  get entries(): ReadonlyMap<string, string> {
    return this.#entries;
  }

  of(owner: string): Memo {
    return new OwnMemo(this, `${owner}/`);
  }

  /** Undefined deletes it. */
  set(key: string, text: string | undefined): void {
    const earlier = this.#entries.get(key);
    if (earlier === text) return;
    const growth = sizeOf(key, text) - sizeOf(key, earlier);
    if (growth > 0 && this.#bytes + growth > STOCK_LIMITS.memoBytes)
      throw new LimitError(`the descriptions are over the limit of ${STOCK_LIMITS.memoBytes} bytes`);
    this.#put(key, text);
    this.#onChange(key);
  }

  #put(key: string, text: string | undefined): void {
    this.#bytes += sizeOf(key, text) - sizeOf(key, this.#entries.get(key));
    if (text === undefined) this.#entries.delete(key);
    else this.#entries.set(key, text);
  }
}

class OwnMemo implements Memo {
  readonly #memos: Memos;
  readonly #prefix: string;

  constructor(memos: Memos, prefix: string) {
    this.#memos = memos;
    this.#prefix = prefix;
  }

  get(key: string): string | undefined {
    return this.#memos.entries.get(this.#prefix + key);
  }

  set(key: string, text: string): void {
    this.#memos.set(this.#prefix + key, text);
  }

  delete(key: string): void {
    this.#memos.set(this.#prefix + key, undefined);
  }

  entries(): [string, string][] {
    return [...this.#memos.entries]
      .filter(([key]) => key.startsWith(this.#prefix))
      .map(([key, text]) => [key.slice(this.#prefix.length), text]);
  }
}
