import type { Pod } from '../../kube/objects.ts';
import { clearedInstanceOf, storedStatuses, wasDelivered } from '../../kube/pod-facts.ts';
import type { Command } from '../../link/channel.ts';
import { LinkError } from '../../link/errors.ts';
import type { Link } from '../../link/link.ts';
import type { PodReport } from '../../link/pod-reports.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { CmdKind, encodeBody, wire } from '../../protocol/envelope.ts';
import { shortHash } from '../../protocol/pod-hashes.ts';
import { changeFrom, LARGEST_SPEC } from '../../protocol/spec-change.ts';
import { INTERRUPTED } from '../../protocol/vocabulary.ts';
import { messageOf } from '../../telemetry/logger.ts';
import { runRemote } from '../access/commands.ts';
import { ignoredFields } from '../ignored-fields.ts';
import { believedAddresses, podRanges } from '../pod-addresses.ts';
import type { Explanation, PodProgress, PodRun, RunContext } from '../pod-run.ts';
import { storedProgress, writtenOff } from '../pod-status.ts';
import { offeredServices } from '../services/listed-services.ts';
import { clearanceOf } from './clearance.ts';
import type { HeldPods } from './held-pods.ts';
import { resolvePod } from './pod-spec.ts';
import { clockFor, reportedContainers } from './reported-progress.ts';
import { Tokens } from './tokens.ts';

const RETRY_MS = 5000;
const UNSEEN_MS = 1000;
/** A smaller one is sent whole, and not kept. */
const LARGE_SPEC = 2048;
const RECORD_GONE: Explanation = {
  reason: INTERRUPTED,
  message: 'the device has lost its record of this pod, so its outcome is unknown; it was not started again',
};

interface Situation {
  isDelivered: boolean;
  isEnding: boolean;
  stop: Explanation | undefined;
}

/** The device has no record of the pod, or one from before it began, as from a restored backup. */
function isForgotten(pod: Pod, report: PodReport | undefined, isDelivered: boolean): boolean {
  if (!report) return isDelivered;
  return !report.permitted && storedStatuses(pod).some(({ containerID }) => containerID);
}

/**
 * A pod that its device holds and runs alone. The device stores it, then the cluster stores that it
 * has, and only then may it start. So one that the device no longer knows may have run, and one
 * that the cluster does not call delivered has not, unless it was created with a clearance.
 */
export class FullRun implements PodRun {
  readonly #uid: string;
  readonly #held: HeldPods;
  readonly #context: RunContext;
  readonly #tokens: Tokens;
  /** A large spec that the device holds, so that a change to it can be sent alone. */
  #base: { hash: string; spec: Uint8Array } | undefined;
  #next: Command | undefined;
  #isBusy = false;
  /** Set once its clearance may have been used: when its status is due, if it has not ended by then. */
  #showAt: number | undefined;
  #refusal: { message: string; retryAt: number } | undefined;

  constructor(pod: Pod, held: HeldPods, context: RunContext) {
    this.#uid = pod.metadata.uid;
    this.#held = held;
    this.#context = context;
    this.#tokens = new Tokens(context.client, (delayMs) => context.wake(delayMs));
  }

  async plan(pod: Pod, _virtual: VirtualNode, stop?: Explanation): Promise<PodProgress | undefined> {
    this.#next = undefined;
    const { link } = this.#held;
    const report = this.#held.reports.get(this.#uid);
    const isEnding = Boolean(pod.metadata.deletionTimestamp ?? stop);
    const clearance = clearanceOf(pod, this.#held);
    if (clearance === 'perhaps used') this.#showAt ??= 0;
    const isDelivered = wasDelivered(pod) || this.#showAt !== undefined;
    const hasNotBegun = !isDelivered && !report?.permitted;
    // Any status would end its clearance, which another gateway may be using.
    if (hasNotBegun && clearance === 'unknown') return undefined;
    if (hasNotBegun && isEnding) return { containers: new Map(), finished: true, failure: stop };
    return link
      ? this.#planOn(link, pod, { isDelivered, isEnding, stop })
      : { ...storedProgress(pod), delivered: isDelivered };
  }

  async #planOn(
    link: Link,
    pod: Pod,
    { isDelivered, isEnding, stop }: Situation,
  ): Promise<PodProgress | undefined> {
    const report = this.#held.reports.get(this.#uid);
    const isService = pod.spec.restartPolicy === 'Always' && !isEnding && link.can('pods');
    const isLost = isForgotten(pod, report, isDelivered);
    if (isLost && !this.#held.confirm(pod)) return undefined;
    if (isLost && !isService) {
      this.#held.drop(this.#uid);
      return { ...writtenOff(pod, RECORD_GONE), delivered: true };
    }
    if (!report?.finished)
      this.#next = isEnding ? this.#stop(pod, report, stop) : await this.#deliver(pod, report);
    return this.#goesUnseen(pod, link, report) ? undefined : this.#progress(pod, link, report);
  }

  act(): void {
    const [command, { link }] = [this.#next, this.#held];
    const waitMs = (this.#refusal?.retryAt ?? 0) - performance.now();
    if (!command || !link || this.#isBusy) return;
    if (waitMs > 0) return this.#context.wake(waitMs);
    this.#isBusy = true;
    const before = this.#held.reports.get(this.#uid)?.hash;
    const onAnswer = (): void => {
      if (this.#held.reports.get(this.#uid)?.hash === before)
        throw new Error('the device did not take the command');
      this.#refusal = undefined;
    };
    void this.#held
      .send(link, this.#uid, command)
      .then(onAnswer)
      .catch((error: unknown) => {
        if (link.channel.isOpen || !(error instanceof LinkError))
          this.#refusal = { message: messageOf(error), retryAt: performance.now() + RETRY_MS };
      })
      .then(() => {
        this.#isBusy = false;
        this.#context.wake();
      });
  }

  resume(): void {}

  exec: PodRun['exec'] = (container, command, link) => (streams, signal) =>
    runRemote(link, { podUid: this.#uid, container, command }, streams, signal);

  attach: PodRun['attach'] = (container, link) => (streams, signal) =>
    runRemote(link, { podUid: this.#uid, container }, streams, signal);

  /** PodHolders drops what the cluster no longer wants. */
  abandon(): boolean {
    return true;
  }

  dispose(): void {}

  /** Most of a fleet's jobs are over in a moment, and a cleared one then takes a single status. */
  #goesUnseen(pod: Pod, link: Link, report: PodReport | undefined): boolean {
    const instance = clearedInstanceOf(pod);
    if (!instance || instance !== link.instances[0] || !report || report.finished) return false;
    // A broker also passes on the commands of a replica that has lost the device. Only a write can stop that one.
    if (link.isBrokered) return false;
    const leftMs = (this.#showAt ??= performance.now() + UNSEEN_MS) - performance.now();
    if (leftMs > 0) this.#context.wake(leftMs);
    return leftMs > 0;
  }

  #progress(pod: Pod, link: Link, report: PodReport | undefined): PodProgress | undefined {
    if (!report)
      return (
        this.#refusal && {
          ...storedProgress(pod),
          held: { reason: 'DeviceError', message: this.#refusal.message },
        }
      );
    const containers = reportedContainers(pod, report, clockFor(pod, link.clockSkewMs));
    const { device, node } = this.#context.sources(pod);
    return {
      containers,
      addresses: believedAddresses(report.addresses, podRanges(device, node)),
      finished: report.finished,
      failure: report.failure,
      delivered: true,
      ignored: ignoredFields(pod, 'full'),
    };
  }

  async #deliver(pod: Pod, report: PodReport | undefined): Promise<Command | undefined> {
    const sources = this.#context.sources(pod);
    const spec = await resolvePod(sources, this.#tokens, await offeredServices(sources));
    const hash = shortHash(spec);
    if (spec.length > LARGEST_SPEC) {
      this.#refusal = {
        message: `with its environment and files the pod is over ${LARGEST_SPEC} bytes`,
        retryAt: 0,
      };
      if (report) sources.warn({ reason: 'NotUpdated', message: this.#refusal.message });
      return undefined;
    }
    if (report?.specHash === hash) {
      this.#base = spec.length > LARGE_SPEC ? { hash, spec } : undefined;
      return report.permitted
        ? undefined
        : { kind: CmdKind.POD_START, payload: encodeBody(wire.PodRef, { uid: this.#uid }) };
    }
    return this.#put(pod, report, spec);
  }

  #put(pod: Pod, report: PodReport | undefined, spec: Uint8Array): Command {
    const again = !report && wasDelivered(pod);
    if (again && !this.#isBusy && !this.#refusal) {
      this.#context.note('Warning', {
        reason: 'RecordLost',
        message: 'The device has lost its record of this pod, and starts it anew',
      });
    }
    const base = this.#base?.hash === report?.specHash ? this.#base?.spec : undefined;
    return {
      kind: CmdKind.POD_PUT,
      payload: encodeBody(wire.PodPutCmd, base ? changeFrom(base, spec) : { spec, again }),
    };
  }

  #stop(
    { metadata, spec }: Pod,
    report: PodReport | undefined,
    failure: Explanation | undefined,
  ): Command | undefined {
    const graceSeconds = Math.min(
      metadata.deletionGracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? 30,
      2 ** 31,
    );
    if ((report?.stopGraceSeconds ?? Infinity) <= graceSeconds) return undefined;
    return {
      kind: CmdKind.POD_STOP,
      payload: encodeBody(wire.PodStopCmd, { uid: this.#uid, graceSeconds, ...failure }),
    };
  }
}
