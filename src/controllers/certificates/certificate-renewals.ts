import { X509Certificate } from 'node:crypto';
import type { CaController } from '../../identity/ca-controller.ts';
import type { Enrolment } from '../../identity/enrolment.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import { askingQueue } from '../asking-queue.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import type { DeviceSession } from '../../session/device-session.ts';

const RETRY_MS = { least: 500, most: 3_600_000 };
const EXPIRED = {
  reason: 'CertificateExpired',
  message: 'its certificate has expired, and it did not take a new one',
};

export interface RenewalOptions {
  virtualNodes: VirtualNodes;
  ca: CaController;
  enrolment: Enrolment;
  log: Logger;
}

/** Sends connected devices their next certificate. The gateway decides when, because a device's clock may be wrong. */
export function certificateRenewals({ virtualNodes, ca, enrolment, log }: RenewalOptions): WorkQueue {
  /** What the device has stored since it logged in. */
  const renewed = new WeakMap<DeviceSession, X509Certificate>();

  async function send(session: DeviceSession, certificate: X509Certificate): Promise<void> {
    const { device, topicNamespace } = session.identity;
    const identity = await enrolment.identityFor(device, certificate.publicKey, topicNamespace);
    await session.certificates?.put(identity);
    renewed.set(session, new X509Certificate(identity.certificate));
  }

  function renew({ key }: VirtualNode, session: DeviceSession): Promise<number> | undefined {
    const certificate = renewed.get(session) ?? session.identity.certificate;
    if (!certificate) return undefined;
    const { renewAt = 0, expiresAt = 0 } = ca.current?.read(certificate) ?? {};
    const now = Date.now();
    const dueAt = session.certificates ? renewAt : expiresAt + 1;
    if (now > expiresAt) session.close(EXPIRED);
    else if (now < dueAt) queue.addAfter(key, dueAt - now);
    if (now > expiresAt || now < dueAt) return undefined;
    return send(session, certificate).then(
      () => 0,
      (error: unknown) => {
        if (session.isOpen)
          log.warn({ device: key, error: messageOf(error) }, 'a device did not take its new certificate');
        return Math.min(Math.max((expiresAt - Date.now()) / 4, RETRY_MS.least), RETRY_MS.most);
      },
    );
  }

  const queue: WorkQueue = askingQueue({
    name: 'certificates',
    virtualNodes,
    whileClaiming: true,
    ask: renew,
  });
  virtualNodes.onChange(
    ({ virtual, what }) =>
      what === 'presence' && virtual.session?.identity.certificate && queue.add(virtual.key),
  );
  ca.onChange(() => {
    for (const { key, session } of virtualNodes.values()) if (session?.identity.certificate) queue.add(key);
  });
  return queue;
}
