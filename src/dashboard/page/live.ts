import type { Update } from '../messages.ts';
import { followFeed } from './connection.ts';
import { Fleet } from './fleet.ts';
import type { Staleness } from './header.ts';

const LOST = '"motelet ui" does not answer';

/** Keeps the page's fleet current, and knows when it is not. */
export class Live {
  readonly fleet = new Fleet();
  staleness: Staleness | undefined;
  /** The one in effect, which is none while the one asked for has a problem. */
  selector = '';
  selectorProblem = '';
  /** Rises whenever anything about any device may have changed. */
  revision = 0;
  readonly #onChange: () => void;
  #asked: string | undefined;
  #following = new AbortController();
  #freshAt = new Date();

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Does nothing if it follows that selector already. */
  follow(selector: string): void {
    if (selector === this.#asked) return;
    this.#asked = selector;
    this.#connect(selector, '');
  }

  rest(): void {
    this.#asked = undefined;
    this.#following.abort();
  }

  #connect(selector: string, problem: string): void {
    this.#following.abort();
    this.#following = new AbortController();
    const listener = {
      onUpdate: (update: Update): void => {
        this.selector = selector;
        this.selectorProblem = problem;
        this.fleet.apply(update);
        this.revision++;
        this.#note(update.trouble);
      },
      onLoss: (cause = LOST): void => this.#note(cause),
      onRefusal: (reason: string): void => this.#connect('', reason),
    };
    void followFeed(selector, listener, this.#following.signal);
  }

  #note(cause: string | undefined): void {
    if (!cause) this.#freshAt = new Date();
    this.staleness = cause ? { since: this.#freshAt, cause } : undefined;
    this.#onChange();
  }
}
