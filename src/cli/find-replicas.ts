import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { KubeClient } from '../kube/client.ts';
import { listAll } from '../kube/list-watch.ts';
import type { Lease } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { LEASE_LABEL, PROFILE_ANNOTATION } from '../kube/replicas.ts';

const LONGEST_WAIT_MS = 10_000;
const profile = z.object({ id: z.string(), fingerprint: z.string().optional() });

export interface Replica {
  /** Its kubelet's `<address>:<port>`. */
  id: string;
  host: string;
  port: number;
  /** Of its kubelet's certificate. */
  fingerprint?: string;
  isLive: boolean;
}

function replicaOf({ metadata }: Lease, isLive: boolean): Replica[] {
  try {
    const { id, fingerprint } = profile.parse(JSON.parse(metadata.annotations?.[PROFILE_ANNOTATION] ?? ''));
    const { hostname, port } = new URL(`tls://${id}`);
    return [{ id, host: hostname.replace(/^\[|\]$/g, ''), port: Number(port), fingerprint, isLive }];
  } catch {
    return [];
  }
}

const termMs = ({ spec }: Lease): number => (spec.leaseDurationSeconds ?? 0) * 1000;
const isFresh = (lease: Lease): boolean =>
  Math.abs(Date.now() - Date.parse(lease.spec.renewTime ?? '')) < termMs(lease);

export async function findReplicas(client: KubeClient, namespace: string): Promise<Replica[]> {
  const query = { labelSelector: `${LEASE_LABEL}=replica` };
  const list = async (): Promise<Lease[]> =>
    (await listAll<Lease>(client, { path: pathOf('leases', { namespace }), query })).items;
  const leases = await list();
  const doubtful = leases.filter((lease) => !isFresh(lease));
  if (doubtful.length === 0) return leases.flatMap((lease) => replicaOf(lease, true));
  // Our clock may differ from theirs, so they get the time for a renewal, of which a term has five.
  await sleep(Math.min(Math.max(...doubtful.map(termMs)) / 3, LONGEST_WAIT_MS));
  const unrenewed = new Set(doubtful.map(({ metadata }) => metadata.resourceVersion));
  return (await list()).flatMap((lease) => replicaOf(lease, !unrenewed.has(lease.metadata.resourceVersion)));
}
