import { setTimeout as sleep } from 'node:timers/promises';
import { isFinal } from '../controllers/fleet-jobs/job-status.ts';
import { hasFinalizer, release } from '../fleet/once-pod.ts';
import { hasBegun } from '../fleet/outcome.ts';
import { CA_NAME } from '../identity/ca-secret.ts';
import type { KubeClient } from '../kube/client.ts';
import { isDeviceNode, isNodeOf } from '../kube/device-nodes.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import { keyOf, type KubeObject, type Lease, type Node, type Pod, type PodStatus } from '../kube/objects.ts';
import { specPatch, withOverrides } from '../kube/overrides.ts';
import { pathOf, type Resource } from '../kube/paths.ts';
import { isMirror, isOver } from '../kube/pod-facts.ts';
import { LEASE_LABEL } from '../sharding/replicas.ts';
import { rangesOf, recordedRanges, SHARED_RANGE_RECORD } from '../kube/shared-range.ts';
import { leasePath } from '../controllers/leases/leases.ts';
import { releaseNode } from '../controllers/nodes/node-writer.ts';
import { ABANDONED_LABEL } from '../controllers/pods/basic/abandoned-jobs.ts';
import { PARCEL_LABEL } from '../controllers/pods/basic/parked-logs.ts';
import { INTERRUPTED_CONDITION } from '../controllers/pods/run/pod-run.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import { GATEWAY_NAMESPACE, MANAGED_BY_LABEL, runtimeClassName } from '../resources/names.ts';
import { someOf } from '../views/columns.ts';
import { findReplicas } from '../sharding/find-replicas.ts';
import { progressDisplay } from '../command-line/progress.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';

/** Longer than a gateway takes to stop. */
const WAIT_MS = 90_000;

export interface UninstallFlags extends ClusterFlags {
  namespaces?: string[];
  output?: 'json';
}

async function listIn<T>(
  client: KubeClient,
  resource: Resource,
  namespaces: (string | undefined)[] = [undefined],
  query?: Record<string, string>,
): Promise<T[]> {
  // A CRD may have been deleted already.
  const lists = namespaces.map((namespace) =>
    ignoring([NOT_FOUND], listAll<T>(client, { path: pathOf(resource, { namespace }), query })),
  );
  return (await Promise.all(lists)).flatMap((list) => list?.items ?? []);
}

function remove(client: KubeClient, resource: Resource, { metadata }: KubeObject): Promise<unknown> {
  return ignoring([NOT_FOUND], client.delete(pathOf(resource, metadata), { gracePeriodSeconds: 0 }));
}

/** A gateway that still ran would make the Nodes again. */
async function awaitGateways(client: KubeClient, namespace: string): Promise<void> {
  const display = progressDisplay();
  for (const giveUpAt = Date.now() + WAIT_MS; Date.now() < giveUpAt; await sleep(500)) {
    if (!(await findReplicas(client, namespace)).some(({ isLive }) => isLive)) {
      const leases = await listIn<Lease>(client, 'leases', [namespace], { labelSelector: LEASE_LABEL });
      await Promise.all(leases.map((lease) => remove(client, 'leases', lease)));
      return display.end();
    }
    display.show(`Waiting for the gateways in ${namespace} to stop`);
  }
  throw new Error(`a gateway still runs in ${namespace}, so nothing was removed; stop it first`);
}

/** A start that is not on record yet would be repeated after a new install. */
async function suspendJobs(client: KubeClient, namespaces: string[] | undefined): Promise<string[]> {
  const suspended: string[] = [];
  for (const job of await listIn<FleetJob>(client, 'fleetjobs', namespaces)) {
    if (isFinal(job.status?.phase) || withOverrides(job).spec.suspend) continue;
    await ignoring(
      [NOT_FOUND],
      client.patch(pathOf('fleetjobs', job.metadata), 'merge', specPatch(job, { suspend: true })),
    );
    suspended.push(keyOf(job));
  }
  return suspended;
}

/** Nothing is stopped on a device, and with no gateway nobody can tell what becomes of a pod that has begun. */
function lastStatus(pod: Pod): PodStatus {
  const reason = 'Uninstalled';
  if (!hasBegun(pod))
    return {
      phase: 'Failed',
      reason,
      message: 'Motelet was uninstalled before the pod began; it did not run',
    };
  const message =
    'Motelet was uninstalled; the pod was not stopped, and may still run on its device, so its outcome is unknown';
  const conditions = ['Ready', 'ContainersReady'].map((type) => ({ type, status: 'False', reason, message }));
  // Kubernetes fails the pod once its Node has gone, and a Job's failure policy needs this not to replace it.
  if (pod.metadata.ownerReferences?.some(({ kind }) => kind === 'Job'))
    conditions.push({ type: INTERRUPTED_CONDITION, status: 'True', reason, message });
  const containerStatuses = pod.status.containerStatuses?.map((each) => ({ ...each, ready: false }));
  return { phase: 'Unknown', reason, message, conditions, containerStatuses };
}

async function removePod(client: KubeClient, pod: Pod): Promise<void> {
  if (!isOver(pod) && !isMirror(pod))
    await ignoring(
      [NOT_FOUND],
      client.patch(pathOf('pods', pod.metadata, 'status'), 'strategic', { status: lastStatus(pod) }),
    );
  await remove(client, 'pods', pod);
  if (hasFinalizer(pod)) await release({ client }, pod);
}

async function removeNode(client: KubeClient, { metadata }: Node): Promise<void> {
  await remove(client, 'nodes', { metadata });
  const deleting = await ignoring([NOT_FOUND], client.get<Node>(pathOf('nodes', metadata)));
  // The control plane goes on changing a Node that it takes for dead.
  if (deleting)
    await releaseNode(client, deleting).catch(async () =>
      releaseNode(client, await client.get(pathOf('nodes', metadata))),
    );
  await ignoring([NOT_FOUND], client.delete(leasePath(metadata.name)));
}

/** The record of the shared range stays while one of `otherNodes`, which are other gateways', has that range. */
async function removeRuntimeClasses(
  client: KubeClient,
  namespaces: string[] | undefined,
  otherNodes: Node[],
): Promise<void> {
  const isDue = (each: KubeObject): boolean =>
    each.metadata.name === SHARED_RANGE_RECORD
      ? !otherNodes.some((node) => rangesOf(node).join() === recordedRanges(each).join())
      : (namespaces?.map(runtimeClassName).includes(each.metadata.name) ?? true);
  const classes = await listIn<KubeObject>(client, 'runtimeclasses', undefined, {
    labelSelector: `${MANAGED_BY_LABEL}=motelet`,
  });
  for (const each of classes.filter(isDue)) await remove(client, 'runtimeclasses', each);
}

export function uninstall({ namespaces, ...flags }: UninstallFlags): Promise<void> {
  return withCluster(flags, async (client) => {
    const own = flags.namespace ?? GATEWAY_NAMESPACE;
    // In the wrong namespace, gateways that run elsewhere would seem to have stopped.
    const hasHadGateway = await ignoring(
      [NOT_FOUND],
      client.get(pathOf('configmaps', { namespace: own, name: CA_NAME })),
    );
    if (!hasHadGateway)
      return print(
        flags,
        { nodes: 0, pods: 0, suspendedJobs: [] },
        `No gateway has ever run in ${own}, so nothing was removed. If yours ran elsewhere, pass -n.`,
      );
    await awaitGateways(client, own);
    const suspendedJobs = await suspendJobs(client, namespaces);
    for (const job of suspendedJobs)
      console.error(
        `Suspended FleetJob ${job}. If you resume it, it fails as Interrupted where it was running.`,
      );
    const deviceNodes = (await listIn<Node>(client, 'nodes')).filter(isDeviceNode);
    const nodes = deviceNodes.filter((node) => isNodeOf(namespaces, node));
    const names = new Set(nodes.map(({ metadata }) => metadata.name));
    const pods = (await listIn<Pod>(client, 'pods', namespaces)).filter(
      (pod) => hasFinalizer(pod) || names.has(pod.spec.nodeName),
    );
    console.error(`Removing Nodes (${nodes.length}) and pods (${pods.length})`);
    const runningOn = pods.filter((pod) => !isOver(pod) && !isMirror(pod) && hasBegun(pod));
    if (runningOn.length > 0)
      console.error(`These pods are not stopped, and may run on: ${someOf(runningOn.map(keyOf), 10)}`);
    await Promise.all(pods.map((pod) => removePod(client, pod)));
    await Promise.all(nodes.map((node) => removeNode(client, node)));
    const parcels = await listIn<KubeObject>(client, 'joblogs', [own], { labelSelector: PARCEL_LABEL });
    await Promise.all(parcels.map((part) => remove(client, 'joblogs', part)));
    const abandoned = await listIn<Lease>(client, 'leases', [own], { labelSelector: ABANDONED_LABEL });
    await Promise.all(abandoned.map((lease) => remove(client, 'leases', lease)));
    await removeRuntimeClasses(
      client,
      namespaces,
      deviceNodes.filter((node) => !names.has(node.metadata.name)),
    );
    print(
      flags,
      { nodes: nodes.length, pods: pods.length, suspendedJobs },
      'Done. To forget the devices as well: motelet crds | kubectl delete -f -',
    );
  });
}
