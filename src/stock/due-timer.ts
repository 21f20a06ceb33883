/** One timer, for the earliest time that it has been asked for. */
export class DueTimer {
  readonly #onDue: () => void;
  #due: { at: number; timer: NodeJS.Timeout } | undefined;

  constructor(onDue: () => void) {
    this.#onDue = onDue;
  }

  get isSet(): boolean {
    return this.#due !== undefined;
  }

  within(ms: number): void {
    const at = performance.now() + ms;
    if (this.#due && this.#due.at <= at) return;
    const fire = (): void => {
      this.#due = undefined;
      this.#onDue();
    };
    this.cancel();
    this.#due = { at, timer: setTimeout(fire, ms).unref() };
  }

  cancel(): void {
    clearTimeout(this.#due?.timer);
    this.#due = undefined;
  }
}
