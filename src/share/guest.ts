import { storedIgnoredFields, unenforcedLimitsOf } from '../kube/field-conditions.ts';
import type { ContainerState, ContainerStatus, Pod } from '../kube/objects.ts';
import { isOver, storedStatuses } from '../kube/pod-facts.ts';
import { decodeBody, encodeBody, wire } from '../protocol/envelope.ts';
import { INTERRUPTED, KILLED_CODE } from '../protocol/vocabulary.ts';
import { guestName } from './guest-pod.ts';
import type { Cause } from '../formats/cause.ts';

/** The borrower says as much by itself. */
const ORDINARY_WAITS = ['ContainerCreating', 'PodInitializing'];

type ContainerReport = wire.ContainerReport.$Properties;

/** `<state>/guests/<architecture>/pods/<uid>/pod.json`. */
export interface GuestRecord {
  version: 1;
  /** The encoded PodSpec, in base64. Only its names are kept once the pod has finished. */
  spec: string;
  specHash: string;
  permitted?: boolean;
  /** Stored before its pod is created, so that one that then vanishes is never created again in silence. */
  mayExist?: boolean;
  /** The hash of the spec that its pod and Secrets follow. */
  applied?: string;
  stopGraceSeconds?: number;
  failure?: Cause;
  /** Set once it has finished. */
  outcome?: ContainerReport[];
  /** The borrower wants it gone. */
  dropped?: boolean;
}

const millisecondsOf = (time: string | undefined): number => Date.parse(time ?? '') || 0;

function terminationOf({ terminated }: ContainerState = {}): ContainerReport['ended'] {
  if (!terminated) return undefined;
  const { exitCode, reason, message, startedAt, finishedAt } = terminated;
  return {
    exitCode,
    reason,
    message,
    startedAt: millisecondsOf(startedAt),
    finishedAt: millisecondsOf(finishedAt),
  };
}

function containerReport(status: ContainerStatus): ContainerReport[] {
  const { name, restartCount, state = {}, lastState, started, ready, imageID: imageId } = status;
  const previous = terminationOf(lastState);
  if (!previous && ORDINARY_WAITS.includes(state.waiting?.reason ?? '')) return [];
  return [
    {
      name,
      restartCount,
      started,
      ready,
      imageId,
      previous,
      waitingReason: state.waiting?.reason,
      waitingMessage: state.waiting?.message,
      runningSince: state.running && millisecondsOf(state.running.startedAt),
      ended: terminationOf(state),
    },
  ];
}

/** A borrower's pod: what was asked, and what has become of it. It does no I/O. */
export class Guest {
  readonly name: string;
  record: GuestRecord;
  /** Its pod in the lender's cluster, as last seen. */
  pod: Pod | undefined;
  /** Why it has no pod yet, and since when. */
  waiting: (Cause & { since: number }) | undefined;
  /** This process has seen that it has no pod, and may create one. */
  isFresh: boolean;

  constructor(record: GuestRecord, architecture: string) {
    this.record = record;
    this.name = guestName(this.spec, architecture);
    this.isFresh = !record.mayExist;
  }

  get spec(): wire.PodSpec {
    return decodeBody(wire.PodSpec, Buffer.from(this.record.spec, 'base64'));
  }

  get isService(): boolean {
    return this.spec.restartPolicy === wire.PodSpec.RestartPolicy.ALWAYS;
  }

  report(): wire.PodReport.$Properties {
    const { specHash, permitted, stopGraceSeconds, failure, outcome } = this.record;
    const state = { permitted, stopGraceSeconds, finished: outcome !== undefined, ...failure };
    return {
      uid: this.spec.uid,
      specHash: Buffer.from(specHash, 'hex'),
      ...state,
      containers: outcome ?? this.#containers(this.waiting),
      ...(this.pod && {
        ignoredFields: storedIgnoredFields(this.pod),
        unenforcedLimits: unenforcedLimitsOf(this.pod),
      }),
    };
  }

  /** Its record once it has ended. `why` counts unless its pod has an outcome of its own. */
  ended(why?: Cause): GuestRecord {
    const { pod, record } = this;
    const { reason, message = '' } = pod?.status ?? {};
    const own = reason && pod?.status.phase === 'Failed' ? { reason, message } : undefined;
    const failure = record.failure ?? (pod && isOver(pod) ? own : why);
    const cutShort = ({ runningSince, ...report }: ContainerReport): ContainerReport => {
      const ended = {
        exitCode: KILLED_CODE,
        reason: INTERRUPTED,
        startedAt: runningSince ?? 0,
        finishedAt: Date.now(),
      };
      return runningSince == null ? report : { ...report, ended, ready: false, started: false };
    };
    const { uid, name, namespace, sandbox } = this.spec;
    const names = encodeBody(wire.PodSpec, { uid, name, namespace, sandbox: sandbox && {} });
    const outcome = this.#containers(failure).map(cutShort);
    return { ...record, spec: Buffer.from(names).toString('base64'), failure, outcome };
  }

  /** `why` is shown for containers that have no state of their own, since kubectl get prints that. */
  #containers(why: Cause | undefined): ContainerReport[] {
    const reports = this.pod ? storedStatuses(this.pod).flatMap(containerReport) : [];
    if (reports.length > 0 || !why || (this.pod && why === this.waiting)) return reports;
    return this.spec.containers.map(({ name }) => ({
      name,
      waitingReason: why.reason,
      waitingMessage: why.message,
    }));
  }
}
