import { CA_NAME, caSecret, MAX_RETIRED, newCa, readCa, rotated } from '../identity/ca-secret.ts';
import { haveSameKey } from '../identity/ca.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Signer, type KeyPair } from '../pki/signer.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { messageOf } from '../telemetry/logger.ts';
import { KeyPairFiles } from '../pki/key-pair-files.ts';
import { publishedCa } from './published-ca.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';

export interface CaFlags extends ClusterFlags {
  caCert?: string;
  caKey?: string;
  force?: boolean;
  output?: 'json';
}

export async function showCa(flags: CaFlags): Promise<void> {
  const certificate = await withCluster(flags, (client) =>
    publishedCa(client, flags.namespace ?? GATEWAY_NAMESPACE, '-n'),
  );
  print(flags, { certificate }, certificate.trimEnd());
}

async function nextCa({ caCert, caKey }: CaFlags): Promise<KeyPair> {
  const pair = KeyPairFiles.open('--ca', caCert, caKey)?.pair ?? (await newCa());
  await Signer.load(pair).catch((cause: unknown) => {
    throw new Error(`${caCert} cannot be the CA: ${messageOf(cause)}`, { cause });
  });
  return pair;
}

export async function rotateCa(flags: CaFlags): Promise<void> {
  const next = await nextCa(flags);
  const namespace = flags.namespace ?? GATEWAY_NAMESPACE;
  const path = pathOf('secrets', { namespace, name: CA_NAME });
  await withCluster(flags, async (client) => {
    const secret = await ignoring([NOT_FOUND], client.get<DataObject>(path));
    if (!secret)
      throw new Error(
        `there is no Secret ${namespace}/${CA_NAME}; start the gateway first, or pass its namespace with -n`,
      );
    const old = readCa(secret);
    if (haveSameKey(old.cert, next.cert))
      throw new Error('the CA has that key already; a rotation needs a new one');
    if (old.links.length >= MAX_RETIRED && !flags.force)
      throw new Error(
        `this would lock out every client that still trusts only the CA of ${MAX_RETIRED} rotations ago; if there is none, pass --force`,
      );
    const { metadata, data } = caSecret(await rotated(old, next));
    // kubectl apply keeps a copy of the old key there.
    const annotations = { ...metadata.annotations, 'kubectl.kubernetes.io/last-applied-configuration': null };
    await client.patch(path, 'merge', {
      metadata: { annotations, resourceVersion: secret.metadata.resourceVersion },
      data,
    });
  });
  const text = `Rotated. Connected devices get new certificates now, and others when they return.\nBack up the Secret ${namespace}/${CA_NAME} again: they will not trust the old one.`;
  print(flags, { certificate: next.cert }, text);
}
