import { generateKeyPairSync } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createCa, issueCertificate, type KeyPair, type Subject } from '../pki/certificates.ts';

export interface StoredPair extends KeyPair {
  certFile: string;
  keyFile: string;
}

type Holder =
  | 'ca'
  | 'apiServer'
  | 'admin'
  | 'controllerManager'
  | 'scheduler'
  | 'kubeletClient'
  | 'frontProxyCa'
  | 'frontProxyClient';

export interface Credentials extends Record<Holder, StoredPair> {
  tokenSigning: { publicKeyFile: string; privateKeyFile: string };
}

export const KUBELET_CLIENT_USER = 'kube-apiserver-kubelet-client';
export const FRONT_PROXY_USER = 'front-proxy-client';

const API_SERVER = { commonName: 'kube-apiserver', hosts: ['127.0.0.1', 'localhost'] };

/** The front proxy has a CA of its own, so that a cluster client cannot pose as it. */
export async function writeCredentials(directory: string): Promise<Credentials> {
  await mkdir(directory, { recursive: true, mode: 0o700 });

  async function write(name: string, pem: string): Promise<string> {
    await writeFile(join(directory, name), pem, { mode: 0o600 });
    return join(directory, name);
  }
  async function store(name: string, pending: Promise<KeyPair>): Promise<StoredPair> {
    const { cert, key } = await pending;
    return {
      cert,
      key,
      certFile: await write(`${name}.crt`, cert),
      keyFile: await write(`${name}.key`, key),
    };
  }
  const client = (issuer: KeyPair, subject: Subject): Promise<StoredPair> =>
    store(subject.commonName.replace('system:', ''), issueCertificate(issuer, subject, 'client'));

  const ca = await store('ca', createCa('motelet-dev-ca'));
  const frontProxyCa = await store('front-proxy-ca', createCa('motelet-dev-front-proxy-ca'));
  const tokenKeys = generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'sec1', format: 'pem' },
  });
  const organizations = ['system:masters'];

  return {
    ca,
    apiServer: await store(API_SERVER.commonName, issueCertificate(ca, API_SERVER, 'server')),
    admin: await client(ca, { commonName: 'admin', organizations }),
    // One identity for all controllers spares start-up a service account and a token for each.
    controllerManager: await client(ca, {
      commonName: 'system:kube-controller-manager',
      organizations,
    }),
    scheduler: await client(ca, { commonName: 'system:kube-scheduler' }),
    kubeletClient: await client(ca, { commonName: KUBELET_CLIENT_USER }),
    frontProxyCa,
    frontProxyClient: await client(frontProxyCa, { commonName: FRONT_PROXY_USER }),
    tokenSigning: {
      publicKeyFile: await write('tokens.pub', tokenKeys.publicKey),
      privateKeyFile: await write('tokens.key', tokenKeys.privateKey),
    },
  };
}
