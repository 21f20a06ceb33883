import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { hostOf } from '../formats/url-host.ts';
import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import type { Lease } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { LEASE_LABEL, PROFILE_ANNOTATION } from './replicas.ts';

const MAX_WAIT_MS = 10_000;
const profile = z.object({
  id: z.string(),
  fingerprint: z.string().optional(),
  namespaces: z.array(z.string()).optional(),
});

export interface Replica {
  /** Its kubelet's `<address>:<port>`. */
  id: string;
  host: string;
  port: number;
  /** Of its kubelet's certificate. */
  fingerprint?: string;
  /** Those that it is confined to. */
  namespaces?: string[];
  isLive: boolean;
}

function replicaOf({ metadata }: Lease, isLive: boolean): Replica[] {
  try {
    const { id, ...rest } = profile.parse(JSON.parse(metadata.annotations?.[PROFILE_ANNOTATION] ?? ''));
    const url = new URL(`tls://${id}`);
    return [{ id, host: hostOf(url), port: Number(url.port), ...rest, isLive }];
  } catch {
    return [];
  }
}

const termMs = ({ spec }: Lease): number => (spec.leaseDurationSeconds ?? 0) * 1000;
const isFresh = (lease: Lease): boolean =>
  Math.abs(Date.now() - Date.parse(lease.spec.renewTime ?? '')) < termMs(lease);

async function leasesIn(client: KubeClient, namespace: string): Promise<Lease[]> {
  const query = { labelSelector: `${LEASE_LABEL}=replica` };
  return (await listAll<Lease>(client, { path: pathOf('leases', { namespace }), query })).items;
}

/** The only namespaces that the live ones serve, if they are all confined. */
export function confinementOf(replicas: Replica[]): string[] | undefined {
  const lists = replicas.filter(({ isLive }) => isLive).map(({ namespaces }) => namespaces);
  return lists.length > 0 && lists.every((list) => list !== undefined)
    ? [...new Set(lists.flat())]
    : undefined;
}

/** That of the live gateways, if we may see it. */
export async function servedNamespaces(client: KubeClient, namespace: string): Promise<string[] | undefined> {
  const leases = (await ignoring([FORBIDDEN], leasesIn(client, namespace))) ?? [];
  return confinementOf(leases.flatMap((lease) => replicaOf(lease, isFresh(lease))));
}

export async function findReplicas(client: KubeClient, namespace: string): Promise<Replica[]> {
  const list = (): Promise<Lease[]> => leasesIn(client, namespace);
  const leases = await list();
  const doubtful = leases.filter((lease) => !isFresh(lease));
  if (doubtful.length === 0) return leases.flatMap((lease) => replicaOf(lease, true));
  // Our clock may differ from theirs, so they get the time for a renewal, of which a term has five.
  await sleep(Math.min(Math.max(...doubtful.map(termMs)) / 3, MAX_WAIT_MS));
  const unrenewed = new Set(doubtful.map(({ metadata }) => metadata.resourceVersion));
  return (await list()).flatMap((lease) => replicaOf(lease, !unrenewed.has(lease.metadata.resourceVersion)));
}
