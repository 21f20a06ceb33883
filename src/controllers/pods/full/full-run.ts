import type { Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses, wasDelivered } from '../../../kube/pod-facts.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { INTERRUPTED } from '../../../protocol/vocabulary.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import type { PodProgress, PodRun, RunContext } from '../run/pod-run.ts';
import { storedProgress, writtenOff } from '../run/pod-status.ts';
import { hasOwnRestartTerms, isService } from '../spec/restart-terms.ts';
import type { PodStatusCache } from './pod-status-cache.ts';
import { clockFor, reportedContainers } from './reported-progress.ts';
import { COPIED_CONDITION, hasGoneBack, repetitionOf, STATE_COPIED } from './restored-state.ts';
import { SpecDelivery } from './spec-delivery.ts';
import type { Cause } from '../../../formats/cause.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import { LinkError } from '../../../session/errors.ts';
import type { PodReport } from '../../../session/pod-report.ts';
import type { EncodedPodSpec, PodsFacet } from '../../../session/pods.ts';
import { runCommand } from '../streams/commands.ts';
import { execOf, explained } from '../streams/request-errors.ts';

const RETRY_MS = 5000;
const RECORD_GONE: Cause = {
  reason: INTERRUPTED,
  message: 'the device has lost its record of this pod, so its outcome is unknown; it was not started again',
};

const NO_PODS = 'the device no longer runs pods of its own';

/** What the device is to be told next. */
type Step =
  | { verb: 'put'; spec: EncodedPodSpec; isRecreated: boolean }
  | { verb: 'start' }
  | { verb: 'stop'; graceSeconds: number; failure: Cause | undefined };

const START: Step = { verb: 'start' };

interface Situation {
  isDelivered: boolean;
  isEnding: boolean;
  stop: Cause | undefined;
}

/** The device has no record of the pod, or one from before a run, as from a restored backup. */
function isForgotten(pod: Pod, report: PodReport | undefined, isDelivered: boolean): boolean {
  if (!report) return isDelivered;
  const hasRun = storedStatuses(pod).some(({ containerID }) => containerID);
  return (hasRun && !report.permitted) || hasGoneBack(pod, report);
}

/** The device does not have the pod, so nothing of it runs, whatever its status last showed. */
function unsent(pod: Pod, message: string): PodProgress {
  const containers = [...storedProgress(pod).containers].map(
    ([name, each]) =>
      [
        name,
        each.state?.running ? { ...each, state: undefined, ready: false, started: false } : each,
      ] as const,
  );
  return { containers: new Map(containers), finished: false, blocked: { reason: 'DeviceError', message } };
}

/** Such a pod is refused at first, but an agent may be rolled back under one that it has. */
function unknownFields(pod: Pod, session: DeviceSession): string[] {
  const hasOwnTerms = allContainers(pod).some((container) => hasOwnRestartTerms(pod, container));
  return hasOwnTerms && !session.can('restart-rules')
    ? ["containers' restartPolicy and restartPolicyRules"]
    : [];
}

/**
 * A pod that its device stores and runs alone. The device stores it, then the cluster stores that it
 * has, and only then may it start. So one that the device no longer knows may have run, and one
 * that the cluster does not call delivered has not.
 */
export class FullRun implements PodRun {
  readonly #uid: string;
  readonly #cache: PodStatusCache;
  readonly #context: RunContext;
  readonly #delivery: SpecDelivery;
  #next: Step | undefined;
  #underWay: { verb: Step['verb']; recall: AbortController } | undefined;
  #lastError: { message: string; retryAt: number } | undefined;

  constructor(pod: Pod, cache: PodStatusCache, context: RunContext) {
    this.#uid = pod.metadata.uid;
    this.#cache = cache;
    this.#context = context;
    this.#delivery = new SpecDelivery(this.#uid, cache, context);
  }

  async plan(pod: Pod, _virtual: VirtualNode, stop?: Cause): Promise<PodProgress | undefined> {
    this.#next = undefined;
    const { session } = this.#cache;
    const report = this.#cache.reports.get(this.#uid);
    const isEnding = Boolean(pod.metadata.deletionTimestamp ?? stop);
    const isDelivered = wasDelivered(pod);
    const hasNotBegun = !isDelivered && !report?.permitted;
    // Its spec may be minutes from having crossed.
    if (isEnding && this.#underWay?.verb !== 'stop') this.#underWay?.recall.abort();
    if (hasNotBegun && isEnding) return { containers: new Map(), finished: true, failure: stop };
    return session
      ? this.#planOn(session, pod, { isDelivered, isEnding, stop })
      : { ...storedProgress(pod), delivered: isDelivered };
  }

  async #planOn(
    session: DeviceSession,
    pod: Pod,
    { isDelivered, isEnding, stop }: Situation,
  ): Promise<PodProgress | undefined> {
    const report = this.#cache.reports.get(this.#uid);
    const mayStartAnew = isService(pod) && !isEnding && session.pods !== undefined;
    const isLost = isForgotten(pod, report, isDelivered);
    if (isLost && !this.#cache.confirm(pod)) return undefined;
    if (isLost && !mayStartAnew) return this.#writeOff(pod, report);
    if (report?.doubt && (isDelivered || report.permitted))
      return this.#settleDoubt(pod, report, { isDelivered, isEnding, stop });
    if (!report?.finished)
      this.#next = isEnding ? this.#stop(pod, report, stop) : await this.#deliver(session, pod, report);
    return this.#progress(pod, session, report);
  }

  act(): void {
    const step = this.#next;
    const { session } = this.#cache;
    const waitMs = (this.#lastError?.retryAt ?? 0) - performance.now();
    if (!step || !session?.pods || this.#underWay) return;
    if (waitMs > 0) return this.#context.wake(waitMs);
    const recall = new AbortController();
    this.#underWay = { verb: step.verb, recall };
    const before = this.#cache.reports.get(this.#uid)?.hash;
    const onAnswer = (): void => {
      if (this.#cache.reports.get(this.#uid)?.hash === before)
        throw new Error('the device did not take the command');
      this.#lastError = undefined;
    };
    void this.#send(session.pods, step, recall.signal)
      .finally(() => {
        // A lost session leaves it there, to be filled further on the next.
        if (session.isOpen) this.#delivery.deleteStagingPod();
      })
      .then(onAnswer)
      .catch((error: unknown) => {
        if (!recall.signal.aborted && (session.isOpen || !(error instanceof LinkError)))
          this.#lastError = { message: messageOf(error), retryAt: performance.now() + RETRY_MS };
      })
      .then(() => {
        this.#underWay = undefined;
        this.#context.wake();
      });
  }

  resume(): void {}

  exec: PodRun['exec'] = (container, command, session) =>
    runCommand(session, { podUid: this.#uid, container, command });

  attach: PodRun['attach'] = (container, session) => (streams, signal) =>
    explained(execOf(session).attach({ podUid: this.#uid, container }, streams, signal));

  dispose(): void {
    this.#underWay?.recall.abort();
    this.#delivery.dispose();
  }

  /** Resolves once the device's answer is in the cache. */
  #send(pods: PodsFacet, step: Step, signal: AbortSignal): Promise<void> {
    const call = { onReport: this.#cache.store, signal };
    switch (step.verb) {
      case 'put':
        return this.#delivery.put(pods, step.spec, { isRecreated: step.isRecreated, signal });
      case 'start':
        return pods.start(this.#uid, call);
      case 'stop':
        return pods.stop(this.#uid, step, call);
    }
  }

  #writeOff(pod: Pod, report: PodReport | undefined): PodProgress {
    const repetition = report && repetitionOf(pod, report);
    // The device's record is the only proof of a second run, so it stays until the pod says so.
    if (!repetition) this.#cache.deletePod(this.#uid);
    const failure = repetition ? { ...repetition, reason: INTERRUPTED } : RECORD_GONE;
    return { ...writtenOff(pod, failure), delivered: true };
  }

  /** The report is stored only afterwards, or a run that began in doubt would look like one that came before it. */
  #settleDoubt(pod: Pod, report: PodReport, { isEnding, stop }: Situation): PodProgress | undefined {
    this.#next = (isEnding ? this.#stop(pod, report, stop) : undefined) ?? START;
    if (!report.doubt?.isCopy || isEnding) return undefined;
    this.#context.sources(pod).warn(STATE_COPIED);
    return { ...storedProgress(pod), delivered: true, conditions: [COPIED_CONDITION] };
  }

  #progress(pod: Pod, session: DeviceSession, report: PodReport | undefined): PodProgress | undefined {
    if (!report) return this.#lastError && unsent(pod, this.#lastError.message);
    const containers = reportedContainers(pod, report, clockFor(pod, session.clockSkewMs));
    return {
      containers,
      addresses: report.addresses,
      finished: report.finished,
      failure: report.failure,
      delivered: true,
      ignored: [...report.ignoredFields, ...unknownFields(pod, session)],
      unenforced: report.unenforcedLimits,
    };
  }

  async #deliver(
    { pods }: DeviceSession,
    pod: Pod,
    report: PodReport | undefined,
  ): Promise<Step | undefined> {
    const isRecreated = !report && wasDelivered(pod);
    // The agent that has lost it may not be the one that was judged fit for it.
    const obstacle = isRecreated ? this.#context.fieldObstacle(pod) : undefined;
    const spec = obstacle?.message ?? (pods ? await this.#delivery.specDue(pods, pod, report) : NO_PODS);
    if (typeof spec === 'string') {
      this.#lastError = { message: spec, retryAt: 0 };
      if (report) this.#context.sources(pod).warn({ reason: 'NotUpdated', message: spec });
      return undefined;
    }
    if (!spec) return report?.permitted ? undefined : START;
    if (isRecreated && !this.#underWay && !this.#lastError) {
      this.#context.note('Warning', {
        reason: 'RecordLost',
        message: 'The device has lost its record of this pod, and starts it anew',
      });
    }
    return { verb: 'put', spec, isRecreated };
  }

  #stop(
    { metadata, spec }: Pod,
    report: PodReport | undefined,
    failure: Cause | undefined,
  ): Step | undefined {
    const graceSeconds = Math.min(
      metadata.deletionGracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? 30,
      2 ** 31,
    );
    if ((report?.stopGraceSeconds ?? Infinity) <= graceSeconds) return undefined;
    return { verb: 'stop', graceSeconds, failure };
  }
}
