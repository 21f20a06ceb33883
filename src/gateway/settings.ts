import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { readTextFile } from '../formats/text-file.ts';
import type { BrokerSettings } from '../broker/external/broker-client.ts';
import type { ListenAddress } from '../broker/listeners.ts';
import type { CordonBudget } from '../controllers/cordons/cordons.ts';
import type { CertificateSource } from '../kubelet/server/server.ts';
import { isLoopback } from '../protocol/ip-range.ts';
import type { AddressType } from '../kube/address-type.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import type { LogLevel } from '../telemetry/logger.ts';
import { KeyPairFiles } from '../pki/key-pair-files.ts';
import { type HostPort, mqttUrl } from '../command-line/address-values.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { defaultStateDirectory } from '../command-line/state-directory.ts';

export interface GatewayFlags extends ClusterFlags {
  namespaces?: string[];
  listen?: ListenAddress[];
  tlsCert?: string;
  tlsKey?: string;
  tlsName?: string[];
  certLifetime: number;
  proxyProtocolFrom?: string[];
  allowPlaintext?: boolean;
  kubelet: HostPort;
  advertiseAddress?: string;
  addressType?: AddressType;
  kubeletCert?: string;
  kubeletKey?: string;
  kubeletCsr?: 'request' | 'approve';
  autoscaler?: HostPort;
  autoscalerCert?: string;
  autoscalerKey?: string;
  autoscalerClientCa?: string;
  http: HostPort;
  stateDir?: string;
  leaseInterval: number;
  restartGrace: number;
  failoverAfter: number;
  handoverTime: number;
  broker?: string;
  brokerProtocol: '3.1.1' | '5';
  brokerUsername?: string;
  brokerPasswordFile?: string;
  brokerCaFile?: string;
  brokerCert?: string;
  brokerKey?: string;
  cordonBudget: CordonBudget;
  maxOffers: number;
  maxPrice?: [string, string][];
  logLevel: LogLevel;
}

/** The flags, checked, with their defaults filled in and their files read. */
export interface GatewaySettings extends GatewayFlags {
  namespace: string;
  listen: ListenAddress[];
  tls: KeyPairFiles | undefined;
  kubeletFiles: KeyPairFiles | undefined;
  externalBroker: BrokerSettings | undefined;
  autoscalerPort: { address: HostPort; files: KeyPairFiles; readClientCa: () => string } | undefined;
  advertiseAddress: string;
  kubeletCertificate: CertificateSource;
  stateDir: string;
}

export function settingsFrom(flags: GatewayFlags): GatewaySettings {
  const { listen = flags.broker ? [] : [{ scheme: 'mqtt', host: '127.0.0.1', port: 1883 }] } = flags;
  const addresses = [...listen, ...(flags.broker ? [mqttUrl(flags.broker)] : [])];
  const tls = KeyPairFiles.open('--tls', flags.tlsCert, flags.tlsKey);
  const kubeletFiles = KeyPairFiles.open('--kubelet', flags.kubeletCert, flags.kubeletKey);
  for (const { scheme, host } of addresses.filter((each) => !isSecure(each))) {
    if (!isLoopback(host) && !flags.allowPlaintext) {
      throw new Error(
        `${scheme}://${host} would send passwords in the clear; use ${scheme}s, or pass --allow-plaintext`,
      );
    }
  }
  return {
    ...flags,
    namespace: flags.namespace ?? GATEWAY_NAMESPACE,
    listen,
    tls,
    externalBroker: brokerSettings(flags),
    autoscalerPort: autoscalerPort(flags),
    advertiseAddress: flags.advertiseAddress ?? addressOf(flags.kubelet.host),
    kubeletFiles,
    kubeletCertificate: kubeletCertificate(kubeletFiles, flags),
    stateDir: flags.stateDir ?? defaultStateDirectory('gateway'),
  };
}

function brokerSettings(flags: GatewayFlags): BrokerSettings | undefined {
  const {
    broker: url,
    brokerUsername: username,
    brokerPasswordFile,
    brokerCaFile,
    brokerCert,
    brokerKey,
  } = flags;
  if (!url) return undefined;
  if (brokerPasswordFile && !username) throw new Error('--broker-password-file needs --broker-username');
  const read = (file: string | undefined, flag: string): string | undefined =>
    file && readTextFile(file, flag);
  const credentials: BrokerSettings['credentials'] = () => ({
    username,
    password: read(brokerPasswordFile, '--broker-password-file')?.trim(),
    ca: read(brokerCaFile, '--broker-ca-file'),
    ...KeyPairFiles.open('--broker', brokerCert, brokerKey)?.pair,
  });
  credentials();
  return {
    url,
    protocolVersion: flags.brokerProtocol === '5' ? 5 : 4,
    credentials,
    stallMs: flags.failoverAfter / 2,
  };
}

function autoscalerPort(flags: GatewayFlags): GatewaySettings['autoscalerPort'] {
  const { autoscaler: address, autoscalerClientCa: caFile } = flags;
  if (!address) return undefined;
  const files = KeyPairFiles.open('--autoscaler', flags.autoscalerCert, flags.autoscalerKey);
  if (!files || !caFile)
    throw new Error(
      '--autoscaler takes only mutual TLS; pass --autoscaler-cert, --autoscaler-key and --autoscaler-client-ca',
    );
  const readClientCa = (): string => {
    const text = readTextFile(caFile, '--autoscaler-client-ca');
    try {
      new X509Certificate(text);
      return text;
    } catch (cause) {
      throw new Error(`--autoscaler-client-ca must be a PEM certificate, and ${caFile} is not`, { cause });
    }
  };
  readClientCa();
  return { address, files, readClientCa };
}

export function isSecure({ scheme }: ListenAddress): boolean {
  return scheme === 'mqtts' || scheme === 'wss';
}

function kubeletCertificate(
  files: KeyPairFiles | undefined,
  { kubeletCsr }: GatewayFlags,
): CertificateSource {
  if (files) return { kind: 'supplied', pair: files.pair };
  return kubeletCsr ? { kind: 'csr', approve: kubeletCsr === 'approve' } : { kind: 'self-signed' };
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
