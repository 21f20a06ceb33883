import { registerDevice } from '../identity/registration.ts';
import type { KubeClient } from '../kube/client.ts';
import { ownerOf } from '../kube/device-nodes.ts';
import { CONFLICT, FORBIDDEN, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { defaultTopicNamespace, isReservedTopic } from '../protocol/vocabulary.ts';
import { isDeviceName, unshadowingName } from '../resources/names.ts';
import { choosePassword } from './device-access.ts';
import { roleSpecFrom } from './role-spec.ts';
import { warnIfUnserved } from './unserved.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import type { RoleFlags } from '../command-line/role-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';

export interface DeviceAddFlags extends ClusterFlags, RoleFlags {
  label?: [string, string][];
  nodeName?: string;
  topicNamespace?: string;
  allowNamespace?: string[];
  passwordFile?: string;
  output?: 'json';
}

export async function addDevice(name: string, flags: DeviceAddFlags): Promise<void> {
  if (!isDeviceName(name)) {
    throw new Error(`${JSON.stringify(name)} cannot name a device; use up to 63 of a-z, 0-9, "-" and "."`);
  }
  const { password, hash } = await choosePassword(flags.passwordFile);
  await withCluster(flags, async (client, namespace) => {
    const username = `${namespace}/${name}`;
    const { topicNamespace = defaultTopicNamespace(username) } = flags;
    if (isReservedTopic(topicNamespace, username)) {
      throw new Error('topics under motelet/ are reserved; choose another --topic-namespace');
    }
    await warnIfUnserved(client, [namespace]);
    const remark = await remarkOnNodeName(client, username, flags.nodeName ?? name);
    const spec = {
      ...roleSpecFrom(flags),
      nodeName: flags.nodeName,
      connectivity: { mqtt: { topicNamespace: flags.topicNamespace } },
      node: { labels: Object.fromEntries(flags.label ?? []) },
      pod: { allowedNamespaces: flags.allowNamespace },
    };
    if (
      !(await ignoring([CONFLICT], registerDevice(client, { namespace, name, passwordHash: hash, spec })))
    ) {
      throw new Error(`device ${username} exists already; choose another name, or delete it with kubectl`);
    }
    if (remark) console.error(remark);
    const login = { username, password, topicNamespace };
    print(flags, login, describe(login));
  });
}

async function remarkOnNodeName(
  client: KubeClient,
  device: string,
  asked: string,
): Promise<string | undefined> {
  const name = unshadowingName(asked);
  const node = await ignoring([NOT_FOUND, FORBIDDEN], client.get<Node>(pathOf('nodes', { name })));
  if (node && ownerOf(node) !== device)
    return `Warning: the Node ${name} exists, and this device gets none while it does; delete the EdgeDevice, and add it again with --node-name.`;
  if (name === asked) return undefined;
  return `Its Node is named ${name}, since ${asked} could shadow a name in cluster DNS.`;
}

function describe({
  username,
  password,
  topicNamespace,
}: {
  username: string;
  password?: string;
  topicNamespace: string;
}): string {
  const ownTopics = topicNamespace === defaultTopicNamespace(username) ? '' : ' --topic-namespace TOPICS';
  return `Registered ${username}.${password ? ' The password is shown only this once.' : ''}

  username         ${username}
  password         ${password ?? '(the one you chose)'}
  topic namespace  ${topicNamespace}

On a stock device, such as a plug or a PLC, enter that username and password with the gateway's host in its MQTT settings.

For our agent, put the password in a file on the device, and what "motelet ca show" prints in another. Then run there:

  node motelet-agent.mjs --url URL --ca-file CA --device ${username} --password-file FILE --allow host,exec${ownTopics}

Leave out --ca-file for a plain URL, or a gateway with a certificate from a public CA.`;
}
