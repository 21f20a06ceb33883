import { ApiError, FORBIDDEN, hasStatus } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { Replica } from '../sharding/find-replicas.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { Check, CheckContext } from './check-context.ts';
import { failure, ok, unknown, type Finding } from './finding.ts';
import { nodesOf } from './replica-nodes.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

function diagnoseForbidden(id: string, said: string, flags: ClusterFlags): Finding {
  // The gateway words its refusal as a kubelet does. Any other is the API server's, and is about our user.
  const user = /^Forbidden \(user=(.+), verb=/.exec(said)?.[1];
  if (!user) return unknown(`${id}: ${said}`);
  const binding = ['clusterrolebinding', 'motelet-api-server', '--clusterrole=system:kubelet-api-admin'];
  return failure(`${id} answers 403: the API server's user ${user} may not use kubelets`, {
    fix: "Check that this is the name in the API server's --kubelet-client-certificate, and give it the permission:",
    commands: [clusterLine(flags, 'kubectl', 'create', ...binding, `--user=${user}`)],
  });
}

/** Why a request through a Node's proxy failed. The API server tells the causes apart only in its text. */
export function diagnose({ id, host, port }: Replica, error: unknown, flags: ClusterFlags): Finding {
  const said = messageOf(error);
  if (hasStatus(error, FORBIDDEN)) return diagnoseForbidden(id, said, flags);
  if (hasStatus(error, 401))
    return failure(`${id} answers 401: it does not accept the API server's client certificate`, {
      fix: 'Give the API server a --kubelet-client-certificate and --kubelet-client-key that its --client-ca-file has signed.',
    });
  if (/no answer for|timeout|timed out|deadline exceeded|no route to host|is unreachable/i.test(said))
    return failure(`the API server gets no answer from ${id}: ${said}`, {
      fix: `Let the control plane through to TCP port ${port} of ${host}, in firewalls and NetworkPolicies, or give the gateway an --advertise-address that it has a route to.`,
    });
  if (!(error instanceof ApiError)) return unknown(`${id}: ${said}`);
  if (said.includes('address not allowed'))
    return unknown(
      `${id}: a Node's proxy does not go to loopback or link-local addresses. Unless the API server is on the gateway's machine, set --advertise-address`,
    );
  if (said.includes('x509:'))
    return failure(
      `the API server does not trust the certificate of ${id}: ${said.slice(said.indexOf('x509:'))}`,
      {
        fix: `Start the gateway with --kubelet-csr request and approve the request, or with a --kubelet-cert for ${host} that the API server's --kubelet-certificate-authority has signed.`,
      },
    );
  if (said.includes('connection refused'))
    return failure(`${id} refuses the API server's connection`, {
      fix: `Start the gateway with --kubelet :${port} and its own address as --advertise-address, and see that no firewall rejects the port.`,
    });
  return failure(`the API server cannot use ${id}: ${said}`, {
    fix: "See that this address and port lead to the gateway itself, and read the gateway's log.",
  });
}

async function probe({ client, flags, deviceNodes }: CheckContext, replica: Replica): Promise<Finding> {
  const name = nodesOf(replica, await deviceNodes())[0]?.metadata.name;
  if (!name)
    return unknown(`${replica.id} has no Node yet, and the API server dials a kubelet only for a Node`);
  try {
    const path = `${pathOf('nodes', { name }, 'proxy')}/healthz`;
    (await client.stream(path, { silenceMs: flags.timeout })).destroy();
    return ok(`the API server reaches and trusts ${replica.id}`);
  } catch (error) {
    return diagnose(replica, error, flags);
  }
}

export const checkKubeletPorts: Check = async (context) => {
  const live = (await context.replicas()).filter(({ isLive }) => isLive);
  if (live.length === 0) return [unknown('no gateway is live')];
  return Promise.all(live.map((replica) => probe(context, replica)));
};
