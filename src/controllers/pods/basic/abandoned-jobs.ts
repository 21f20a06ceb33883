import { createHash } from 'node:crypto';
import { CONFLICT, ignoring, NOT_FOUND } from '../../../kube/errors.ts';
import { leaseTime, type Lease } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import { Informer } from '../../../kube/informer.ts';
import type { WorkQueue } from '../../../kube/work-queue.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNodes } from '../../../registry/virtual-nodes.ts';
import { GROUP } from '../../../resources/names.ts';
import type { Logger } from '../../../telemetry/logger.ts';
import { DeviceError } from '../../../session/errors.ts';
import type { DeviceSession } from '../../../session/device-session.ts';

export const ABANDONED_LABEL = `${GROUP}/abandoned-jobs`;
/** Of an annotation, which the job's stream id completes. Its value names the pod. */
const PREFIX = `abandoned.${GROUP}/`;
/** How long a device that has been deleted may take to be made again. */
const KEEP_MS = 30 * 24 * 3_600_000;

function nameFor(device: string): string {
  return `motelet-abandoned-${createHash('sha256').update(device).digest('hex').slice(0, 20)}`;
}

function sidsIn(lease: Lease): number[] {
  return Object.keys(lease.metadata.annotations ?? {})
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => Number(key.slice(PREFIX.length)))
    .filter((sid) => Number.isSafeInteger(sid) && sid > 0);
}

export interface AbandonedJobsOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  /** The gateway's own. */
  namespace: string;
  log: Logger;
}

/**
 * Kills the jobs whose pods have left the cluster. A basic device cannot list its jobs, so they are remembered until
 * it has been told: in a Lease that it holds in the gateway's namespace, which outlasts its Node and its own namespace.
 */
export class AbandonedJobs {
  readonly #options: AbandonedJobsOptions;
  readonly #leases: Informer<Lease>;
  readonly #queue: WorkQueue;
  /** By device: the jobs that it has been told of, and that its Lease still lists. */
  readonly #killed = new Map<string, number[]>();
  readonly #killingOn = new WeakSet<DeviceSession>();

  constructor(options: AbandonedJobsOptions) {
    const { cluster, virtualNodes, namespace, log } = options;
    this.#options = options;
    this.#leases = new Informer(cluster.client, log, {
      path: pathOf('leases', { namespace }),
      query: { labelSelector: ABANDONED_LABEL },
    });
    this.#queue = virtualNodes.ownedQueue({
      name: 'abandoned-jobs',
      concurrency: 4,
      whileFenced: true,
      reconcile: ({ session }, device) => this.#reconcile(device, session),
      // Any replica may remove a Lease that has nothing left to say.
      otherwise: (_, device) => this.#reconcile(device, undefined),
    });
    this.#leases.onChange((lease) => lease && this.#queue.add(lease.spec.holderIdentity ?? ''));
    virtualNodes.onChange(({ virtual, what }) => {
      if (what !== 'status' && this.#leaseOf(virtual.key)) this.#queue.add(virtual.key);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#leases.run(signal), this.#queue.run(signal)]);
  }

  /** Resolves once the cluster has them on record. Safe to repeat. */
  async add(device: string, pod: string, sids: number[]): Promise<void> {
    if (sids.length === 0) return;
    const { cluster, namespace } = this.#options;
    const name = nameFor(device);
    const annotations = Object.fromEntries(sids.map((sid) => [PREFIX + sid, pod]));
    const lease = {
      metadata: { name, labels: { [ABANDONED_LABEL]: 'true' }, annotations },
      spec: { holderIdentity: device, renewTime: leaseTime() },
    };
    const patch = (): Promise<Lease> =>
      cluster.client.patch(pathOf('leases', { namespace, name }), 'merge', lease);
    const created = await ignoring(
      [CONFLICT],
      cluster.client.create<Lease>(pathOf('leases', { namespace }), lease),
    );
    this.#leases.remember(created ?? (await patch()));
  }

  #leaseOf(device: string): Lease | undefined {
    return this.#leases.get(`${this.#options.namespace}/${nameFor(device)}`);
  }

  async #reconcile(device: string, session: DeviceSession | undefined): Promise<void> {
    const lease = this.#leaseOf(device);
    if (!lease) return void this.#killed.delete(device);
    const virtual = this.#options.virtualNodes.get(device);
    const killed = this.#killed.get(device) ?? [];
    const sids = sidsIn(lease).filter((sid) => !killed.includes(sid));
    const leftMs = virtual ? Infinity : Date.parse(lease.spec.renewTime ?? '') + KEEP_MS - Date.now();
    if (sids.length === 0 || leftMs <= 0) return this.#remove(device, lease);
    if (!virtual) this.#queue.addAfter(device, leftMs);
    // Not awaited, so that a slow device holds up no other.
    if (session && !this.#killingOn.has(session)) void this.#kill(device, session, sids);
  }

  async #kill(device: string, session: DeviceSession, sids: number[]): Promise<void> {
    this.#killingOn.add(session);
    const { jobs } = session;
    for (const sid of sids) if ((await jobs?.signal(sid, 'KILL')) === 'unknown') jobs?.close(sid);
    // Where a signal had no answer, any answer to this shows that the link has carried it.
    const wasTold = await session.refresh().then(
      () => true,
      (error: unknown) => error instanceof DeviceError,
    );
    if (wasTold) this.#killed.set(device, [...(this.#killed.get(device) ?? []), ...sids]);
    this.#killingOn.delete(session);
    this.#queue.add(device);
  }

  async #remove(device: string, { metadata }: Lease): Promise<void> {
    const preconditions = { resourceVersion: metadata.resourceVersion };
    await ignoring(
      [NOT_FOUND],
      this.#options.cluster.client.delete(pathOf('leases', metadata), { preconditions }),
    );
    this.#killed.delete(device);
  }
}
