import type { NodeUsage, PodUsage, Usage } from '../backend.ts';

/** The kubelet's Summary (stats/v1alpha1), whose numbers are all integers. */
export function statsSummary(nodeName: string, usage: NodeUsage | undefined): object {
  if (!usage) return { node: { nodeName }, pods: [] };
  const { memoryAvailableBytes, diskCapacityBytes, diskAvailableBytes } = usage.node;
  const { startTime, cpu, memory } = stats(usage.node);
  return {
    node: {
      nodeName,
      startTime,
      cpu,
      memory: { ...memory, availableBytes: Math.round(memoryAvailableBytes) },
      fs: {
        time: timestamp(usage.node.time),
        capacityBytes: Math.round(diskCapacityBytes),
        availableBytes: Math.round(diskAvailableBytes),
        usedBytes: Math.max(0, Math.round(diskCapacityBytes - diskAvailableBytes)),
      },
    },
    pods: usage.pods.map(podStats),
  };
}

function podStats({ name, namespace, uid, containers }: PodUsage): object {
  return {
    podRef: { name, namespace, uid },
    ...(containers.length > 0 &&
      stats(containers.reduce<Usage>(add, { ...containers[0]!, ...NOTHING_USED }))),
    containers: containers.map((container) => ({ name: container.name, ...stats(container) })),
  };
}

const NOTHING_USED = { cpuSeconds: 0, cpuCores: 0, memoryBytes: 0 };

function add(a: Usage, b: Usage): Usage {
  return {
    time: Math.max(a.time, b.time),
    startTime: Math.min(a.startTime, b.startTime),
    cpuSeconds: a.cpuSeconds + b.cpuSeconds,
    cpuCores: a.cpuCores === undefined || b.cpuCores === undefined ? undefined : a.cpuCores + b.cpuCores,
    memoryBytes: a.memoryBytes + b.memoryBytes,
  };
}

function stats(usage: Usage): { startTime: string | null; cpu: object; memory: object } {
  const time = timestamp(usage.time);
  const bytes = Math.round(usage.memoryBytes);
  return {
    startTime: timestamp(usage.startTime),
    cpu: {
      time,
      usageNanoCores: usage.cpuCores === undefined ? undefined : Math.round(usage.cpuCores * 1e9),
      usageCoreNanoSeconds: Math.round(usage.cpuSeconds * 1e9),
    },
    memory: { time, usageBytes: bytes, workingSetBytes: bytes },
  };
}

/** Null for a number that is no date. */
function timestamp(ms: number): string | null {
  return new Date(ms).toJSON();
}
