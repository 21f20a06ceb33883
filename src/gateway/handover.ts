import { setTimeout as sleep } from 'node:timers/promises';
import { SHUTTING_DOWN } from '../broker/connection.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';

const STEP_MS = 50;
/** A few devices need not take the whole time. */
const MIN_PER_SECOND = 50;
/** How long the last to go have to be claimed, while we still renew their Leases. */
const LAST_CLAIMS_MS = 3000;

export interface Workload {
  isBusy(virtual: VirtualNode): boolean;
  /** Readies the device for the end of its link, within a few seconds. Must not reject. */
  release(virtual: VirtualNode): Promise<void>;
}

/** Lets go of the devices a few at a time, so that the other replicas meet no storm. Those that are busy go last. */
export async function handOver(
  virtualNodes: VirtualNodes,
  withinMs: number,
  workload: Workload,
): Promise<void> {
  const going = new Map<VirtualNode, Promise<void>>();
  const connected = (): VirtualNode[] =>
    [...virtualNodes.values()].filter((virtual) => virtual.newestSession && !going.has(virtual));
  const all = connected();
  const endsAt = performance.now() + withinMs;
  const spreadMs = Math.max(STEP_MS, withinMs - LAST_CLAIMS_MS);
  const perStep = Math.ceil(Math.max(all.length / spreadMs, MIN_PER_SECOND / 1000) * STEP_MS);
  const hasMoved = ({ isOwned, isAsleep }: VirtualNode): boolean => !isOwned || isAsleep;
  let lastLeftAt = performance.now();
  const disconnect = async (virtual: VirtualNode): Promise<void> => {
    await workload.release(virtual);
    virtual.newestSession?.drop(SHUTTING_DOWN);
    // It may have hung up first, as it was told to.
    virtual.dispatch({ type: 'gracePeriod' });
    going.delete(virtual);
    lastLeftAt = performance.now();
  };
  for (let left = all; performance.now() < endsAt; left = connected()) {
    const isDone = all.every(hasMoved) || performance.now() > lastLeftAt + LAST_CLAIMS_MS;
    if (left.length + going.size === 0 && isDone) return;
    const mustGo = Math.ceil(
      left.length - perStep * Math.floor((endsAt - LAST_CLAIMS_MS - performance.now()) / STEP_MS),
    );
    let count = 0;
    for (const virtual of left) {
      if (count >= perStep) break;
      if (count >= mustGo && workload.isBusy(virtual)) continue;
      going.set(virtual, disconnect(virtual));
      count++;
    }
    await sleep(STEP_MS);
  }
  await Promise.all([...going.values(), ...connected().map(disconnect)]);
}
