import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Pod } from '../../../kube/objects.ts';
import { isOver, storedStatuses, wasDelivered } from '../../../kube/pod-facts.ts';
import { RequestError, type LogQuery, type PodHandle, type Transfer } from '../../../kubelet/backend.ts';
import { readLog } from '../../../logs/read-log.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { SHELL_COMMAND, UPGRADE_COMMAND } from '../../../protocol/vocabulary.ts';
import { OPERATION_COMMAND } from '../../../resources/names.ts';
import type { RunId } from '../basic/log-copy.ts';
import type { LogKeeper } from '../basic/log-keeper.ts';
import { HOST_CONTAINER } from '../host/host-pod.ts';
import { hasOwnNetwork } from '../spec/images.ts';
import type { PodRun } from '../run/pod-run.ts';
import { tenancyObstacle } from '../tenancy.ts';
import { deviceLogs } from '../streams/device-logs.ts';
import { runToShow } from './log-run.ts';
import { peripheralOperation, type Operator } from './peripheral-operation.ts';
import type { PodLifetimes } from './pod-lifetimes.ts';
import { checkAllowed, usableSession, execOf, explained } from '../streams/request-errors.ts';
import { unlessAborted } from '../../../protocol/unless-aborted.ts';
import { runCommand } from '../streams/commands.ts';

export interface PodParts {
  cluster: Cluster;
  keeper: LogKeeper;
  lifetimes: PodLifetimes;
  run: PodRun | undefined;
}

function jobLog(keeper: LogKeeper, pod: Pod, id: RunId, query: LogQuery): Transfer<Writable> {
  return async (output, signal) => {
    await unlessAborted(keeper.gather(pod, id), signal);
    await pipeline(readLog(keeper.logs.open(id), query, signal), output, { end: false, signal });
  };
}

/** With `podUid`, into that pod's own network, which is no way onto the device. */
function portForward(virtual: VirtualNode, podUid?: string): ReturnType<PodHandle['portForward']> {
  const session = usableSession(virtual);
  if (!podUid) checkAllowed(session, 'port-forward', 'port forwarding');
  // Each connection takes the latest session, so kubectl port-forward outlives a reconnect.
  return async (forwarded, signal) =>
    explained(execOf(usableSession(virtual)).portForward({ ...forwarded, podUid }, signal));
}

/** The device itself: commands run on the host, attach gives a shell, and the log is the agent's. */
export function hostPodHandle(
  pod: Pod,
  virtual: VirtualNode,
  cluster: Cluster,
  operator: Operator,
): PodHandle {
  const exec: PodHandle['exec'] = (container, command) => {
    if (container !== HOST_CONTAINER) throw new RequestError('invalid', `container "${container}" not found`);
    if (command[0] === OPERATION_COMMAND)
      return peripheralOperation(virtual, cluster.peripherals, operator, command.slice(1));
    const session = usableSession(virtual);
    if (command[0] === UPGRADE_COMMAND && session.can('upgrade'))
      checkAllowed(session, 'upgrade', 'upgrades');
    else checkAllowed(session, 'exec', 'commands on the host');
    return runCommand(session, { command });
  };
  return {
    nodeName: virtual.nodeName,
    device: virtual.key,
    exec,
    attach: (container) => exec(container, SHELL_COMMAND),
    portForward: () => portForward(virtual),
    logs(container, query) {
      runToShow(pod, container, query.previous);
      return deviceLogs(usableSession(virtual), {}, query);
    },
  };
}

export function podHandle(
  pod: Pod,
  virtual: VirtualNode,
  { cluster, keeper, lifetimes, run }: PodParts,
): PodHandle {
  const { uid: podUid, namespace } = pod.metadata;

  function checkTenancy(): void {
    const forbidden = tenancyObstacle(virtual.device, namespace, cluster.namespaces.get(namespace));
    if (forbidden) throw new RequestError('forbidden', forbidden.message);
  }

  /** A pod that is only bound to the Node must be no way onto the device. */
  function running(name?: string): PodRun {
    checkTenancy();
    const isRunning = storedStatuses(pod).some(
      (each) => each.state?.running && (name ?? each.name) === each.name,
    );
    if (run && isRunning && !isOver(pod)) return run;
    throw new RequestError('invalid', name ? `container "${name}" is not running` : 'the pod is not running');
  }

  return {
    nodeName: virtual.nodeName,
    device: virtual.key,
    logs(container, query) {
      const id = { podUid, container, run: runToShow(pod, container, query.previous) };
      return wasDelivered(pod)
        ? deviceLogs(usableSession(virtual), id, query)
        : jobLog(keeper, pod, id, query);
    },
    exec: (container, command) =>
      lifetimes.within(pod, running(container).exec(container, command, usableSession(virtual))),
    attach: (container) => running(container).attach(container, usableSession(virtual)),
    portForward() {
      running();
      const forward = portForward(
        virtual,
        hasOwnNetwork(pod) || virtual.device.spec.borrowed ? podUid : undefined,
      );
      return lifetimes.within(pod, (forwarded, signal) => {
        checkTenancy();
        return forward(forwarded, signal);
      });
    },
  };
}
