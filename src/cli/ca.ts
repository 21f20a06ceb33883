import {
  AUTHORITY_NAME,
  authoritySecret,
  MOST_RETIRED,
  newAuthority,
  readAuthority,
  rotated,
} from '../identity/authority-secret.ts';
import { haveSameKey } from '../identity/authority.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Signer, type KeyPair } from '../pki/signer.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { messageOf } from '../telemetry/logger.ts';
import { print, withCluster } from './connect.ts';
import type { ClusterFlags } from './flags.ts';
import { KeyPairFiles } from './gateway/key-pair-files.ts';
import { publishedAuthority } from './published-authority.ts';

export interface AuthorityFlags extends ClusterFlags {
  caCert?: string;
  caKey?: string;
  force?: boolean;
  output?: 'json';
}

export async function showAuthority(flags: AuthorityFlags): Promise<void> {
  const certificate = await withCluster(flags, (client) =>
    publishedAuthority(client, flags.namespace ?? GATEWAY_NAMESPACE, '-n'),
  );
  print(flags, { certificate }, certificate.trimEnd());
}

async function nextAuthority({ caCert, caKey }: AuthorityFlags): Promise<KeyPair> {
  const pair = KeyPairFiles.open('--ca', caCert, caKey)?.pair ?? (await newAuthority());
  await Signer.load(pair).catch((cause: unknown) => {
    throw new Error(`${caCert} cannot be the authority: ${messageOf(cause)}`, { cause });
  });
  return pair;
}

export async function rotateAuthority(flags: AuthorityFlags): Promise<void> {
  const [next, namespace] = [await nextAuthority(flags), flags.namespace ?? GATEWAY_NAMESPACE];
  const path = pathOf('secrets', { namespace, name: AUTHORITY_NAME });
  await withCluster(flags, async (client) => {
    const secret = await ignoring([NOT_FOUND], client.get<DataObject>(path));
    if (!secret)
      throw new Error(
        `there is no Secret ${namespace}/${AUTHORITY_NAME}; start the gateway first, or pass its namespace with -n`,
      );
    const old = readAuthority(secret);
    if (haveSameKey(old.cert, next.cert))
      throw new Error('the authority has that key already; a rotation needs a new one');
    if (old.links.length >= MOST_RETIRED && !flags.force)
      throw new Error(
        `this would lock out every client that still trusts only the authority of ${MOST_RETIRED} rotations ago; if there is none, pass --force`,
      );
    const { metadata, data } = authoritySecret(await rotated(old, next));
    // kubectl apply keeps a copy of the old key there.
    const annotations = { ...metadata.annotations, 'kubectl.kubernetes.io/last-applied-configuration': null };
    await client.patch(path, 'merge', {
      metadata: { annotations, resourceVersion: secret.metadata.resourceVersion },
      data,
    });
  });
  const text = `Rotated. Connected devices get new certificates now, and others when they return.\nBack up the Secret ${namespace}/${AUTHORITY_NAME} again: they will not trust the old one.`;
  print(flags, { certificate: next.cert }, text);
}
