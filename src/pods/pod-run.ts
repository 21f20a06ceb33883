import type { ContainerStatus, Pod } from '../kube/objects.ts';
import type { CommandStreams, Transfer } from '../kubelet/backend.ts';
import type { Link } from '../link/link.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import { GROUP } from '../resources/names.ts';

export interface Explanation {
  reason: string;
  message: string;
}

/** The reason, and the condition, of a pod whose outcome is unknown. It is never started again. */
export const INTERRUPTED = 'Interrupted';
export const INTERRUPTED_CONDITION = `${GROUP}/${INTERRUPTED}`;

export type ContainerProgress = Pick<
  ContainerStatus,
  'state' | 'lastState' | 'restartCount' | 'containerID' | 'ready' | 'started'
>;

/** How far a pod has come. Its phase and conditions follow from this. */
export interface PodProgress {
  /** By name; one that is missing has not begun. */
  containers: ReadonlyMap<string, ContainerProgress>;
  /** Nothing of it runs, and nothing will. */
  finished: boolean;
  /** Why it fails, whatever its exit codes. */
  failure?: Explanation;
  /** Why it cannot begin. */
  held?: Explanation;
  /** Fields of its spec that have no effect on this device. */
  ignored?: string[];
}

/** What a run may ask of its controller. */
export interface RunContext {
  /** Has `plan` called again, after the delay if there is one. Each `plan` must renew a delay. */
  wake(delayMs?: number): void;
  note(type: 'Normal' | 'Warning', event: Explanation, container?: string): void;
}

/** One pod on its device. The controller never calls two of these methods at once. */
export interface PodRun {
  /**
   * Decides what comes next, and starts nothing. May be repeated without `act` in between.
   * With `stop`, the pod is ended and fails for that reason.
   */
  plan(pod: Pod, virtual: VirtualNode, stop?: Explanation): Promise<PodProgress>;
  /** Does what was planned. Called only once the cluster has stored the plan's result. */
  act(virtual: VirtualNode): void;
  /** Joins a running container's process. Unlike the rest, it may be called at any time. */
  attach(container: string, link: Link): Transfer<CommandStreams, number>;
  /** The pod is gone or over: ends what still runs. False if that must wait for the device. */
  abandon(virtual: VirtualNode | undefined): boolean;
  /** The gateway is stopping: ends timers, and leaves the device alone. */
  dispose(): void;
}
