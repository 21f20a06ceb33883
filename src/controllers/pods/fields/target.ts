import type { Pod } from '../../../kube/objects.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { RUNTIME_HANDLER, runtimeClassName } from '../../../resources/names.ts';
import { hasImages } from '../spec/images.ts';
import type { RunKind } from '../run/pod-run.ts';
import type { Target } from './rule.ts';

export function targetOf(
  pod: Pod,
  kind: RunKind,
  { device, status, nodeName }: VirtualNode,
  { nodes, runtimeClasses }: Pick<Cluster, 'nodes' | 'runtimeClasses'>,
): Target {
  const { agent = device.status?.agent } = status;
  return {
    runner: kind === 'basic' ? kind : hasImages(pod) ? 'container' : 'process',
    isLender: device.spec.borrowed !== undefined,
    can: (capability) => agent?.capabilities?.includes(capability) ?? false,
    os: (status.system?.os ?? nodes.get(nodeName)?.status?.nodeInfo?.operatingSystem) || undefined,
    engine: status.engine,
    isOurRuntimeClass(name) {
      const handler = runtimeClasses.get(name)?.handler;
      return handler ? handler === RUNTIME_HANDLER : name === runtimeClassName(device.metadata.namespace);
    },
  };
}
