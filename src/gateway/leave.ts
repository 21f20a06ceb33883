import { setTimeout as sleep } from 'node:timers/promises';
import { SHUTTING_DOWN } from '../broker/connection.ts';
import type { EmbeddedBroker } from '../broker/embedded/embedded-broker.ts';
import type { Replicas } from '../sharding/replicas.ts';
import { handOver } from './handover.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import type { LogKeeper } from '../controllers/pods/basic/log-keeper.ts';
import type { PodController } from '../controllers/pods/pod-controller.ts';

const STEP_MS = 50;
/** How long the last replica waits for jobs that can also do without it. */
const SHORT_JOBS_MS = 1500;

export interface Leaving {
  replicas: Replicas;
  broker: EmbeddedBroker;
  virtualNodes: VirtualNodes;
  pods: PodController;
  keeper: LogKeeper;
  withinMs: number;
}

/** The first step of a planned stop: the devices go to the other replicas, or their jobs are readied for having none. */
export async function leave(leaving: Leaving): Promise<void> {
  const { replicas, broker, virtualNodes, pods, keeper, withinMs } = leaving;
  void pods.drain();
  keeper.beginStopping();
  if (!replicas.hasSuccessor) return leaveAsLast(leaving);
  replicas.beginLeaving();
  broker.stopListening();
  // Most logs are finished, and can go meanwhile.
  void keeper.passOn();
  await handOver(virtualNodes, withinMs, {
    isBusy: (virtual) => pods.needsLink(virtual) || Boolean(virtual.session?.openStreams),
    release: (virtual) => pods.release(virtual, SHUTTING_DOWN),
  });
}

/** It goes on listening while it waits, as a script publishes its result on a new connection. */
async function leaveAsLast({ broker, virtualNodes, pods, withinMs }: Leaving): Promise<void> {
  const began = performance.now();
  const busy = (): VirtualNode[] =>
    [...virtualNodes.values()].filter((each) => each.session && pods.needsLink(each));
  const isWorthWaiting = (virtual: VirtualNode): boolean =>
    performance.now() - began < (pods.dependsOnLink(virtual) ? withinMs : Math.min(withinMs, SHORT_JOBS_MS));
  while (busy().some(isWorthWaiting)) await sleep(STEP_MS);
  broker.stopListening();
  await Promise.all(
    busy().map(async (virtual) => {
      await pods.release(virtual, SHUTTING_DOWN);
      // It may have hung up, as it was told to.
      virtual.dispatch({ type: 'gracePeriod' });
    }),
  );
}
