import type { Pod } from '../../../kube/objects.ts';
import { DeviceError } from '../../../session/errors.ts';
import type { PodReport } from '../../../session/pod-report.ts';
import type { EncodedPodSpec, PodsFacet, PutOptions } from '../../../session/pods.ts';
import type { RunContext } from '../run/pod-run.ts';
import { offeredServices } from '../services/listed-services.ts';
import type { PodStatusCache } from './pod-status-cache.ts';
import { resolvePod } from './resolve-pod.ts';
import { Tokens } from './tokens.ts';

/** Before a large spec that the device has refused is offered again, as each try costs the link. */
const RETRY_MS = { first: 5000, max: 300_000 };

/** The last large spec that was due. */
interface Due {
  spec: EncodedPodSpec;
  backOff?: { message: string; delayMs: number; retryAt: number };
}

/** The large specs that each device has, by pod UID. Another can be sent as a change to any of them. */
const specsByDevice = new WeakMap<PodStatusCache, Map<string, EncodedPodSpec>>();

/** Keeps the spec that a device has of one pod equal to the cluster's. */
export class SpecDelivery {
  readonly #uid: string;
  readonly #cache: PodStatusCache;
  readonly #context: RunContext;
  readonly #tokens: Tokens;
  #due: Due | undefined;

  constructor(uid: string, cache: PodStatusCache, context: RunContext) {
    this.#uid = uid;
    this.#cache = cache;
    this.#context = context;
    this.#tokens = new Tokens(context.client, (delayMs) => context.wake(delayMs));
  }

  /** The spec that the device lacks, if any, or why the pod cannot be sent. */
  async specDue(
    pods: PodsFacet,
    pod: Pod,
    report: PodReport | undefined,
  ): Promise<EncodedPodSpec | string | undefined> {
    const sources = this.#context.sources(pod);
    const resolved = await resolvePod(sources, this.#tokens, await offeredServices(sources));
    const spec = pods.encode(resolved, this.#due?.spec);
    if (typeof spec === 'string') return spec;
    const isOnDevice = report?.specHash === spec.hash;
    if (!spec.isLarge) return isOnDevice ? undefined : spec;
    if (this.#due?.spec !== spec || isOnDevice) this.#due = { spec };
    if (!isOnDevice) return this.#whyBackingOff(this.#due) ?? spec;
    this.deleteStagingPod();
    specsByDevice.set(this.#cache, this.#specs.set(this.#uid, spec));
    return undefined;
  }

  /** Resolves once the device's answer is in the cache. */
  async put(
    pods: PodsFacet,
    spec: EncodedPodSpec,
    options: Pick<PutOptions, 'isRecreated' | 'signal'>,
  ): Promise<void> {
    const onSlow = (bytes: number): void => {
      const message = `Still sending the pod to its device; with its files that is up to ${Math.ceil(bytes / 1024)} KiB`;
      this.#context.note('Normal', { reason: 'Sending', message });
    };
    try {
      await pods.put(spec, {
        ...options,
        bases: spec.isLarge ? this.#usableBases() : [],
        staged: this.#cache.stagedFor(this.#uid),
        onReport: this.#cache.store,
        onSlow,
      });
    } catch (error) {
      if (error instanceof DeviceError && this.#due?.spec === spec) this.#backOff(this.#due, error.message);
      throw error;
    }
  }

  deleteStagingPod(): void {
    const staged = this.#cache.stagedFor(this.#uid);
    if (staged) this.#cache.deletePod(staged.uid);
  }

  dispose(): void {
    this.#specs.delete(this.#uid);
  }

  get #specs(): Map<string, EncodedPodSpec> {
    return specsByDevice.get(this.#cache) ?? new Map<string, EncodedPodSpec>();
  }

  /** Not those of pods that are ending, which the device may soon forget. */
  #usableBases(): EncodedPodSpec[] {
    return [...this.#specs].flatMap(([uid, spec]) => {
      const report = this.#cache.reports.get(uid);
      return report?.specHash === spec.hash && !report.finished && report.stopGraceSeconds === undefined
        ? spec
        : [];
    });
  }

  #backOff(due: Due, message: string): void {
    const delayMs = Math.min(2 * (due.backOff?.delayMs ?? 0) || RETRY_MS.first, RETRY_MS.max);
    due.backOff = { message, delayMs, retryAt: performance.now() + delayMs };
  }

  #whyBackingOff({ backOff }: Due): string | undefined {
    const waitMs = (backOff?.retryAt ?? 0) - performance.now();
    if (waitMs <= 0) return undefined;
    this.#context.wake(waitMs);
    return backOff?.message;
  }
}
