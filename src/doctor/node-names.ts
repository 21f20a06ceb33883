import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { unshadowingName } from '../resources/names.ts';
import type { Check, CheckContext } from './check-context.ts';
import { failure, ok, type Finding } from './finding.ts';
import { someNames } from './placement.ts';

/** A kubelet puts this on the Node of its name, whoever made that. No EdgeDevice and no device can. */
const KUBELET_ANNOTATION = 'volumes.kubernetes.io/controller-managed-attach-detach';

async function judgeShadows({ client }: CheckContext, nodes: Node[]): Promise<Finding | []> {
  const risky = nodes.filter(({ metadata: { name } }) => unshadowingName(name) !== name);
  if (risky.length === 0) return [];
  const path = pathOf('configmaps', { namespace: 'kube-system', name: 'coredns' });
  const coreDns = await ignoring([NOT_FOUND], client.get<{ data?: { NodeHosts?: string } }>(path));
  if (coreDns?.data?.NodeHosts === undefined) return [];
  return failure(`cluster DNS answers for ${someNames(risky)} with the gateway's address`, {
    fix: 'Delete the EdgeDevice of each, apply it again and run "motelet device approve". Its new Node has dashes for the dots, and its pods start anew.',
  });
}

function judgeKubelets(nodes: Node[]): Finding | [] {
  const contested = nodes.filter(({ metadata }) => metadata.annotations?.[KUBELET_ANNOTATION] !== undefined);
  if (contested.length === 0) return [];
  return failure(`a machine's kubelet has registered under the name of a device: ${someNames(contested)}`, {
    fix: `Delete the EdgeDevice and restart that kubelet. Or give the kubelet another --hostname-override, and take the annotation ${KUBELET_ANNOTATION} off the Node.`,
  });
}

export const checkNodeNames: Check = async (context) => {
  const nodes = await context.deviceNodes();
  const findings = [await judgeShadows(context, nodes), judgeKubelets(nodes)].flat();
  return findings.length > 0 ? findings : [ok("no device's shadows a name in DNS, or is a machine's")];
};
