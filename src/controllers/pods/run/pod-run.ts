import type { KubeClient } from '../../../kube/client.ts';
import type { Condition } from '../../../kube/conditions.ts';
import type { ContainerStatus, Pod } from '../../../kube/objects.ts';
import type { CommandStreams, Transfer } from '../../../kubelet/backend.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { INTERRUPTED } from '../../../protocol/vocabulary.ts';
import { GROUP } from '../../../resources/names.ts';
import type { Sources } from '../spec/environment.ts';
import type { Cause } from '../../../formats/cause.ts';
import type { DeviceSession } from '../../../session/device-session.ts';

/** Who runs the pod: the gateway, one job for each container; or the device, alone. */
export type RunKind = 'basic' | 'full';

/** Marks a pod whose outcome is unknown, for a Job's podFailurePolicy. */
export const INTERRUPTED_CONDITION = `${GROUP}/${INTERRUPTED}`;

export type ContainerProgress = Pick<
  ContainerStatus,
  'state' | 'lastState' | 'restartCount' | 'containerID' | 'ready' | 'started'
> & { imageID?: string };

/** How far a pod has come. Its phase and conditions follow from this. */
export interface PodProgress {
  /** By name; one that is missing has not begun. */
  containers: ReadonlyMap<string, ContainerProgress>;
  /** Nothing of it runs, and nothing will. */
  finished: boolean;
  /** Why it fails, whatever its exit codes. */
  failure?: Cause;
  /** Why it cannot begin. */
  blocked?: Cause;
  delivered?: boolean;
  /** More conditions for the pod. */
  conditions?: Condition[];
  /** Of a pod with a network of its own. A run gives the device's word, which its controller checks. */
  addresses?: string[];
  /** Fields of its spec that have no effect, beyond those that the table of fields finds. */
  ignored?: string[];
  /** What a lender says of the limits that it does not enforce. */
  unenforced?: string;
}

/** What a run may ask of its controller. */
export interface RunContext {
  client: KubeClient;
  /** `plan` is called again when something that was read through these changes. */
  sources(pod: Pod): Sources;
  /** Why the pod's fields would keep it from the device as that now is. */
  fieldObstacle(pod: Pod): Cause | undefined;
  /** False once the gateway is stopping. */
  mayStart(): boolean;
  /** Has `plan` called again, after the delay if there is one. Each `plan` must renew a delay. */
  wake(delayMs?: number): void;
  note(type: 'Normal' | 'Warning', event: Cause): void;
}

/** One pod on its device. The controller never overlaps `plan` and `act`; the rest may come at any time. */
export interface PodRun {
  /**
   * Decides what comes next, and starts nothing. May be repeated without `act` in between.
   * With `stop`, the pod is ended and fails for that reason. Undefined means no news.
   */
  plan(pod: Pod, virtual: VirtualNode, stop?: Cause): Promise<PodProgress | undefined>;
  /** Does what was planned. Called only once the cluster has stored the plan's result. */
  act(virtual: VirtualNode): void;
  /** The device has a new session. It must not wait for the API server, which may be away. */
  resume(session: DeviceSession): void;
  /** Runs a command in a running container. */
  exec(container: string, command: string[], session: DeviceSession): Transfer<CommandStreams, number>;
  /** Joins a running container's process. As on a kubelet, its end is a success whatever its exit code. */
  attach(container: string, session: DeviceSession): Transfer<CommandStreams, number>;
  /** This gateway follows the pod no longer: ends timers, and leaves the device alone. */
  dispose(): void;
}
