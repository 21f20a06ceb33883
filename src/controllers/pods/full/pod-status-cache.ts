import { Subscription } from 'rxjs';
import type { Pod } from '../../../kube/objects.ts';
import type { Command } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { decodePodReports, type PodEvent, type PodReport } from '../../../dialects/motelet/pod-reports.ts';
import { CmdKind, encodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import { digestOf } from '../../../protocol/pod-hashes.ts';
import { messageOf } from '../../../telemetry/logger.ts';

const MAX_PODS = 10_000;

export interface PodStatusListener {
  /** The report of that pod has changed or gone. */
  changed(uid: string): void;
  /** All reports are now those of the present link. */
  synced(): void;
  event(event: PodEvent): void;
}

/** What one device says of the pods that it holds. It is kept across links, so a reconnect can cost nothing. */
export class PodStatusCache {
  readonly reports = new Map<string, PodReport>();
  readonly #listener: PodStatusListener;
  readonly #dropping = new Set<string>();
  #link: Link | undefined;
  #isSynced = false;
  readonly #lists = { asked: 0, answered: 0 };
  #listingOn: Link | undefined;
  /** How many lists had been asked for when that version of a pod came into doubt. */
  #doubts = new WeakMap<Pod, number>();
  #subscription = Subscription.EMPTY;

  constructor(listener: PodStatusListener) {
    this.#listener = listener;
  }

  /** The link, while the reports can be relied on. */
  get link(): Link | undefined {
    return this.#isSynced && this.#link?.channel.isOpen ? this.#link : undefined;
  }

  /**
   * Whether a list has been answered since this version of the pod came into doubt. If not, the device is asked,
   * and `synced` follows. Through a broker, the last replica can still start a pod after our first list.
   */
  confirm(pod: Pod): boolean {
    const { link } = this;
    const moment = this.#doubts.get(pod) ?? this.#lists.asked;
    this.#doubts.set(pod, moment);
    if (this.#lists.answered > moment || link?.can('pods') === false) return true;
    if (link && link !== this.#listingOn) this.#list(link);
    return false;
  }

  /** Call as the device's full status arrives, before any later message. Safe to repeat. */
  attach(link: Link): void {
    if (link === this.#link) return;
    this.#link = link;
    this.#doubts = new WeakMap();
    this.#subscription.unsubscribe();
    // A pod enters only through a reply, so a device cannot fill our memory unasked.
    this.#subscription = link.podReports$.subscribe((reports) =>
      this.#take(reports.filter(({ uid }) => this.reports.has(uid))),
    );
    this.#subscription.add(link.podEvents$.subscribe((event) => this.#listener.event(event)));
    if (!link.can('pods')) this.reports.clear();
    this.#isSynced = !link.can('pods') || link.podsDigest === digestOf(this.#hashes);
    if (this.#isSynced) this.#listener.synced();
    else this.#list(link);
  }

  /** Resolves once the answer is in `reports`. */
  send(link: Link, uid: string, command: Command): Promise<void> {
    return link.callAboutPod(command, (body) => {
      this.#take(decodePodReports(body).reports.filter((report) => report.uid === uid));
    });
  }

  /** Has the device kill and forget the pod. If the link is lost first, the next one finds it again. False if nothing is sent. */
  drop(uid: string): boolean {
    const { link } = this;
    if (!link?.can('pods') || this.#dropping.has(uid)) return false;
    this.#dropping.add(uid);
    this.send(link, uid, { kind: CmdKind.POD_DROP, payload: encodeBody(wire.PodRef, { uid }) })
      .then(
        () => this.reports.delete(uid),
        () => {},
      )
      .finally(() => this.#dropping.delete(uid))
      .catch(() => {});
    return true;
  }

  get #hashes(): string[] {
    return [...this.reports.values()].map(({ hash }) => hash);
  }

  #list(link: Link): void {
    const turn = ++this.#lists.asked;
    this.#listingOn = link;
    const payload = encodeBody(wire.PodListCmd, {
      known: this.#hashes.map((hash) => Buffer.from(hash, 'hex')),
    });
    const onReply = (body: Uint8Array): void => {
      const { reports, stale } = decodePodReports(body);
      const gone = new Set(stale);
      for (const [uid, { hash }] of this.reports) if (gone.has(hash)) this.reports.delete(uid);
      this.#take(reports);
      this.#lists.answered = turn;
      this.#listingOn = undefined;
      this.#isSynced = true;
      this.#listener.synced();
    };
    link.channel
      .call({ kind: CmdKind.POD_LIST, payload }, MsgKind.POD_REPORTS, onReply)
      .catch((error: unknown) => {
        link.close({ reason: 'NoPodList', message: `the device did not list its pods: ${messageOf(error)}` });
      });
  }

  #take(reports: PodReport[]): void {
    for (const report of reports) {
      if (this.reports.size < MAX_PODS || this.reports.has(report.uid)) this.reports.set(report.uid, report);
      this.#listener.changed(report.uid);
    }
  }
}
