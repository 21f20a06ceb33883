import type { InterpreterContext } from '../interpreter.ts';
import type { PlugThing } from './plug-thing.ts';
import type { Presence } from './presence.ts';

/** For one that is known to sleep, and not for how long. */
const ASSUMED_SLEEP_SECONDS = 86_400;
const WAKE_MARGIN_SECONDS = 60;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Shows whether a device can be reached. One that sleeps sends its will each time, and counts until it misses two wakes. */
export class Availability {
  /** Discovery says that it sleeps. */
  isSaidToSleep = false;
  readonly #context: InterpreterContext;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: InterpreterContext) {
    this.#context = context;
  }

  show({ id, facts }: PlugThing, { state, isOnline }: Presence): void {
    this.stop();
    if (id === undefined) return;
    const sleepSeconds = facts.sleepSeconds ?? (this.isSaidToSleep ? ASSUMED_SLEEP_SECONDS : 0);
    if (facts.isAbsent && !isOnline)
      return this.#context.setAvailable(
        id,
        false,
        'another device has connected with its login, and it has not',
      );
    this.#context.setAvailable(
      id,
      state !== 'offline' || sleepSeconds > 0,
      'its LWT says that it is offline',
    );
    if (state !== 'offline' || sleepSeconds === 0) return;
    const ms = Math.min((2 * sleepSeconds + WAKE_MARGIN_SECONDS) * 1000, MAX_TIMER_MS);
    this.#timer = setTimeout(
      () => this.#context.setAvailable(id, false, 'it has not woken from deep sleep'),
      ms,
    ).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}
