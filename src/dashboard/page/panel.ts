import { pause } from './connection.ts';
import { element, show, type Content } from './dom.ts';

/** After an answer it rests so many times as long as that took, since a large fleet's are costly. */
const REST_FACTOR = 5;

/** A part of the page that shows the server's answer to one question, and asks again when that may have changed. */
export class Panel {
  readonly #container: HTMLElement;
  readonly #placeholder: string;
  #current: { address: string; version: unknown; isAsking: boolean } | undefined;

  constructor(container: HTMLElement, placeholder = '') {
    this.#container = container;
    this.#placeholder = placeholder;
  }

  /** Cheap to repeat: it does nothing while the address and the version stay the same. */
  follow<T>(address: string, version: unknown, render: (answer: T) => Content[]): void {
    if (this.#current?.address !== address) {
      this.#current = { address, version: NaN, isAsking: false };
      show(this.#container, this.#placeholder && element('p.muted', this.#placeholder));
    }
    const question = this.#current;
    if (question.version === version) return;
    question.version = version;
    if (question.isAsking) return;
    question.isAsking = true;
    void this.#keepAsking(render);
  }

  stop(): void {
    this.#current = undefined;
  }

  async #keepAsking<T>(render: (answer: T) => Content[]): Promise<void> {
    const question = this.#current;
    while (question && question === this.#current) {
      const { version } = question;
      const startedAt = performance.now();
      const { contents, isFinal } = await ask(question.address, render);
      if (contents && question === this.#current) show(this.#container, ...contents);
      await pause(REST_FACTOR * (performance.now() - startedAt));
      if (isFinal && question.version !== version) continue;
      // After a failure, the next update of the feed asks again.
      if (!isFinal) question.version = NaN;
      question.isAsking = false;
      return;
    }
  }
}

async function ask<T>(
  address: string,
  render: (answer: T) => Content[],
): Promise<{ contents?: Content[]; isFinal: boolean }> {
  try {
    const response = await fetch(address);
    const contents = response.ok
      ? render((await response.json()) as T)
      : [element('p.muted', await response.text())];
    return { contents, isFinal: response.status < 500 };
  } catch (error) {
    // What is shown stays, under the page's notice that it is stale.
    console.warn(error);
    return { isFinal: false };
  }
}
