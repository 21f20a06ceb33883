import type { Cause } from '../formats/cause.ts';

/** What a device says of one of its pods. Its text is printable, and its times are by the device's clock. */
export interface PodReport {
  /** Differs whenever anything else in the report does. */
  hash: string;
  uid: string;
  /** Set for a staging pod, which never runs: a spec for the pod with this UID is gathering in it. */
  stagingFor: string | undefined;
  /** That of the EncodedPodSpec which the device has. */
  specHash: string;
  /** It has been told to start. */
  permitted: boolean;
  /** Set once it has been told to stop. */
  stopGraceSeconds: number | undefined;
  /** Nothing of it runs, and nothing will. */
  finished: boolean;
  /** Why it fails, whatever its exit codes. */
  failure: Cause | undefined;
  containers: ContainerReport[];
  /** Unchecked. */
  addresses: string[];
  /** The device cannot know that its record of this job is the latest, until it is told to start or stop it. */
  doubt?: {
    /** The record is not the file that an agent wrote. */
    isCopy: boolean;
    /** For each container that it has started all the same: its restart count in the first such run. */
    firstRuns: Map<string, number>;
    /** With those: the pod's namespace and name. */
    pod: string;
  };
  /** Only from a lender: the fields that have no effect in its cluster, and the limits that it does not enforce. */
  ignoredFields: string[];
  unenforcedLimits: string;
}

export interface ContainerReport {
  name: string;
  restartCount: number;
  waiting?: { reason: string; message: string | undefined };
  runningSince?: number;
  ended?: Termination;
  previous?: Termination;
  started: boolean;
  ready: boolean;
  imageId: string;
}

export interface Termination {
  exitCode: number;
  reason: string;
  message: string | undefined;
  startedAt: number;
  finishedAt: number;
}

/** Something that only the device can know, for an Event. Its `uid` and `container` are unchecked. */
export interface PodEvent {
  type: 'Normal' | 'Warning';
  uid: string;
  container: string;
  reason: string;
  message: string;
}
