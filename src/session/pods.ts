import type { Observable } from 'rxjs';
import type { Cause } from '../formats/cause.ts';
import type { PodEvent, PodReport } from './pod-report.ts';
import type { PodSpec } from './pod-spec.ts';

/** A spec in the form that a dialect sends. It is valid on the dialect's later sessions too, and cheap to keep if it is large. */
export interface EncodedPodSpec {
  /** The `specHash` of the pod's report, once the device has this spec. */
  readonly hash: string;
  /** Sending it costs the link enough that it should be retried seldom, and kept as a base for others. */
  readonly isLarge: boolean;
}

export interface PodCall {
  /**
   * Gets the device's answer as it arrives, also after the call has timed out. A promise's value would come too
   * late: it could overwrite a newer report from `reports$`.
   */
  onReport(report: PodReport): void;
  /** Takes the command back, unless it has left. */
  signal?: AbortSignal;
}

export interface PutOptions extends PodCall {
  /** The device had this pod and has lost its record, so processes of it may be left. */
  isRecreated: boolean;
  /** Large specs that the device has now. What this one shares with one of them need not cross again. */
  bases: EncodedPodSpec[];
  /** The report of this pod's staging pod, if an earlier call left one. The transfer goes on from there. */
  staged: PodReport | undefined;
  /** Called once if a transfer of up to so many bytes is taking long. */
  onSlow(bytes: number): void;
}

/** How the device's pods differ from the reports that were known. */
export interface PodListChanges {
  reports: PodReport[];
  /** The hashes of known reports that no longer hold. Unless it is in `reports`, that pod is gone. */
  stale: string[];
}

/**
 * For a device that stores pods and runs them alone, with or without a session.
 *
 * Each call resolves once the device has answered. It rejects with a DeviceError if the device refuses, and with a
 * LinkError if no answer comes. A call about one pod waits for as long as the link is only slow.
 */
export interface PodsFacet {
  /** The reports that the device sends unasked. Like `events$` it never errors, and completes with the session. */
  readonly reports$: Observable<PodReport[]>;
  readonly events$: Observable<PodEvent>;
  /** Whether these are exactly the reports that the device had at its handshake. Sends nothing. */
  matchesHandshake(known: PodReport[]): boolean;
  /** May be repeated. `onAnswer` is called as a PodCall's `onReport` is. */
  list(known: PodReport[], onAnswer: (changes: PodListChanges) => void): Promise<void>;
  /** Sends nothing. Returns `previous` if that is the same spec, or why no device could take this one. */
  encode(spec: PodSpec, previous?: EncodedPodSpec): EncodedPodSpec | string;
  /**
   * Has the device store a new pod, or update one. Nothing of a new pod runs before `start`. May be repeated, and
   * resumes a transfer that broke off. It may report a staging pod, which the caller deletes afterwards.
   */
  put(spec: EncodedPodSpec, options: PutOptions): Promise<void>;
  /** Lets a stored pod run, and settles a doubt. May be repeated: a pod that has started is not started again. */
  start(uid: string, call: PodCall): Promise<void>;
  /** Ends the pod, whose record and logs stay. May be repeated, also with a shorter grace period. */
  stop(uid: string, terms: { graceSeconds: number; failure?: Cause }, call: PodCall): Promise<void>;
  /** Has the device kill the pod and forget it. May be repeated. */
  delete(uid: string, call: PodCall): Promise<void>;
}
