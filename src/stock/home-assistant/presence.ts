import { messageOf } from '../errors.ts';
import type { AvailabilityMode, PresenceSpec } from './availability.ts';
import type { Payload } from './config/payload.ts';
import { NO_SIBLINGS } from './config/facet.ts';
import type { Reader } from './router.ts';
import type { Space } from './space.ts';
import { OVER_STEP_RATE } from './step-limiter.ts';

/** Told when a presence that it uses may have changed. */
export interface PresenceUser {
  settle(): void;
  /** It has said `online` again, with no `offline` in between. */
  reconnected(): void;
}

/** What an availability topic has said. All the entities of a bridge share one. */
export class Presence implements Reader {
  readonly spec: PresenceSpec;
  /** With the number of their entities that use it. */
  readonly users = new Map<PresenceUser, number>();
  /** Undefined until it has been seen. */
  isOnline: boolean | undefined;
  /** The greater, the later it has been seen. */
  order = 0;
  /** By the space's clock, when it last said `online`, said `offline` itself, and had its will say so. */
  birthAt = 0;
  goodbyeAt = 0;
  willAt = 0;
  readonly #space: Space;
  /** Of its last reading. */
  #steps = 0;

  constructor(space: Space, spec: PresenceSpec) {
    this.#space = space;
    this.spec = spec;
  }

  get topic(): string {
    return this.spec.topic;
  }

  read(payload: Payload): void {
    const isOnline = this.#decode(payload);
    if (typeof isOnline !== 'boolean') return;
    if (payload.at > 0)
      this[isOnline ? 'birthAt' : payload.message.isWill ? 'willAt' : 'goodbyeAt'] = payload.at;
    if (payload.at > 0 && isOnline && this.isOnline) for (const user of this.users.keys()) user.reconnected();
    if (isOnline === this.isOnline && this.order === this.#space.lastPresence) return;
    const hasLeft = !isOnline && this.isOnline !== false;
    this.isOnline = isOnline;
    this.order = ++this.#space.lastPresence;
    // Its entities are hidden before they read the stand-ins that this message may give for their values.
    for (const user of this.users.keys())
      if (hasLeft) user.settle();
      else this.#space.unsettled.add(user);
  }

  #decode(payload: Payload): unknown {
    const { context, steps } = this.#space;
    if (!steps.allows(this.#steps)) return context.setProblem(undefined, this.topic, OVER_STEP_RATE);
    try {
      const text = payload.through(this.spec.template);
      context.setProblem(undefined, this.topic);
      return text === undefined ? undefined : this.spec.decode(text, NO_SIBLINGS);
    } catch (error) {
      context.setProblem(undefined, this.topic, messageOf(error));
      return undefined;
    } finally {
      this.#steps = steps.spendOn(payload, this.spec.template);
    }
  }
}

/** The presence that makes an entity unavailable, if one does. One that has not been seen does not. */
export function absenceOf(presences: readonly Presence[], mode: AvailabilityMode): Presence | undefined {
  const offline = presences.find(({ isOnline }) => isOnline === false);
  if (!offline || mode === 'all') return offline;
  if (mode === 'any') return presences.every(({ isOnline }) => isOnline === false) ? offline : undefined;
  const latest = presences.reduce((one, other) => (other.order > one.order ? other : one));
  return latest.isOnline ? undefined : latest;
}
