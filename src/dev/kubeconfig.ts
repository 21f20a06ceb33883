import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { stringify } from 'yaml';
import type { KeyPair } from '../pki/certificates.ts';

export interface Access {
  server: string;
  ca: string;
  user: KeyPair | { token: string };
  namespace?: string;
}

const NAME = 'motelet-dev';

/** Writes a self-contained kubeconfig that only its owner can read. */
export async function writeKubeconfig(file: string, { server, ca, user, namespace }: Access): Promise<void> {
  const credentials =
    'token' in user
      ? { token: user.token }
      : { 'client-certificate-data': btoa(user.cert), 'client-key-data': btoa(user.key) };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: NAME, cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: NAME, user: credentials }],
    contexts: [{ name: NAME, context: { cluster: NAME, user: NAME, namespace } }],
    'current-context': NAME,
  };
  await mkdir(dirname(file), { recursive: true });
  // An existing file would keep its mode.
  await rm(file, { force: true });
  await writeFile(file, stringify(kubeconfig, { version: '1.1', lineWidth: 0 }), { mode: 0o600 });
}
