import { X509Certificate } from 'node:crypto';
import { CA_NAME, PUBLISHED_KEY } from '../identity/ca-secret.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { timestamp, type DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { connectPinned } from '../pki/pinned-connection.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { Replica } from '../sharding/find-replicas.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { Check } from './check-context.ts';
import { failure, ok, unknown, warning, type Finding, type Remedy } from './finding.ts';

const NOTICE_MS = 30 * 86_400_000;

export function judgeExpiry(
  subject: string,
  { validFrom, validTo }: Pick<X509Certificate, 'validFrom' | 'validTo'>,
  remedy: Remedy,
): Finding {
  const end = Date.parse(validTo);
  const remainingMs = end - Date.now();
  if (remainingMs <= 0) return failure(`${subject} expired at ${timestamp(end)}`, remedy);
  // One that is short-lived by design is near its end only when its renewal is overdue.
  return remainingMs < Math.min(NOTICE_MS, (end - Date.parse(validFrom)) / 6)
    ? warning(`${subject} expires at ${timestamp(end)}`, remedy)
    : ok(`${subject} is valid until ${timestamp(end)}`);
}

/** The published certificate is the one that devices hold, and reading it fetches no key. */
export const checkCa: Check = async ({ client, flags }) => {
  const namespace = flags.gatewayNamespace;
  const path = pathOf('configmaps', { namespace, name: CA_NAME });
  const pem = (await ignoring([NOT_FOUND], client.get<DataObject>(path)))?.data?.[PUBLISHED_KEY];
  if (!pem) return [unknown(`no gateway has published its CA in ${namespace}`)];
  return [
    judgeExpiry('its certificate', new X509Certificate(pem), {
      fix: 'Replace it. Devices that have joined move over by themselves; give the others the new ca.crt:',
      commands: [clusterLine(flags, 'motelet', 'ca', 'rotate', '-n', namespace)],
    }),
  ];
};

/** A Node's proxy does not show the certificate, so this takes a handshake of our own. Nothing is sent over it. */
async function certificateOf({ id, fingerprint }: Replica, timeoutMs: number): Promise<X509Certificate> {
  const { socket, certificate } = await connectPinned(id, fingerprint, timeoutMs);
  socket.destroy();
  return certificate;
}

export const checkKubeletCertificates: Check = async ({ flags, replicas }) => {
  const live = (await replicas()).filter(({ isLive }) => isLive);
  if (live.length === 0) return [unknown('no gateway is live')];
  const remedy = {
    fix: 'Renew the files of --kubelet-cert and --kubelet-key; they are read again at once. With --kubelet-csr, approve the pending request among:',
    commands: [clusterLine(flags, 'kubectl', 'get', 'certificatesigningrequests')],
  };
  return Promise.all(
    live.map((replica) =>
      certificateOf(replica, flags.timeout).then(
        (certificate) => judgeExpiry(`that of ${replica.id}`, certificate, remedy),
        (error: unknown) =>
          unknown(
            `${replica.id} cannot be seen from here (${messageOf(error)}); try from the cluster's network`,
          ),
      ),
    ),
  );
};
