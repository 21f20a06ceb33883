import { randomBytes } from 'node:crypto';
import { hashOfSecret } from '../identity/joins.ts';
import { keyOf, timestamp } from '../kube/objects.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import { formatToken } from '../protocol/join-token.ts';
import type { JoinToken, JoinTokenSpecInput } from '../resources/join-token.ts';
import { API_VERSION } from '../resources/names.ts';
import { roleSpecFrom } from './role-spec.ts';
import { servedNamespaces } from '../sharding/find-replicas.ts';
import { packageFile } from '../package/package-file.ts';
import { publishedCa } from './published-ca.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import type { RoleFlags } from '../command-line/role-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';
import { getNamed } from './named-objects.ts';

/** A machine's other users can read command lines, and so the token is in none. */
const SAVE_TOKEN = '  (umask 077; head -n 1 > join-token)   # paste the token, and press Enter';

export interface TokenCreateFlags extends ClusterFlags, RoleFlags {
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

export async function createToken(flags: TokenCreateFlags): Promise<void> {
  const { url, uses, peer, manualApproval, replace: replaces } = flags;
  if (replaces && uses > 1) throw new Error('a token that replaces a device has one use; leave out --uses');
  const device = roleSpecFrom(flags);
  await withCluster(flags, async (client, namespace) => {
    const authority = await publishedCa(client, flags.gatewayNamespace);
    const served = await servedNamespaces(client, flags.gatewayNamespace);
    if (served && !served.includes(namespace))
      throw new Error(`the gateway does not serve ${namespace}; give -n with one of: ${served.join(', ')}`);
    if (replaces) await getNamed(client, 'edgedevices', { namespace, name: replaces });
    const secret = randomBytes(24);
    const labels = Object.fromEntries(flags.label ?? []);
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
    const token = formatToken({ url, authority, id: keyOf(created), secret });
    const { name } = created.metadata;
    print(flags, { token, name, namespace, expires, uses }, token);
    if (flags.output) return;
    const [who, next] = peer
      ? ['lender', `In its cluster, run:\n\n${SAVE_TOKEN}\n  motelet share --join @join-token --name SITE`]
      : [
          'device',
          `Copy ${packageFile('dist/motelet-agent.mjs')} to a device, and run there:\n\n${SAVE_TOKEN}\n  sudo node motelet-agent.mjs --install --join @join-token --allow host,exec,peripherals,upgrade`,
        ];
    console.error(
      `\nThat is ${namespace}/${name}, for ${uses === 1 ? `one ${who}` : `${uses} ${who}s`} until ${expires}. It is shown only this once. ${next}`,
    );
  });
}
