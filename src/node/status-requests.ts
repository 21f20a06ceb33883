import { exhaustMap, interval, Subscription, type SchedulerLike } from 'rxjs';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import { parseDuration } from '../resources/duration.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { StatusCache } from './status-cache.ts';
import type { DeviceSession } from '../session/device-session.ts';

const MIN_FORCE_SYNC_MS = 1000;

/** The links on which a list of images is crossing. */
const listing = new WeakSet<DeviceSession>();

/** Asks for the device's conditions as often as its spec says. */
export function forceSync(
  session: DeviceSession | undefined,
  { spec }: EdgeDevice,
  scheduler: SchedulerLike,
): Subscription {
  const period = Math.min(parseDuration(spec.node.timers.forceSyncInterval), MAX_TIMER_MS);
  if (!session || !(period > 0)) return Subscription.EMPTY;
  // An unanswered request changes nothing: the keepalive decides whether the link is dead.
  const ask = (): Promise<unknown> => session.refresh().catch(() => {});
  return interval(Math.max(period, MIN_FORCE_SYNC_MS), scheduler).pipe(exhaustMap(ask)).subscribe();
}

/** Resolves to whether the cache took a new list. Only one that has changed crosses the link. */
export async function fetchImages(
  session: DeviceSession,
  node: { readonly status: StatusCache },
): Promise<boolean> {
  const hash = node.status.engine?.imagesHash;
  if (hash === undefined || hash === node.status.images?.hash || listing.has(session)) return false;
  listing.add(session);
  const list = hash ? await session.images?.list().catch(() => undefined) : [];
  listing.delete(session);
  if (hash !== node.status.engine?.imagesHash) return fetchImages(session, node);
  if (!list) return false;
  node.status.images = { hash, list };
  return true;
}
