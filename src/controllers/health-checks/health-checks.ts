import { hostOf } from '../../formats/url-host.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { HealthCheck } from '../../resources/role-spec.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { isParked } from '../../resources/pool-member.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { checksHash, type DeviceCheck } from '../../protocol/device-checks.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';

const seconds = (duration: string): number => Math.min(Math.round(parseDuration(duration) / 1000), 2 ** 31);

function actionOf({ command, port, url = '' }: HealthCheck): DeviceCheck['probe']['action'] {
  if (command) return { exec: command };
  // The API server's idea of a URL is wider than ours. Port 0 makes the check fail on the device.
  if (!URL.canParse(url)) return { tcp: { port } };
  const address = new URL(url);
  const { port: given, pathname, search, protocol } = address;
  const tls = protocol === 'https:';
  const host = hostOf(address);
  return { http: { host, port: given ? Number(given) : tls ? 443 : 80, path: pathname + search, tls } };
}

export function checksOf(device: EdgeDevice): DeviceCheck[] {
  // Parking may well stop what they look at.
  const wanted = isParked(device) ? [] : (device.spec.health?.checks ?? []);
  return wanted.map((check) => ({
    name: check.name,
    probe: {
      action: actionOf(check),
      periodSeconds: seconds(check.period),
      timeoutSeconds: seconds(check.timeout),
      successThreshold: check.successThreshold,
      failureThreshold: check.failureThreshold,
    },
  }));
}

/** Sends each device its checks, when it reports that it has others. */
export function healthChecks(virtualNodes: VirtualNodes): WorkQueue {
  function reconcile(virtual: VirtualNode, key: string): void {
    if (!virtual.session?.healthChecks) return;
    const checks = checksOf(virtual.device);
    if (checksHash(checks) === (virtual.status.checks?.hash ?? '')) return;
    // Not awaited, so that devices that do not answer hold up no others.
    virtual.session.healthChecks.put(checks).catch(() => queue.addAfter(key, 10_000));
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({
    name: 'health-checks',
    concurrency: 16,
    whileClaiming: true,
    whileFenced: true,
    reconcile,
  });
  virtualNodes.onChange(({ virtual, what }) => what !== 'status' && queue.add(virtual.key));
  return queue;
}
