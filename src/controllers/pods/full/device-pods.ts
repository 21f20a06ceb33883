import { conditionOf } from '../../../kube/conditions.ts';
import type { Pod } from '../../../kube/objects.ts';
import { allContainers, isOver } from '../../../kube/pod-facts.ts';
import type { PodReport } from '../../../session/pod-report.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { isRetiring } from '../../../resources/edge-device.ts';
import type { PodIndex } from '../../../kube/pod-index.ts';
import type { PodWriter } from '../run/pod-writer.ts';
import { isService } from '../spec/restart-terms.ts';
import { PodStatusCache } from './pod-status-cache.ts';
import { RAN_TWICE_CONDITION, repetitionOf } from './restored-state.ts';
import type { Cause } from '../../../formats/cause.ts';

export interface DevicePodsOptions {
  index: PodIndex;
  writer: PodWriter;
  wake(uid: string): void;
  isFenced(): boolean;
  /** Resolves once the index has all that happened before the call. */
  catchUp(): Promise<void>;
}

/** The PodStatusCache of each device, kept free of pods that the cluster no longer wants there. */
export class DevicePods {
  readonly #byDevice = new WeakMap<VirtualNode, PodStatusCache>();
  readonly #behind = new WeakMap<VirtualNode, Promise<void>>();
  readonly #index: PodIndex;
  readonly #options: DevicePodsOptions;

  constructor(options: DevicePodsOptions) {
    this.#index = options.index;
    this.#options = options;
  }

  of(virtual: VirtualNode): PodStatusCache {
    const known = this.#byDevice.get(virtual);
    if (known) return known;
    const cache: PodStatusCache = new PodStatusCache({
      changed: (uid) => {
        if (this.#index.get(uid)?.spec.nodeName === virtual.nodeName) this.#options.wake(uid);
        this.tidy(virtual, uid);
      },
      synced: () => this.#review(virtual),
      event: ({ type, uid, container, reason, message }) => {
        const pod = cache.reports.has(uid) ? this.#index.get(uid) : undefined;
        const isItsOwn =
          pod?.spec.nodeName === virtual.nodeName &&
          allContainers(pod).some(({ name }) => name === container);
        if (isItsOwn && virtual.spendEvent())
          this.#options.writer.note(pod, type, { reason, message }, container);
      },
    });
    this.#byDevice.set(virtual, cache);
    return cache;
  }

  /** Its last replica may have given it pods, or seen pods to their end, that our watch has yet to bring. */
  takeOver(virtual: VirtualNode): void {
    const caughtUp = this.#options.catchUp();
    this.#behind.set(virtual, caughtUp);
    void caughtUp.then(
      () => this.#behind.get(virtual) === caughtUp && this.#behind.delete(virtual) && this.#review(virtual),
    );
  }

  isCurrent(virtual: VirtualNode): boolean {
    return virtual.isOwned && !this.#behind.has(virtual);
  }

  /** Call when the device's presence has changed. */
  follow(virtual: VirtualNode): void {
    const { session } = virtual;
    if (session && (session.pods || this.#byDevice.has(virtual))) this.of(virtual).attach(session);
  }

  /** A pod that has finished stays on the device, with its logs, for as long as it is in the cluster. */
  tidy(virtual: VirtualNode, uid: string): void {
    const cache = this.#byDevice.get(virtual);
    if (cache?.reports.has(uid) && this.isCurrent(virtual) && this.#options.isFenced())
      this.takeOver(virtual);
    const report = this.isCurrent(virtual) ? cache?.reports.get(uid) : undefined;
    if (report) this.#deleteIfUnwanted(virtual, report);
  }

  /** For a pod that is over. If its device has run it again, it says so from now on, and the device may forget it. */
  async markRepetition(virtual: VirtualNode, pod: Pod): Promise<void> {
    const repetition = this.#unmarkedRepetition(virtual, pod);
    if (repetition) await this.#options.writer.warnForGood(pod, RAN_TWICE_CONDITION, repetition);
  }

  /**
   * The device has been deleted, and its session is about to close. Unless it is retiring that may be a slip, so its
   * services run on. Its jobs end, as they are written off and may be run elsewhere, and so do a lender's guests.
   */
  deleteAll(virtual: VirtualNode): void {
    const cache = this.#byDevice.get(virtual);
    for (const { uid, stagingFor } of cache?.reports.values() ?? []) {
      const pod = this.#index.get(stagingFor ?? uid);
      const runsOn = pod && isService(pod) && !isOver(pod) && !pod.metadata.deletionTimestamp;
      if (!runsOn || virtual.device.spec.borrowed || isRetiring(virtual.device)) cache?.deletePod(uid);
    }
  }

  #deleteIfUnwanted(virtual: VirtualNode, report: PodReport): void {
    const known = this.#index.get(report.stagingFor ?? report.uid);
    const pod = known?.spec.nodeName === virtual.nodeName ? known : undefined;
    if (pod && !isOver(pod)) return;
    if (pod && this.#unmarkedRepetition(virtual, pod)) return this.#options.wake(pod.metadata.uid);
    const repetition = repetitionOf(pod, report);
    if (pod && report.finished && !repetition) return;
    if (this.of(virtual).deletePod(report.uid) && !pod && repetition && virtual.spendEvent())
      this.#options.writer.warnOfDevice(virtual, repetition);
  }

  #unmarkedRepetition(virtual: VirtualNode, pod: Pod): Cause | undefined {
    const cache = this.#byDevice.get(virtual);
    // One from an earlier session may have a doubt that another replica has settled since.
    const report =
      cache?.session && this.isCurrent(virtual) ? cache.reports.get(pod.metadata.uid) : undefined;
    const isMarked = conditionOf(pod.status.conditions, RAN_TWICE_CONDITION) !== undefined;
    return report && !isMarked ? repetitionOf(pod, report) : undefined;
  }

  #review(virtual: VirtualNode): void {
    for (const uid of this.#byDevice.get(virtual)?.reports.keys() ?? []) this.tidy(virtual, uid);
    for (const { metadata } of this.#index.on(virtual.nodeName)) this.#options.wake(metadata.uid);
  }
}
