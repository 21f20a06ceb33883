import type { KubeClient } from '../kube/client.ts';
import { isDeviceNode } from '../kube/device-nodes.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import type { KubeObject, Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { rangesOf, recordedRanges, SHARED_RANGE_RECORD } from '../kube/shared-range.ts';
import { RBAC_FILE } from '../package/rbac-file.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import { deleteNodesLines } from './delete-nodes.ts';
import type { Check } from './check-context.ts';
import { failure, warning, type Finding } from './finding.ts';
import { someNames } from './placement.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

interface PolicyBinding {
  spec: { policyName: string; paramRef?: { name?: string } };
}

/** The gateway asks with a dry run, which the doctor may lack the permission for. */
async function hasPolicy(client: KubeClient): Promise<boolean> {
  const [policies, bindings] = await Promise.all([
    listAll<KubeObject>(client, { path: `${ADMISSION}/validatingadmissionpolicies` }),
    listAll<PolicyBinding>(client, { path: `${ADMISSION}/validatingadmissionpolicybindings` }),
  ]);
  const names = policies.items.map(({ metadata }) => metadata.name);
  return bindings.items.some(
    ({ spec }) => spec.paramRef?.name === SHARED_RANGE_RECORD && names.includes(spec.policyName),
  );
}

function unreserved(flags: ClusterFlags, isShared: boolean): Finding {
  const remedy = {
    fix: 'Upgrade the Helm chart. Without Helm, apply the admission policy:',
    commands: [
      clusterLine(flags, 'kubectl', 'apply', '-f', RBAC_FILE, '-l', 'app.kubernetes.io/component=node-range'),
    ],
  };
  return isShared
    ? failure("no admission policy keeps the range that devices' Nodes share from real nodes", remedy)
    : warning(
        "each device's Node takes a range of its own, as no admission policy lets them share one",
        remedy,
      );
}

function alsoOnRealNodes(nodes: Node[]): Finding[] {
  const ofDevices = new Set(nodes.filter(isDeviceNode).flatMap(rangesOf));
  const real = nodes.filter(
    (node) => !isDeviceNode(node) && rangesOf(node).some((each) => ofDevices.has(each)),
  );
  if (real.length === 0) return [];
  return [
    failure(`${someNames(real)} has the range of a device's Node, so another node may be given it too`, {
      fix: 'With the admission policy in place, drain that node, delete its Node, and restart its kubelet.',
    }),
  ];
}

function reclaimable(flags: ClusterFlags, deviceNodes: Node[], shared: string[]): Finding[] {
  const own = deviceNodes.filter((node) => ![shared.join(), ''].includes(rangesOf(node).join()));
  // With none shared yet, one of these becomes it.
  if (own.length <= (shared.length > 0 ? 0 : 1)) return [];
  return [
    warning(`${own.length} of the devices' Nodes hold a range of their own: ${someNames(own)}`, {
      fix: 'To give those back, delete the Nodes. Each is made anew with the shared range once its device is connected, and its pods run on.',
      commands: deleteNodesLines(flags, own),
    }),
  ];
}

/** Finds nothing while all devices' Nodes share one range, and no real node can get it. */
export const checkSharedRange: Check = async ({ client, flags, nodes, deviceNodes }) => {
  const all = await nodes();
  if (!all.some((node) => rangesOf(node).length > 0)) return [];
  const path = pathOf('runtimeclasses', { name: SHARED_RANGE_RECORD });
  const recorded = recordedRanges(await ignoring([NOT_FOUND], client.get<KubeObject>(path)));
  const sharers = all.filter((node) => recorded.length > 0 && rangesOf(node).join() === recorded.join());
  return [
    ...alsoOnRealNodes(all),
    ...((await hasPolicy(client))
      ? reclaimable(flags, await deviceNodes(), sharers.length > 0 ? recorded : [])
      : [unreserved(flags, sharers.length > 1)]),
  ];
};
