import { TokenBucket } from '../../protocol/token-bucket.ts';
import { stepsTaken } from '../jinja/python/limits.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';
import type { Payload, StateTemplate } from './config/payload.ts';

/** What any reading of a value counts as, and any look at an entity's availability. */
export const BASE_STEPS = 50;
/** Far more than any template of a real device takes for a usual message. */
const COSTLY_STEPS = 5000;
/** So that the clock is not read for each value. */
const BATCH_STEPS = 10_000;

export const OVER_STEP_RATE = "the device's states are over the limit of steps a second";

/**
 * One message may be read by a thousand templates, so the limits on messages and on one rendering do not bound the work.
 * Costly readers have a lower limit of their own, which keeps a runaway from starving the others.
 */
export class StepLimiter {
  readonly #all = new TokenBucket(DISCOVERY_LIMITS.stepRate);
  readonly #costly = new TokenBucket(DISCOVERY_LIMITS.costlyStepRate);
  #unspent = 0;
  #isOverdrawn = false;

  /** For a reader that took so many steps the last time. */
  allows(lastSteps: number): boolean {
    this.#isOverdrawn &&= this.#all.spend(0) > 0;
    return !this.#isOverdrawn && (lastSteps < COSTLY_STEPS || this.#costly.spend(0) === 0);
  }

  /** Call it right after the reading. Returns its steps. */
  spendOn({ text }: Payload, template: StateTemplate | undefined): number {
    const steps = BASE_STEPS + (template ? stepsTaken() : text.length >> 3);
    if (steps >= COSTLY_STEPS) this.#costly.spend(steps);
    this.spend(steps);
    return steps;
  }

  spend(steps: number): void {
    this.#unspent += steps;
    if (this.#unspent < BATCH_STEPS) return;
    this.#isOverdrawn = this.#all.spend(this.#unspent) > 0;
    this.#unspent = 0;
  }
}
