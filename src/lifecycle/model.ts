// A pod as its life cycle sees it. The agent and the gateway each derive this from what they store.
// All times are milliseconds on one clock, which the driver chooses.
import type { Cause } from '../formats/cause.ts';

/** A container's own restart settings. A Kubernetes container fits. */
export interface RestartTerms {
  restartPolicy?: string;
  restartPolicyRules?: { exitCodes?: { operator?: string; values?: number[] } }[];
}

export interface ContainerSpec extends RestartTerms {
  name: string;
  role: 'init' | 'sidecar' | 'main';
}

export interface PodSpec {
  restartPolicy: string | undefined;
  /** Init containers and sidecars first, in the pod's order. */
  containers: ContainerSpec[];
  /**
   * When a main container starts: with the others, where there are no hooks; after the postStart hook of the one
   * before it, as on a kubelet; or once that one has succeeded, as with aranya's image.
   */
  startOrder: 'together' | 'after-post-start' | 'after-success';
  graceSeconds: number;
  deadlineSeconds?: number;
}

export interface Exit {
  exitCode: number;
  /** `Interrupted` if its outcome is unknown. */
  reason?: string;
  message?: string;
  /** It counts as a failure whatever its code, as when a probe or a hook had it stopped. */
  wasUnhealthy?: boolean;
}

export interface ContainerState {
  /**
   * Set from the time a start is under way until the run has ended. It is `running` once its postStart hook
   * has returned, and `started` once its startup probe has passed.
   */
  stage?: 'creating' | 'running' | 'started';
  /** Of its last run. It counts only while there is no `stage`. */
  lastExit?: Exit;
  /** Its back-off, or whatever else keeps it from starting, lasts until then. */
  notBefore?: number;
  /** It runs an image that its spec no longer names. */
  isOutdated?: boolean;
}

export interface PodState {
  /** By name. One that is missing has never run. */
  containers: ReadonlyMap<string, ContainerState>;
  /** The deadline counts from here. */
  startedAt?: number;
  /** Set once the pod has been told to stop, as by a deletion. */
  stopGraceSeconds?: number;
  /** These three are what the last step returned. */
  failure?: Cause;
  isInitialized?: boolean;
  termination?: { since: number; graceEndsAt?: number };
}

/** One that has not been carried out is returned again by the next step. */
export type Action =
  | { type: 'start'; container: string }
  /** It is next, and only its `notBefore` keeps it. */
  | { type: 'wait'; container: string }
  /** Stop it as unhealthy, so that it restarts. */
  | { type: 'replace'; container: string }
  /** Run its preStop hook now. SIGTERM follows only with `maySignal`, and SIGKILL at `killTime`. */
  | { type: 'stop'; container: string; maySignal: boolean };

export interface Step {
  actions: Action[];
  /** Why the pod fails, whatever its exit codes. */
  failure?: Cause;
  /** Its main containers no longer wait for init containers or sidecars. */
  isInitialized: boolean;
  /** Set once nothing more will start. */
  termination?: { since: number; graceEndsAt: number };
  /** Nothing of it runs, and nothing will. */
  isFinished: boolean;
  /** When to take the next step, if no event comes first. Infinity if only an event can move it. */
  wakeAt: number;
}
