import {
  auditTime,
  concatWith,
  defer,
  distinctUntilChanged,
  EMPTY,
  exhaustMap,
  filter,
  ignoreElements,
  interval,
  map,
  merge,
  of,
  switchMap,
  takeWhile,
  tap,
  type Observable,
  type SchedulerLike,
} from 'rxjs';
import { REPLACED } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import type { Node } from '../kube/objects.ts';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import { parseDuration } from '../resources/duration.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { SessionEvent } from './events.ts';
import type { Snapshot } from './snapshot.ts';
import { missingImagesHash } from './status-cache.ts';

const TRAFFIC_WINDOW_MS = 10_000;
const MIN_FORCE_SYNC_MS = 1000;
const WORKED: SessionEvent = { type: 'worked' };

export interface SessionSurroundings {
  /** Begins with the latest. */
  snapshots$: Observable<Snapshot>;
  latest: () => Snapshot;
  node: () => Node | undefined;
  scheduler: SchedulerLike;
}

/** The life of one session as events, from `sessionOpened` to `sessionClosed`. */
export function sessionEvents(session: DeviceSession, around: SessionSurroundings): Observable<SessionEvent> {
  const address = session.remoteAddress;
  const closed$ = defer(() =>
    of<SessionEvent>({ type: 'sessionClosed', cause: session.cause ?? REPLACED, traffic: session.traffic }),
  );
  return merge(
    of<SessionEvent>({ type: 'sessionOpened', session }),
    session.extInfo$.pipe(
      map((entries): SessionEvent => ({ type: 'extInfo', entries, node: around.node() })),
    ),
    session.nodeInfo$.pipe(
      map(({ info, isFull }): SessionEvent => ({ type: 'nodeInfo', info, isFull, address })),
      concatWith(closed$),
    ),
    session.work$.pipe(
      auditTime(TRAFFIC_WINDOW_MS, around.scheduler),
      map(() => WORKED),
    ),
    imageLists(session, around),
    forcedSyncs(session, around),
  ).pipe(takeWhile(({ type }) => type !== 'sessionClosed', true));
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

/** Only a list that has changed crosses the link, and one at a time. After a failure, the next report asks again. */
function imageLists(
  session: DeviceSession,
  { snapshots$, latest }: SessionSurroundings,
): Observable<SessionEvent> {
  async function fetchList(): Promise<SessionEvent | undefined> {
    const hash = missingImagesHash(latest().status);
    if (hash === undefined || !session.isOpen) return undefined;
    const list = hash ? await session.images?.list().catch(() => undefined) : [];
    if (hash !== latest().status.engine?.imagesHash) return fetchList();
    return list && { type: 'images', hash, list };
  }

  return snapshots$.pipe(
    filter(({ presence, status }) => presence.state === 'online' && missingImagesHash(status) !== undefined),
    distinctUntilChanged((before, after) => before.statusWindow.revision === after.statusWindow.revision),
    exhaustMap(fetchList),
    filter((event) => event !== undefined),
  );
}

/** Asks for the device's conditions as often as its spec says. The answers come through `nodeInfo$`. */
function forcedSyncs(
  session: DeviceSession,
  { snapshots$, scheduler }: SessionSurroundings,
): Observable<never> {
  // An unanswered request changes nothing: the keepalive decides whether the link is dead.
  const ask = (): Promise<void> => session.refresh().catch(() => {});
  const every = (periodMs: number): Observable<never> =>
    interval(Math.min(Math.max(periodMs, MIN_FORCE_SYNC_MS), MAX_TIMER_MS), scheduler).pipe(
      exhaustMap(ask),
      ignoreElements(),
    );
  return snapshots$.pipe(
    map(({ presence, device }) =>
      presence.state === 'online' ? device.spec.node.timers.forceSyncInterval : '0',
    ),
    distinctUntilChanged(),
    switchMap((period) => (parseDuration(period) > 0 ? every(parseDuration(period)) : EMPTY)),
  );
}
