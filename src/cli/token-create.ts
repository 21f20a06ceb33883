import { randomBytes } from 'node:crypto';
import { AUTHORITY_NAME, PUBLISHED_KEY } from '../identity/authority-secret.ts';
import { hashOfSecret } from '../identity/joins.ts';
import type { KubeClient } from '../kube/client.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf, timestamp, type DataObject } from '../kube/objects.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import { formatToken } from '../protocol/join-token.ts';
import type { JoinToken, JoinTokenSpecInput } from '../resources/join-token.ts';
import { API_VERSION } from '../resources/names.ts';
import { getNamed, withCluster } from './connect.ts';
import { dutiesFrom } from './duties.ts';
import type { ClusterFlags, DutyFlags } from './flags.ts';

export interface TokenCreateFlags extends ClusterFlags, DutyFlags {
  url: string;
  ttl: number;
  uses: number;
  label?: [string, string][];
  peer?: boolean;
  manualApproval?: boolean;
  replace?: string;
  gatewayNamespace: string;
  output?: 'json';
}

export async function publishedAuthority(
  client: KubeClient,
  namespace: string,
  flag = '--gateway-namespace',
): Promise<string> {
  const path = pathOf('configmaps', { namespace, name: AUTHORITY_NAME });
  const authority = (await ignoring([NOT_FOUND], client.get<DataObject>(path)))?.data?.[PUBLISHED_KEY];
  if (authority) return authority;
  throw new Error(
    `no gateway has published its authority in ${namespace}; start the gateway first, or pass ${flag}`,
  );
}

export async function createToken(flags: TokenCreateFlags): Promise<void> {
  const { url, uses, peer, manualApproval, replace: replaces } = flags;
  if (replaces && uses > 1) throw new Error('a token that replaces a device has one use; leave out --uses');
  const device = dutiesFrom(flags);
  await withCluster(flags, async (client, namespace) => {
    const authority = await publishedAuthority(client, flags.gatewayNamespace);
    if (replaces) await getNamed(client, 'edgedevices', { namespace, name: replaces });
    const [secret, labels] = [randomBytes(24), Object.fromEntries(flags.label ?? [])];
    // Stored times have whole seconds.
    const expires = timestamp(Date.now() + flags.ttl + 999);
    const spec: JoinTokenSpecInput = {
      secretHash: hashOfSecret(secret),
      expires,
      uses,
      labels,
      device,
      peer,
      manualApproval,
      replaces,
    };
    const body = { apiVersion: API_VERSION, kind: 'JoinToken', metadata: { generateName: 'join-' }, spec };
    const created = await client.create<JoinToken>(pathOf('jointokens', { namespace }) + STRICT, body);
    const [token, { name }] = [formatToken({ url, authority, id: keyOf(created), secret }), created.metadata];
    if (flags.output === 'json')
      return console.log(JSON.stringify({ token, name, namespace, expires, uses }, undefined, 2));
    console.log(token);
    const [who, next] = peer
      ? ['lender', 'In its cluster, run:\n\n  motelet share --join TOKEN --name SITE']
      : [
          'device',
          'On a device, run:\n\n  sudo motelet agent --join TOKEN --allow host,exec,upgrade --install',
        ];
    console.error(
      `\nThat is ${namespace}/${name}, for ${uses === 1 ? `one ${who}` : `${uses} ${who}s`} until ${expires}. It is shown only this once. ${next}`,
    );
  });
}
