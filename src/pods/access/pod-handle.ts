import { pipeline } from 'node:stream/promises';
import type { Container, Pod } from '../../kube/objects.ts';
import { RequestError, type PodHandle } from '../../kubelet/backend.ts';
import type { Link } from '../../link/link.ts';
import { readLog } from '../../logs/read-log.ts';
import type { Cluster } from '../../node/cluster.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { SHELL_COMMAND } from '../../protocol/vocabulary.ts';
import type { JobLogs } from '../basic/job-logs.ts';
import { ConfigError, resolveCommand } from '../environment.ts';
import { HOST_CONTAINER } from '../host/host-pod.ts';
import type { PodRun } from '../pod-run.ts';
import { allContainers, storedStatuses } from '../pod-status.ts';
import { dataReader } from '../references.ts';
import { tenancyObstacle } from '../tenancy.ts';
import { runRemote } from './commands.ts';
import { deviceLogs } from './device-logs.ts';
import { runToShow } from './log-run.ts';
import { forwardConnection } from './port-forward.ts';
import { checkAllowed, usableLink } from './refusals.ts';

export interface PodParts {
  cluster: Cluster;
  logs: JobLogs;
  run: PodRun | undefined;
}

function portForward(virtual: VirtualNode): ReturnType<PodHandle['portForward']> {
  checkAllowed(usableLink(virtual), 'port-forward', 'port forwarding');
  // Each connection takes the link of its moment, so kubectl port-forward outlives a reconnect.
  return async (forwarded, signal) => forwardConnection(usableLink(virtual), forwarded, signal);
}

/** The device itself: commands run on the host, attach gives a shell, and the log is the agent's. */
export function hostPodHandle(pod: Pod, virtual: VirtualNode): PodHandle {
  const exec: PodHandle['exec'] = (container, command) => {
    if (container !== HOST_CONTAINER) throw new RequestError('invalid', `container "${container}" not found`);
    const link = usableLink(virtual);
    checkAllowed(link, 'exec', 'commands on the host');
    return (streams, signal) => runRemote(link, { command }, streams, signal);
  };
  return {
    nodeName: virtual.nodeName,
    device: virtual.key,
    exec,
    attach: (container) => exec(container, SHELL_COMMAND),
    portForward: () => portForward(virtual),
    logs(container, query) {
      runToShow(pod, container, query.previous);
      return deviceLogs(usableLink(virtual), {}, query);
    },
  };
}

export function podHandle(pod: Pod, virtual: VirtualNode, { cluster, logs, run }: PodParts): PodHandle {
  const { uid: podUid, namespace } = pod.metadata;

  /** A pod that is only bound to the Node must be no way onto the device. */
  function running(name?: string): { link: Link; run: PodRun; spec: Container } {
    const forbidden = tenancyObstacle(virtual.device, namespace, cluster.namespaces.get(namespace));
    if (forbidden) throw new RequestError('forbidden', forbidden.message);
    const status = storedStatuses(pod).find(
      (each) => each.state?.running && (name ?? each.name) === each.name,
    );
    const spec = allContainers(pod).find((each) => each.name === status?.name);
    if (!run || !spec)
      throw new RequestError(
        'invalid',
        name ? `container "${name}" is not running` : 'the pod is not running',
      );
    return { link: usableLink(virtual), run, spec };
  }

  async function environmentOf(spec: Container): Promise<Record<string, string>> {
    const sources = {
      pod,
      node: cluster.nodes.get(virtual.nodeName),
      read: dataReader(cluster.client, namespace),
    };
    try {
      return (await resolveCommand(spec, sources)).env;
    } catch (error) {
      throw error instanceof ConfigError ? new RequestError('invalid', error.message) : error;
    }
  }

  return {
    nodeName: virtual.nodeName,
    device: virtual.key,
    logs(container, query) {
      const id = { podUid, container, run: runToShow(pod, container, query.previous) };
      return (output, signal) =>
        pipeline(readLog(logs.open(id), query, signal), output, { end: false, signal });
    },
    exec(container, command) {
      const { link, spec } = running(container);
      return async (streams, signal) =>
        runRemote(link, { podUid, container, command, envs: await environmentOf(spec) }, streams, signal);
    },
    attach(container) {
      const { link, run } = running(container);
      return run.attach(container, link);
    },
    portForward() {
      running();
      return portForward(virtual);
    },
  };
}
