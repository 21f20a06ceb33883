import { fail, quoted } from '../python/errors.ts';
import type { Token } from './lexer.ts';

const END: Token = { kind: 'end', text: '' };

/** The parser's place in a template. A word is a symbol or a name. */
export class Tokens {
  readonly #tokens: Token[];
  #at = 0;

  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  peek(ahead = 0): Token {
    return this.#tokens[this.#at + ahead] ?? END;
  }

  next(): Token {
    return this.#tokens[this.#at++] ?? END;
  }

  /** Whether these words come next, in this order. */
  sees(...words: string[]): boolean {
    return words.every((word, ahead) => this.peek(ahead).text === word && this.peek(ahead).kind !== 'text');
  }

  skip(...words: string[]): boolean {
    const isThere = this.sees(...words);
    if (isThere) this.#at += words.length;
    return isThere;
  }

  /** Skips one of the words, and returns it. */
  skipOneOf<Word extends string>(words: readonly Word[]): Word | undefined {
    return words.find((word) => this.skip(word));
  }

  expect(...words: string[]): void {
    if (!this.skip(...words)) this.failExpecting(quoted(words.join(' ')));
  }

  expectName(): string {
    return this.peek().kind === 'name' ? this.next().text : this.failExpecting('a name');
  }

  failExpecting(what: string): never {
    fail(`expected ${what}, not ${this.peek() === END ? 'the end' : quoted(this.peek().text)}`);
  }

  /** Reads up to and including `closing`. The last item may have a comma too. */
  separated<T>(closing: string, read: () => T): T[] {
    const items: T[] = [];
    while (!this.sees(closing)) {
      items.push(read());
      if (!this.skip(',')) break;
    }
    this.expect(closing);
    return items;
  }
}
