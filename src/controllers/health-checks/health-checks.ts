import { hostOf } from '../../formats/url-host.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { encodeBody, wire } from '../../protocol/envelope.ts';
import { shortHash } from '../../protocol/pod-hashes.ts';
import type { HealthCheck } from '../../resources/device-duties.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { isParked } from '../../resources/pool-member.ts';
import type { Logger } from '../../telemetry/logger.ts';
import type { VirtualNodes } from '../../node/virtual-nodes.ts';

const seconds = (duration: string): number => Math.min(Math.round(parseDuration(duration) / 1000), 2 ** 31);

function actionOf({ command, port, url = '' }: HealthCheck): wire.Action.$Properties {
  if (command) return { exec: command };
  // The API server's idea of a URL is wider than ours. Port 0 makes the check fail on the device.
  if (!URL.canParse(url)) return { tcp: { port } };
  const address = new URL(url);
  const { port: given, pathname, search, protocol } = address;
  const tls = protocol === 'https:';
  const host = hostOf(address);
  return { http: { host, port: given ? Number(given) : tls ? 443 : 80, path: pathname + search, tls } };
}

/** The hash is empty where there are no checks, as it is for a device that has never been sent any. */
export function checksCommand(device: EdgeDevice): {
  hash: string;
  checks: wire.HealthChecksCmd.Check.$Properties[];
} {
  // Parking may well stop what they look at.
  const wanted = isParked(device) ? [] : (device.spec.health?.checks ?? []);
  const checks = wanted.map((check) => ({
    name: check.name,
    probe: {
      action: actionOf(check),
      periodSeconds: seconds(check.period),
      timeoutSeconds: seconds(check.timeout),
      successThreshold: check.successThreshold,
      failureThreshold: check.failureThreshold,
    },
  }));
  return { hash: checks.length > 0 ? shortHash(encodeBody(wire.HealthChecksCmd, { checks })) : '', checks };
}

/** Sends each device its checks, when it reports that it has others. */
export function healthChecks(virtualNodes: VirtualNodes, log: Logger): WorkQueue {
  async function reconcile(key: string): Promise<void> {
    const virtual = virtualNodes.get(key);
    if (!virtual?.link?.can('health')) return;
    const { hash, checks } = checksCommand(virtual.device);
    if (hash === (virtual.status.checks?.hash ?? '')) return;
    // Not awaited, so that devices that do not answer hold up no others.
    virtual.link
      .putChecks({ hash: Buffer.from(hash, 'hex'), checks })
      .catch(() => queue.addAfter(key, 10_000));
  }

  const queue: WorkQueue = new WorkQueue({ name: 'health-checks', concurrency: 16, log, reconcile });
  virtualNodes.changes$.subscribe(({ virtual, what }) => what !== 'status' && queue.add(virtual.key));
  return queue;
}
