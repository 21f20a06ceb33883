import { X509Certificate } from 'node:crypto';
import type { AuthorityKeeper } from '../identity/authority-keeper.ts';
import type { Enrolment } from '../identity/enrolment.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import type { Link } from '../link/link.ts';
import { CmdKind, encodeBody, MsgKind, wire } from '../protocol/envelope.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import type { VirtualNodes } from './virtual-nodes.ts';

const RETRY_MS = { least: 500, most: 3_600_000 };
const EXPIRED = {
  reason: 'CertificateExpired',
  message: 'its certificate has expired, and it did not take a new one',
};

export interface RenewalOptions {
  virtualNodes: VirtualNodes;
  authority: AuthorityKeeper;
  enrolment: Enrolment;
  log: Logger;
}

/** Sends connected devices their next certificate. The gateway decides when, because a device's clock may be wrong. */
export function certificateRenewals({ virtualNodes, authority, enrolment, log }: RenewalOptions): WorkQueue {
  /** What the device has stored since it logged in. */
  const renewed = new WeakMap<Link, X509Certificate>();
  const sending = new WeakSet<Link>();

  async function send(link: Link, certificate: X509Certificate): Promise<void> {
    const { device, topicNamespace } = link.identity;
    const identity = await enrolment.identityFor(device, certificate.publicKey, topicNamespace);
    const command = { kind: CmdKind.IDENTITY_PUT, payload: encodeBody(wire.DeviceIdentity, identity) };
    await link.channel.call(command, MsgKind.DONE, () => {});
    renewed.set(link, new X509Certificate(identity.certificate ?? ''));
  }

  async function reconcile(key: string): Promise<void> {
    const link = virtualNodes.get(key)?.link;
    const certificate = link && (renewed.get(link) ?? link.identity.certificate);
    if (!link || !certificate || sending.has(link)) return;
    const { renewAt = 0, expiresAt = 0 } = authority.current?.read(certificate) ?? {};
    if (Date.now() > expiresAt) return link.close(EXPIRED);
    const dueAt = link.can('renew') ? renewAt : expiresAt + 1;
    if (Date.now() < dueAt) return queue.addAfter(key, dueAt - Date.now());
    sending.add(link);
    // Not awaited: a device that does not answer must not hold up the others.
    void send(link, certificate).then(
      () => done(link, 0),
      (error: unknown) => {
        if (link.channel.isOpen)
          log.warn({ device: key, error: messageOf(error) }, 'a device did not take its new certificate');
        done(link, Math.min(Math.max((expiresAt - Date.now()) / 4, RETRY_MS.least), RETRY_MS.most));
      },
    );
  }

  function done(link: Link, delayMs: number): void {
    sending.delete(link);
    queue.addAfter(link.identity.device, delayMs);
  }

  const queue: WorkQueue = new WorkQueue({ name: 'certificates', concurrency: 2, log, reconcile });
  virtualNodes.changes$.subscribe(
    ({ virtual, what }) =>
      what === 'presence' && virtual.link?.identity.certificate && queue.add(virtual.key),
  );
  authority.onChange(() => {
    for (const { key, link } of virtualNodes.values()) if (link?.identity.certificate) queue.add(key);
  });
  return queue;
}
