import { Subscription, timer, type SchedulerLike } from 'rxjs';
import type { Condition } from '../kube/conditions.ts';
import type { Cause } from '../formats/cause.ts';
import type { DeviceSession } from '../session/device-session.ts';

export const DUPLICATE_IDENTITY = 'DuplicateIdentity';
/** A device that is restarted may overlap with itself once. Two that share an identity keep ousting each other. */
const SUSPICIOUS = { takeovers: 3, withinMs: 60_000 };
const DUPLICATE_REMEMBERED_MS = 600_000;

const NO_DUPLICATE: Required<Condition> = {
  type: DUPLICATE_IDENTITY,
  status: 'False',
  reason: 'NoRecentTakeovers',
  message: 'its connections no longer replace each other',
};

/** Tells from the times at which a device's connection was replaced whether two devices share its identity. */
export class Takeovers {
  readonly #scheduler: SchedulerLike;
  readonly #show: (condition: Required<Condition>) => void;
  #times: number[] = [];
  #retiring: { session: DeviceSession; cause: Cause } | undefined;
  #forgetting = Subscription.EMPTY;

  constructor(scheduler: SchedulerLike, show: (condition: Required<Condition>) => void) {
    this.#scheduler = scheduler;
    this.#show = show;
  }

  get isSuspicious(): boolean {
    return !this.#forgetting.closed;
  }

  /** Ends the old link. It counts only if a device is still behind it: one that roams leaves dead ones. */
  replace(
    session: DeviceSession,
    cause: Cause,
    successor: { session?: DeviceSession; address: string },
  ): void {
    this.#retiring?.session.drop(this.#retiring.cause);
    const retiring = (this.#retiring = { session, cause });
    void session.retire(cause, successor.session).then((wasAnswered) => {
      if (this.#retiring !== retiring) return;
      this.#retiring = undefined;
      if (wasAnswered) this.#note(session.remoteAddress, successor.address);
    });
  }

  #note(...addresses: [old: string, fresh: string]): void {
    const now = this.#scheduler.now();
    this.#times = [...this.#times, now]
      .filter((time) => now - time < SUSPICIOUS.withinMs)
      .slice(-SUSPICIOUS.takeovers);
    if (this.#times.length < SUSPICIOUS.takeovers) return;
    const from = [...new Set(addresses)].sort().join(' and ');
    const message = `connections from ${from} keep replacing each other, so two devices seem to share this identity; revoke it, and enrol each by itself`;
    this.suspect();
    this.#show({ type: DUPLICATE_IDENTITY, status: 'True', reason: DUPLICATE_IDENTITY, message });
  }

  /** The suspicion lapses unless it is renewed. */
  suspect(): void {
    this.#forgetting.unsubscribe();
    this.#forgetting = timer(DUPLICATE_REMEMBERED_MS, this.#scheduler).subscribe(() =>
      this.#show(NO_DUPLICATE),
    );
  }

  dispose(): void {
    this.#retiring?.session.drop(this.#retiring.cause);
    this.#retiring = undefined;
    this.#forgetting.unsubscribe();
  }
}
