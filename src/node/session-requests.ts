import { exhaustMap, interval, Subscription, type SchedulerLike } from 'rxjs';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import { parseDuration } from '../resources/duration.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { SessionEvent } from './events.ts';
import type { Snapshot } from './snapshot.ts';
import { missingImagesHash, NO_STATUS } from './status-cache.ts';

const MIN_FORCE_SYNC_MS = 1000;

/** Asks a device that is online for what its snapshot calls for: its list of images, and its conditions. */
export class SessionRequests {
  readonly #session: DeviceSession;
  readonly #scheduler: SchedulerLike;
  readonly #emit: (event: SessionEvent) => void;
  #status = NO_STATUS;
  #forceSyncInterval: string | undefined;
  #forceSync = Subscription.EMPTY;
  /** The revision of the status for which images were last asked for. */
  #listedRevision: number | undefined;
  #isListing = false;

  constructor(session: DeviceSession, scheduler: SchedulerLike, emit: (event: SessionEvent) => void) {
    this.#session = session;
    this.#scheduler = scheduler;
    this.#emit = emit;
  }

  follow({ presence, device, status, statusWindow }: Snapshot): void {
    this.#status = status;
    if (presence.state !== 'online') return;
    const { forceSyncInterval } = device.spec.node.timers;
    if (forceSyncInterval !== this.#forceSyncInterval) this.#forceSyncEvery(forceSyncInterval);
    // After a failure, only the next report asks again.
    if (this.#isListing || this.#listedRevision === statusWindow.revision) return;
    if (missingImagesHash(status) === undefined) return;
    this.#listedRevision = statusWindow.revision;
    void this.#listImages();
  }

  unsubscribe(): void {
    this.#forceSync.unsubscribe();
  }

  /** The answers come through `nodeInfo$`. */
  #forceSyncEvery(duration: string): void {
    this.#forceSyncInterval = duration;
    this.#forceSync.unsubscribe();
    const periodMs = Math.min(parseDuration(duration), MAX_TIMER_MS);
    if (!(periodMs > 0)) return;
    // An unanswered request changes nothing: the keepalive decides whether the link is dead.
    const ask = (): Promise<void> => this.#session.refresh().catch(() => {});
    this.#forceSync = interval(Math.max(periodMs, MIN_FORCE_SYNC_MS), this.#scheduler)
      .pipe(exhaustMap(ask))
      .subscribe();
  }

  /** Only a list that has changed crosses the link, and one at a time. */
  async #listImages(): Promise<void> {
    const hash = missingImagesHash(this.#status);
    if (hash === undefined || !this.#session.isOpen) return;
    this.#isListing = true;
    // An empty hash stands for no images. That too is awaited, so that the fold is not entered from within a step.
    const list = await (hash ? this.#session.images?.list().catch(() => undefined) : Promise.resolve([]));
    this.#isListing = false;
    if (hash !== this.#status.engine?.imagesHash) return this.#listImages();
    if (list) this.#emit({ type: 'images', hash, list });
  }
}
