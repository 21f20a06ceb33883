import type { Pod } from '../../../kube/objects.ts';
import { storedStatuses } from '../../../kube/pod-facts.ts';
import type { NodeHandle, NodeUsage, PodUsage, Usage } from '../../../kubelet/backend.ts';
import { UsageCache, type UsageSample } from './usage-cache.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { readingsText, type Reading } from '../../../protocol/readings.ts';
import { usageKey } from '../../../protocol/vocabulary.ts';
import { isHostPodOf } from '../host/host-pod.ts';
import type { PodIndex } from '../../../kube/pod-index.ts';
import { explained, usableSession } from '../streams/request-errors.ts';
import { unlessAborted } from '../../../protocol/unless-aborted.ts';
import type { Consumption } from '../../../session/metrics.ts';
import { LinkError } from '../../../session/errors.ts';

type Samples = { latest: UsageSample; previous: UsageSample | undefined };

function usageOf(
  { latest, previous }: Samples,
  pick: (sample: UsageSample) => Consumption | undefined,
): Omit<Usage, 'startTime'> | undefined {
  const now = pick(latest);
  if (!now) return undefined;
  const before = previous && pick(previous);
  const rate = before ? (now.cpuSeconds - before.cpuSeconds) / ((latest.time - previous.time) / 1000) : NaN;
  const cpuCores = rate >= 0 && Number.isFinite(rate) ? rate : undefined;
  return { time: latest.time, cpuSeconds: now.cpuSeconds, memoryBytes: now.memoryBytes, cpuCores };
}

function podUsage(pod: Pod, virtual: VirtualNode, samples: Samples): PodUsage {
  const { namespace, name, uid } = pod.metadata;
  const containers = storedStatuses(pod).flatMap(({ name: container, state }) => {
    const key = isHostPodOf(virtual, pod) ? usageKey() : usageKey(uid, container);
    const usage = state?.running && usageOf(samples, (sample) => sample.containers.get(key));
    return usage
      ? [{ ...usage, name: container, startTime: Date.parse(state.running?.startedAt ?? '') || 0 }]
      : [];
  });
  return { namespace, name, uid, containers };
}

function nodeUsage(virtual: VirtualNode, pods: Pod[]): NodeUsage | undefined {
  const { latest, previous } = UsageCache.read(virtual) ?? {};
  const own = latest && usageOf({ latest, previous }, (sample) => sample);
  if (!own) return undefined;
  const { memoryBytes = 0, storageBytes = 0 } = virtual.status.capacity ?? {};
  return {
    node: {
      ...own,
      startTime: latest.time - latest.uptimeSeconds * 1000,
      memoryAvailableBytes: Math.max(0, memoryBytes - latest.memoryBytes),
      diskCapacityBytes: storageBytes,
      diskAvailableBytes: latest.diskAvailableBytes,
    },
    pods: pods
      .map((pod) => podUsage(pod, virtual, { latest, previous }))
      .filter(({ containers }) => containers.length > 0),
  };
}

export function nodeHandle(virtual: VirtualNode, index: PodIndex, readings: () => Reading[]): NodeHandle {
  return {
    pods: () => index.on(virtual.nodeName),
    usage: () => nodeUsage(virtual, index.on(virtual.nodeName)),
    async deviceMetrics(signal) {
      const { collect, extraArgs } = virtual.device.spec.node.metrics;
      const { session } = virtual;
      // A device too small for metrics of its own has the values that it has sent for metrics.
      const sent = session?.metrics?.isAnnounced ? '' : readingsText(readings());
      if (sent) {
        session?.peripherals?.sample();
        return sent;
      }
      const collected =
        usableSession(virtual).metrics?.collect({ collect, extraArgs }) ??
        Promise.reject(new LinkError('the device has no metrics of its own'));
      return unlessAborted(explained(collected), signal);
    },
  };
}
