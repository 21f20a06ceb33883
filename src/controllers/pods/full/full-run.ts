import type { Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses, wasDelivered } from '../../../kube/pod-facts.ts';
import type { Command } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import type { PodReport } from '../../../dialects/motelet/pod-reports.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { INTERRUPTED } from '../../../protocol/vocabulary.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import { runRemote } from '../streams/commands.ts';
import type { PodProgress, PodRun, RunContext } from '../run/pod-run.ts';
import { storedProgress, writtenOff } from '../run/pod-status.ts';
import { hasOwnRestartTerms, isService } from '../spec/restart-terms.ts';
import type { PodStatusCache } from './pod-status-cache.ts';
import { clockFor, reportedContainers } from './reported-progress.ts';
import { COPIED_CONDITION, hasGoneBack, repetitionOf, STATE_COPIED } from './restored-state.ts';
import { SpecDelivery } from './spec-delivery.ts';
import type { Cause } from '../../../formats/cause.ts';
import { LinkError } from '../../../session/errors.ts';

const RETRY_MS = 5000;
const RECORD_GONE: Cause = {
  reason: INTERRUPTED,
  message: 'the device has lost its record of this pod, so its outcome is unknown; it was not started again',
};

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
  return { containers: new Map(containers), finished: false, held: { reason: 'DeviceError', message } };
}

/** Such a pod is refused at first, but an agent may be rolled back under one that it has. */
function unknownFields(pod: Pod, link: Link): string[] {
  const hasOwnTerms = allContainers(pod).some((container) => hasOwnRestartTerms(pod, container));
  return hasOwnTerms && !link.can('restart-rules')
    ? ["containers' restartPolicy and restartPolicyRules"]
    : [];
}

/**
 * A pod that its device holds and runs alone. The device stores it, then the cluster stores that it
 * has, and only then may it start. So one that the device no longer knows may have run, and one
 * that the cluster does not call delivered has not.
 */
export class FullRun implements PodRun {
  readonly #uid: string;
  readonly #held: PodStatusCache;
  readonly #context: RunContext;
  readonly #delivery: SpecDelivery;
  #next: Command | undefined;
  #underWay: { kind: CmdKind; recall: AbortController } | undefined;
  #refusal: { message: string; retryAt: number } | undefined;

  constructor(pod: Pod, held: PodStatusCache, context: RunContext) {
    this.#uid = pod.metadata.uid;
    this.#held = held;
    this.#context = context;
    this.#delivery = new SpecDelivery(this.#uid, held, context);
  }

  async plan(pod: Pod, _virtual: VirtualNode, stop?: Cause): Promise<PodProgress | undefined> {
    this.#next = undefined;
    const { link } = this.#held;
    const report = this.#held.reports.get(this.#uid);
    const isEnding = Boolean(pod.metadata.deletionTimestamp ?? stop);
    const isDelivered = wasDelivered(pod);
    const hasNotBegun = !isDelivered && !report?.permitted;
    // Its spec may be minutes from having crossed.
    if (isEnding && this.#underWay?.kind !== CmdKind.POD_STOP) this.#underWay?.recall.abort();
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
    const mayStartAnew = isService(pod) && !isEnding && link.can('pods');
    const isLost = isForgotten(pod, report, isDelivered);
    if (isLost && !this.#held.confirm(pod)) return undefined;
    if (isLost && !mayStartAnew) return this.#writeOff(pod, report);
    if (report?.doubt && (isDelivered || report.permitted))
      return this.#settleDoubt(pod, report, { isDelivered, isEnding, stop });
    if (!report?.finished)
      this.#next = isEnding ? this.#stop(pod, report, stop) : await this.#deliver(pod, report);
    return this.#progress(pod, link, report);
  }

  act(): void {
    const [command, { link }] = [this.#next, this.#held];
    const waitMs = (this.#refusal?.retryAt ?? 0) - performance.now();
    if (!command || !link || this.#underWay) return;
    if (waitMs > 0) return this.#context.wake(waitMs);
    const recall = new AbortController();
    this.#underWay = { kind: command.kind, recall };
    const before = this.#held.reports.get(this.#uid)?.hash;
    const onAnswer = (): void => {
      if (this.#held.reports.get(this.#uid)?.hash === before)
        throw new Error('the device did not take the command');
      this.#refusal = undefined;
    };
    void this.#delivery
      .send(link, { ...command, signal: recall.signal })
      .then(onAnswer)
      .catch((error: unknown) => {
        if (!recall.signal.aborted && (link.channel.isOpen || !(error instanceof LinkError)))
          this.#refusal = { message: messageOf(error), retryAt: performance.now() + RETRY_MS };
      })
      .then(() => {
        this.#underWay = undefined;
        this.#context.wake();
      });
  }

  resume(): void {}

  exec: PodRun['exec'] = (container, command, link) => (streams, signal) =>
    runRemote(link, { podUid: this.#uid, container, command }, streams, signal);

  attach: PodRun['attach'] = (container, link) => (streams, signal) =>
    runRemote(link, { podUid: this.#uid, container }, streams, signal);

  dispose(): void {
    this.#underWay?.recall.abort();
    this.#delivery.dispose();
  }

  #writeOff(pod: Pod, report: PodReport | undefined): PodProgress {
    const repetition = report && repetitionOf(pod, report);
    // The device's record is the only proof of a second run, so it stays until the pod says so.
    if (!repetition) this.#held.drop(this.#uid);
    const failure = repetition ? { ...repetition, reason: INTERRUPTED } : RECORD_GONE;
    return { ...writtenOff(pod, failure), delivered: true };
  }

  /** The report is stored only afterwards, or a run that began in doubt would look like one that came before it. */
  #settleDoubt(pod: Pod, report: PodReport, { isEnding, stop }: Situation): PodProgress | undefined {
    this.#next = (isEnding ? this.#stop(pod, report, stop) : undefined) ?? this.#start;
    if (!report.doubt?.isCopy || isEnding) return undefined;
    this.#context.sources(pod).warn(STATE_COPIED);
    return { ...storedProgress(pod), delivered: true, conditions: [COPIED_CONDITION] };
  }

  get #start(): Command {
    return { kind: CmdKind.POD_START, payload: encodeBody(wire.PodRef, { uid: this.#uid }) };
  }

  #progress(pod: Pod, link: Link, report: PodReport | undefined): PodProgress | undefined {
    if (!report) return this.#refusal && unsent(pod, this.#refusal.message);
    const containers = reportedContainers(pod, report, clockFor(pod, link.clockSkewMs));
    return {
      containers,
      addresses: report.addresses,
      finished: report.finished,
      failure: report.failure,
      delivered: true,
      ignored: [...report.ignoredFields, ...unknownFields(pod, link)],
      unenforced: report.unenforcedLimits,
    };
  }

  async #deliver(pod: Pod, report: PodReport | undefined): Promise<Command | undefined> {
    const again = !report && wasDelivered(pod);
    // The agent that has lost it may not be the one that was judged fit for it.
    const obstacle = again ? this.#context.fieldObstacle(pod) : undefined;
    const put = obstacle?.message ?? (await this.#delivery.commandFor(pod, report, again));
    if (typeof put === 'string') {
      this.#refusal = { message: put, retryAt: 0 };
      if (report) this.#context.sources(pod).warn({ reason: 'NotUpdated', message: put });
      return undefined;
    }
    if (!put) return report?.permitted ? undefined : this.#start;
    if (again && !this.#underWay && !this.#refusal) {
      this.#context.note('Warning', {
        reason: 'RecordLost',
        message: 'The device has lost its record of this pod, and starts it anew',
      });
    }
    return put;
  }

  #stop(
    { metadata, spec }: Pod,
    report: PodReport | undefined,
    failure: Cause | undefined,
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
