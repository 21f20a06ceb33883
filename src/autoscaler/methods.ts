import { provider } from '#autoscaler';
import { keyOf } from '../kube/objects.ts';
import { RealNodes } from '../kube/real-nodes.ts';
import { decodeBody, encodeBody } from '../protocol/protobuf.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import { GPU_LABEL } from '../resources/names.ts';
import { targetOf, viewOf, type PoolView } from '../controllers/pools/pool-view.ts';
import { templateOf } from '../controllers/pools/template.ts';
import { groupNamed, groupOf, instancesOf, poolOfNode, scaledPools, type Sources } from './groups.ts';
import { Refused } from './refused.ts';
import { optionsOf } from './options.ts';
import { nodePrice, podPrice } from './prices.ts';
import { decrease, increase, release, resize } from './resize.ts';

/** From a request's bytes to the reply's. */
export type Method = (request: Uint8Array) => Promise<Uint8Array>;

function method<Request, Reply>(
  requestType: { decode(bytes: Uint8Array): Request },
  replyType: Parameters<typeof encodeBody<Reply>>[0],
  answer: (request: Request) => NoInfer<Reply> | Promise<NoInfer<Reply>>,
): Method {
  return async (bytes) => encodeBody(replyType, await answer(decodeBody(requestType, bytes)));
}

function templateReply(view: PoolView): provider.Template.$Properties {
  const { labels, taints, capacity, allocatable } = templateOf(view);
  if (!capacity.cpu || !capacity.memory) {
    const advice = 'connect one, or declare cpu and memory in spec.template.capacity';
    throw new Refused(
      'UNIMPLEMENTED',
      `no device of ${keyOf(view.pool)} has reported its capacity; ${advice}`,
    );
  }
  const quantities = (list: Record<string, string>): Record<string, { text: string }> =>
    Object.fromEntries(Object.entries(list).map(([name, text]) => [name, { text }]));
  const nodeInfo = {
    metadata: { name: view.pool.metadata.name, labels },
    spec: { taints },
    status: {
      capacity: quantities(capacity),
      allocatable: quantities(allocatable),
      conditions: [{ type: 'Ready', status: 'True' }],
    },
  };
  return { nodeInfo, nodeBytes: encodeBody(provider.Node, nodeInfo) };
}

/** The service CloudProvider of protos/autoscaler. All but the three that resize answer from memory. */
export function providerMethods(sources: Sources): Record<string, Method> {
  const { Empty, GroupRequest, ResizeRequest, Price } = provider;
  const group = (id: string): PoolView => groupNamed(sources, id);
  const realNodes = new RealNodes(sources.nodes);
  // Each round lists the groups, and then asks for that of every node. A pool's status changes with its sizes.
  const described = new WeakMap<DevicePool, provider.Group.$Properties>();
  function describe(pool: DevicePool): provider.Group.$Properties {
    const made = groupOf(viewOf(pool, sources));
    described.set(pool, made);
    return made;
  }
  return {
    NodeGroups: method(Empty, provider.GroupList, () => ({
      nodeGroups: scaledPools(sources).map(describe),
    })),
    NodeGroupForNode: method(provider.NodeRequest, provider.GroupReply, ({ node }) => {
      const pool = poolOfNode(sources, node ?? {});
      return { nodeGroup: pool ? (described.get(pool) ?? describe(pool)) : {} };
    }),
    PricingNodePrice: method(provider.NodePriceRequest, Price, (request) => ({
      price: nodePrice(sources, request),
    })),
    PricingPodPrice: method(provider.PodPriceRequest, Price, (request) => ({
      price: podPrice(sources, request),
    })),
    GPULabel: method(Empty, provider.GpuLabel, () => ({ label: GPU_LABEL })),
    GetAvailableGPUTypes: method(Empty, provider.GpuTypes, () => ({
      gpuTypes: Object.fromEntries(
        scaledPools(sources).flatMap(({ spec: { gpu } }) => (gpu ? [[gpu.type, {}]] : [])),
      ),
    })),
    Cleanup: method(Empty, Empty, () => ({})),
    Refresh: method(Empty, Empty, () => ({})),
    NodeGroupTargetSize: method(GroupRequest, provider.TargetSize, ({ id }) => ({
      targetSize: targetOf(group(id)),
    })),
    NodeGroupIncreaseSize: method(ResizeRequest, Empty, ({ id, delta }) =>
      resize(sources, id, increase(delta)),
    ),
    NodeGroupDecreaseTargetSize: method(ResizeRequest, Empty, ({ id, delta }) =>
      resize(sources, id, decrease(delta)),
    ),
    NodeGroupDeleteNodes: method(provider.DeleteRequest, Empty, ({ id, nodes }) =>
      resize(sources, id, release(nodes)),
    ),
    NodeGroupNodes: method(GroupRequest, provider.InstanceList, ({ id }) => ({
      instances: instancesOf(group(id), realNodes),
    })),
    NodeGroupTemplateNodeInfo: method(GroupRequest, provider.Template, ({ id }) => templateReply(group(id))),
    NodeGroupGetOptions: method(provider.OptionsRequest, provider.OptionsReply, ({ id, defaults }) => ({
      nodeGroupAutoscalingOptions: optionsOf(group(id).pool, defaults ?? {}),
    })),
  };
}
