import { defer, filter, map, Observable, tap, type SchedulerLike, type Subscription } from 'rxjs';
import { REPLACED } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import type { Node } from '../kube/objects.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { SessionEvent } from './events.ts';
import { SessionRequests } from './session-requests.ts';
import type { Snapshot } from './snapshot.ts';

export interface SessionSurroundings {
  /** Begins with the latest. */
  snapshots$: Observable<Snapshot>;
  node: () => Node | undefined;
  scheduler: SchedulerLike;
}

/**
 * The life of one session as events, from `sessionOpened` to `sessionClosed`. It is one Observable, since each
 * operator costs every device about 1 KiB: with `merge` and `map`, a virtual node takes over twice the memory.
 */
export function sessionEvents(session: DeviceSession, around: SessionSurroundings): Observable<SessionEvent> {
  return new Observable((events) => {
    const emit = (event: SessionEvent): void => events.next(event);
    const error = (thrown: unknown): void => events.error(thrown);
    const closed = (): void => {
      emit({ type: 'sessionClosed', cause: session.cause ?? REPLACED, traffic: session.traffic });
      events.complete();
    };
    function follow<T>(
      stream$: Observable<T>,
      handle: (value: T) => void,
      complete?: () => void,
    ): Subscription {
      const next = (value: T): void => {
        try {
          handle(value);
        } catch (thrown) {
          error(thrown);
        }
      };
      return stream$.subscribe({ next, error, complete });
    }

    const requests = new SessionRequests(session, around.scheduler, emit);
    const address = session.remoteAddress;
    emit({ type: 'sessionOpened', session });
    events.add(
      follow(session.extInfo$, (entries) => emit({ type: 'extInfo', entries, node: around.node() })),
    );
    events.add(follow(session.nodeInfo$, (update) => emit({ type: 'nodeInfo', ...update, address }), closed));
    events.add(follow(session.work$, () => emit({ type: 'worked' })));
    events.add(follow(around.snapshots$, (snapshot) => requests.follow(snapshot)));
    return requests;
  });
}

/**
 * Ends a session that another has replaced. That is a takeover only if a device is still behind it: one that roams
 * leaves dead ones. Unsubscribing disconnects it without waiting to learn that.
 */
export function retirement(
  session: DeviceSession,
  cause: Cause,
  successor: { session?: DeviceSession; address: string },
): Observable<SessionEvent> {
  return defer(() => session.retire(cause, successor.session)).pipe(
    tap({ unsubscribe: () => session.drop(cause) }),
    filter((wasAnswered) => wasAnswered),
    map(() => ({ type: 'takeover', addresses: [session.remoteAddress, successor.address] })),
  );
}
