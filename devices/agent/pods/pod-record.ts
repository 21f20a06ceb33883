export interface Termination {
  exitCode: number;
  reason: string;
  message?: string;
  startedAt: number;
  finishedAt: number;
}

/** How far one run has come, so that the next agent neither forgets nor repeats a step. */
export interface RunRecord {
  handle: unknown;
  began: Timestamp;
  hasRunPostStart?: boolean;
  hasStarted?: boolean;
  isReady?: boolean;
  hasRunPreStop?: boolean;
  hasHadSigterm?: boolean;
}

export interface ContainerRecord {
  restartCount: number;
  /** Restarts since it last ran for long; they decide its back-off. */
  crashes: number;
  /** Stored before the container starts, so that no agent can start it twice. */
  run?: RunRecord;
  ended?: Termination;
  previous?: Termination;
  /** It is to run again even though it ended with 0. */
  mustRestart?: boolean;
  /** The restart count of the first run that began while the pod was in doubt. */
  unconfirmedRun?: number;
  /** Of its last run: the image as the pod named it, and what that was. */
  image?: string;
  imageId?: string;
}

/** A point in time, in terms that survive the clock being set. */
export interface Timestamp {
  bootId: string;
  uptimeMs: number;
  clockMs: number;
}

/** `<state>/pods/<uid>/pod.json`: all that the agent must remember of a pod. */
export interface PodRecord {
  version: 1;
  /** The encoded PodSpec, in base64. Its environment and files are dropped once the pod has finished. */
  spec: string;
  specHash: string;
  /** Of a pod with a job in it: what the job history knows it by. */
  jobKey?: string;
  /** It was found to be a copy, and no gateway has been asked since. */
  isCopy?: boolean;
  permittedAt?: Timestamp;
  /** The boot in which its init containers completed. */
  initializedIn?: string;
  stopGraceSeconds?: number;
  endingSince?: Timestamp;
  failure?: { reason: string; message: string };
  finished?: boolean;
  addresses?: string[];
  containers: Record<string, ContainerRecord>;
}
