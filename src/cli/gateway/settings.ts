import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { createSecureContext } from 'node:tls';
import { readTextFile } from '../../../devices/agent/text-file.ts';
import type { ListenAddress, TlsIdentity } from '../../broker/listeners.ts';
import type { CertificateSource } from '../../kubelet/server.ts';
import type { LogLevel } from '../../telemetry/logger.ts';
import { defaultStateDirectory, type ClusterFlags, type HostPort } from '../flags.ts';

export interface GatewayFlags extends ClusterFlags {
  listen?: ListenAddress[];
  tlsCert?: string;
  tlsKey?: string;
  allowPlaintext?: boolean;
  kubelet: HostPort;
  advertiseAddress?: string;
  kubeletCert?: string;
  kubeletKey?: string;
  kubeletCsr?: 'request' | 'approve';
  http: HostPort;
  stateDir?: string;
  leaseInterval: number;
  restartGrace: number;
  logLevel: LogLevel;
}

/** The flags, checked, with their defaults filled in and their files read. */
export interface GatewaySettings extends GatewayFlags {
  namespace: string;
  listen: ListenAddress[];
  tls: TlsIdentity | undefined;
  advertiseAddress: string;
  kubeletCertificate: CertificateSource;
  stateDir: string;
}

export function settingsFrom(flags: GatewayFlags): GatewaySettings {
  const { listen = [{ scheme: 'mqtt', host: '127.0.0.1', port: 1883 }] } = flags;
  const tls = readKeyPair('--tls', flags.tlsCert, flags.tlsKey);
  for (const { scheme, host } of listen) {
    const isSecure = scheme === 'mqtts' || scheme === 'wss';
    if (isSecure && !tls)
      throw new Error(`a ${scheme} listener needs a certificate; pass --tls-cert and --tls-key`);
    if (!isSecure && !isLoopback(host) && !flags.allowPlaintext) {
      throw new Error(
        `${scheme}://${host} would send passwords in the clear; use ${scheme}s, or pass --allow-plaintext`,
      );
    }
  }
  return {
    ...flags,
    namespace: flags.namespace ?? 'motelet-system',
    listen,
    tls,
    advertiseAddress: flags.advertiseAddress ?? addressOf(flags.kubelet.host),
    kubeletCertificate: kubeletCertificate(flags),
    stateDir: flags.stateDir ?? defaultStateDirectory('gateway'),
  };
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

function kubeletCertificate({ kubeletCert, kubeletKey, kubeletCsr }: GatewayFlags): CertificateSource {
  const pair = readKeyPair('--kubelet', kubeletCert, kubeletKey);
  if (pair) return { kind: 'supplied', pair };
  return kubeletCsr ? { kind: 'csr', approve: kubeletCsr === 'approve' } : { kind: 'self-signed' };
}

function readKeyPair(
  flag: string,
  certFile: string | undefined,
  keyFile: string | undefined,
): TlsIdentity | undefined {
  if (!certFile && !keyFile) return undefined;
  if (!certFile || !keyFile) throw new Error(`${flag}-cert and ${flag}-key go together; pass both`);
  const pair = { cert: readTextFile(certFile, `${flag}-cert`), key: readTextFile(keyFile, `${flag}-key`) };
  try {
    if (!pair.cert.trim() || !pair.key.trim()) throw new Error('a file is empty');
    createSecureContext(pair);
  } catch (cause) {
    const problem = (cause as { reason?: string }).reason ?? (cause as Error).message;
    throw new Error(
      `${flag}-cert and ${flag}-key must be a PEM certificate and its unencrypted key (${problem})`,
      { cause },
    );
  }
  return pair;
}

function addressOf(host: string): string {
  if (host === 'localhost') return '127.0.0.1';
  if (isIP(host) && host !== '0.0.0.0' && host !== '::') return host;
  const own = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === 'IPv4' && !each.internal);
  if (!own)
    throw new Error(
      'cannot tell at which address the API server reaches this machine; pass --advertise-address',
    );
  return own.address;
}
