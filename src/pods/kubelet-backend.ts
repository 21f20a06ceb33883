import { pipeline } from 'node:stream/promises';
import type { Pod } from '../kube/objects.ts';
import { RequestError, type KubeletBackend, type PodHandle } from '../kubelet/backend.ts';
import { readLog } from '../logs/read-log.ts';
import type { Cluster } from '../node/cluster.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../node/virtual-nodes.ts';
import type { JobLogs } from './basic/job-logs.ts';
import { runToShow } from './log-run.ts';

export interface BackendParts {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  logs: JobLogs;
}

function unsupported(): never {
  throw new RequestError('invalid', 'this gateway serves only logs');
}

function podHandle(pod: Pod, virtual: VirtualNode, { logs }: BackendParts): PodHandle {
  return {
    nodeName: virtual.nodeName,
    device: virtual.key,
    logs(container, query) {
      const id = { podUid: pod.metadata.uid, container, run: runToShow(pod, container, query.previous) };
      return (output, signal) =>
        pipeline(readLog(logs.open(id), query, signal), output, { end: false, signal });
    },
    exec: unsupported,
    attach: unsupported,
    portForward: unsupported,
  };
}

/** What the kubelet server serves: the pods on our Nodes. */
export function kubeletBackend(parts: BackendParts): KubeletBackend {
  return {
    pod(namespace, name) {
      const pod = parts.cluster.pods.get(`${namespace}/${name}`);
      const virtual = pod && parts.virtualNodes.behind(pod.spec.nodeName);
      return virtual && podHandle(pod, virtual, parts);
    },
    node: () => undefined,
  };
}
