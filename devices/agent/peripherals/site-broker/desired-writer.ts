import { TokenBucket } from '../../../../src/protocol/token-bucket.ts';
import type { Target } from '../../../../src/stock/commands.ts';
import { desiredIn, DesiredValues } from '../../../../src/stock/desired-values.ts';
import type { Spec } from './site-worker.ts';

/** How long a thing that has come back is given to say what it has. */
const GRACE_MS = 1000;
/** A write that makes a device restart, or one that flaps, must not become a loop. */
const RETURNS = { burst: 8, perSecond: 1 / 60 };
const RETRY_MS = 10_000;
const SLEEPER_RETRY_MS = 1000;

/** Writes a thing's desired values when they change, and when it comes back without them. */
export class DesiredWriter {
  readonly #onProblem: () => void;
  #desired = new Map<string, string>();
  #returns = new TokenBucket(RETURNS);
  #target: Target | undefined;
  #reconnects: number | undefined;
  /** For as long as the thing stays, from the end of its grace. */
  #values: DesiredValues | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(onProblem: () => void) {
    this.#onProblem = onProblem;
  }

  get isEmpty(): boolean {
    return this.#desired.size === 0;
  }

  get problems(): string[] {
    return (this.#target && this.#values?.problemsOf(this.#target)) ?? [];
  }

  /** Call `follow` next. */
  want({ properties }: Spec): void {
    this.#desired = desiredIn(properties);
    this.#returns = new TokenBucket(RETURNS);
  }

  /** Call with the thing, or with none while it is away, whenever it has changed in more than a value. */
  follow(target: Target | undefined): void {
    if (target?.thing !== this.#target?.thing || target?.thing.reconnects !== this.#reconnects) {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      this.#values?.reset();
      this.#values = undefined;
      this.#target = target;
      this.#reconnects = target?.thing.reconnects;
      this.#applyIn(GRACE_MS);
    }
    // Not from within the interpreter that is describing it.
    if (this.#target) queueMicrotask(() => this.#apply());
  }

  #applyIn(ms: number): void {
    const look = (): void => {
      this.#timer = undefined;
      this.#apply();
    };
    if (this.#target && !this.isEmpty) this.#timer = setTimeout(look, ms).unref();
  }

  #failed(): void {
    this.#onProblem();
    // A sleeper's wake changes nothing that is seen here, so a write that has not left goes on waiting for it.
    if (this.#target?.thing.description.wakeIntervalSeconds && !this.#timer) this.#applyIn(SLEEPER_RETRY_MS);
  }

  #apply(): void {
    const target = this.#target;
    if (!target || (!this.#values && !this.#begin(target))) return;
    this.#values?.apply(target, this.#desired);
  }

  #begin({ thing }: Target): boolean {
    const hasSpoken = (name: string): boolean => Boolean(thing.properties.get(name)?.reading?.at);
    if (this.isEmpty || (this.#timer && ![...this.#desired.keys()].every(hasSpoken))) return false;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#returns.allows()) this.#values = new DesiredValues(() => this.#failed());
    else this.#applyIn(RETRY_MS);
    return this.#values !== undefined;
  }
}
