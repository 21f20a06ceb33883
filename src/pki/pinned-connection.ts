import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, type TLSSocket } from 'node:tls';
import { hostOf } from '../formats/url-host.ts';

/** Trusts only the certificate of that fingerprint, whoever signed it. `address` is `<host>:<port>`. */
export async function connectPinned(
  address: string,
  fingerprint: string | undefined,
  timeoutMs: number,
): Promise<{ socket: TLSSocket; certificate: X509Certificate }> {
  const url = new URL(`tls://${address}`);
  const socket = connect({ host: hostOf(url), port: Number(url.port), rejectUnauthorized: false });
  socket.on('error', () => {});
  const deadline = setTimeout(() => socket.destroy(new Error('no answer')), timeoutMs);
  await once(socket, 'secureConnect').finally(() => clearTimeout(deadline));
  const certificate = socket.getPeerX509Certificate();
  if (certificate && certificate.fingerprint256 === fingerprint) return { socket, certificate };
  // A private address may be another machine's where we are.
  socket.destroy();
  throw new Error('another server answers');
}
