import { Subscription } from 'rxjs';
import type { Pod } from '../../../kube/objects.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { PodEvent, PodReport } from '../../../session/pod-report.ts';
import type { PodListChanges, PodsFacet } from '../../../session/pods.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import { subscribeOrClose } from '../../../session/internal-error.ts';

const MAX_PODS = 10_000;

export interface PodStatusListener {
  /** The report of that pod has changed or gone. */
  changed(uid: string): void;
  /** All reports are now those of the present session. */
  synced(): void;
  event(event: PodEvent): void;
}

/** What one device says of its pods. It is kept across sessions, so a reconnect can cost nothing. */
export class PodStatusCache {
  readonly reports = new Map<string, PodReport>();
  readonly #listener: PodStatusListener;
  readonly #deleting = new Set<string>();
  #session: DeviceSession | undefined;
  #isSynced = false;
  readonly #lists = { asked: 0, answered: 0 };
  #listingOn: DeviceSession | undefined;
  /** How many lists had been asked for when that version of a pod came into doubt. */
  #doubts = new WeakMap<Pod, number>();
  #subscription = Subscription.EMPTY;

  constructor(listener: PodStatusListener) {
    this.#listener = listener;
  }

  /** The session, while the reports can be relied on. */
  get session(): DeviceSession | undefined {
    return this.#isSynced && this.#session?.isOpen ? this.#session : undefined;
  }

  /**
   * Whether a list has been answered since this version of the pod came into doubt. If not, the device is asked,
   * and `synced` follows. Through a broker, the last replica can still start a pod after our first list.
   */
  confirm(pod: Pod): boolean {
    const { session } = this;
    const askedBefore = this.#doubts.get(pod) ?? this.#lists.asked;
    this.#doubts.set(pod, askedBefore);
    if (this.#lists.answered > askedBefore || (session && !session.pods)) return true;
    if (session?.pods && session !== this.#listingOn) this.#list(session, session.pods);
    return false;
  }

  /** Call as the device's full status arrives, before any later message. Safe to repeat. */
  attach(session: DeviceSession): void {
    if (session === this.#session) return;
    const { pods } = session;
    this.#session = session;
    this.#doubts = new WeakMap();
    this.#subscription.unsubscribe();
    if (pods) this.#subscribe(session, pods);
    else this.reports.clear();
    this.#isSynced = !pods || pods.matchesHandshake([...this.reports.values()]);
    if (pods && !this.#isSynced) this.#list(session, pods);
    else this.#listener.synced();
  }

  /** For the answer to a call about one pod. */
  readonly store = (report: PodReport): void => {
    if (this.reports.size < MAX_PODS || this.reports.has(report.uid)) this.reports.set(report.uid, report);
    this.#listener.changed(report.uid);
  };

  /** The report of the staging pod in which a spec for this pod is gathering, if there is one. */
  stagedFor(uid: string): PodReport | undefined {
    for (const report of this.reports.values()) if (report.stagingFor === uid) return report;
    return undefined;
  }

  /** Has the device kill and forget the pod. If the session ends first, the next one finds it again. False if nothing is sent. */
  deletePod(uid: string): boolean {
    const pods = this.session?.pods;
    if (!pods || this.#deleting.has(uid)) return false;
    this.#deleting.add(uid);
    pods
      .delete(uid, { onReport: this.store })
      .then(
        () => this.reports.delete(uid),
        () => {},
      )
      .finally(() => this.#deleting.delete(uid))
      .catch(() => {});
    return true;
  }

  #subscribe(session: DeviceSession, pods: PodsFacet): void {
    this.#subscription = subscribeOrClose(session, pods.reports$, (reports) => {
      // A pod enters only through an answer, so a device cannot fill our memory unasked.
      for (const report of reports) if (this.reports.has(report.uid)) this.store(report);
    });
    this.#subscription.add(subscribeOrClose(session, pods.events$, (event) => this.#listener.event(event)));
  }

  #list(session: DeviceSession, pods: PodsFacet): void {
    const generation = ++this.#lists.asked;
    this.#listingOn = session;
    const onAnswer = ({ reports, stale }: PodListChanges): void => {
      const gone = new Set(stale);
      for (const [uid, { hash }] of this.reports) if (gone.has(hash)) this.reports.delete(uid);
      for (const report of reports) this.store(report);
      this.#lists.answered = generation;
      this.#listingOn = undefined;
      this.#isSynced = true;
      this.#listener.synced();
    };
    pods.list([...this.reports.values()], onAnswer).catch((error: unknown) => {
      session.close({
        reason: 'NoPodList',
        message: `the device did not list its pods: ${messageOf(error)}`,
      });
    });
  }
}
