import { Postponed, WorkQueue } from '../kube/work-queue.ts';
import type { Logger } from '../telemetry/logger.ts';
import { admit, type Ownership, type OwnershipRule } from './ownership.ts';

const FENCED = new Postponed("this replica's Lease has lapsed, so another may have taken its place", 1000);

export interface OwnedQueueOptions<Device> extends OwnershipRule {
  name: string;
  concurrency: number;
  /** The device whose owner reconciles this key. */
  deviceOf: (key: string) => Device | undefined;
  /**
   * Ownership is checked just before each call, and may end during an await. So check `isOwned` again before
   * a step that the API server would not refuse by its resourceVersion, such as starting a job.
   */
  reconcile: (device: Device, key: string) => Promise<void> | void;
  /** Runs in its place for a key that has no device, or whose device is not ours. */
  otherwise?: (device: Device | undefined, key: string) => Promise<void> | void;
}

/** A work queue with the check of shard ownership in front. A key that is skipped must be added when ownership changes. */
export function ownedQueue<Device extends { readonly ownership: Ownership }>(
  options: OwnedQueueOptions<Device>,
  replica: { readonly isFenced: boolean },
  log: Logger,
): WorkQueue {
  const { name, concurrency, deviceOf, reconcile, otherwise } = options;

  async function check(key: string): Promise<void> {
    const device = deviceOf(key);
    const verdict = admit(device?.ownership, replica.isFenced, options);
    if (verdict === 'wait') throw FENCED;
    await (device && verdict === 'run' ? reconcile(device, key) : otherwise?.(device, key));
  }

  return new WorkQueue({ name, concurrency, log, reconcile: check });
}
