import { setTimeout as sleep } from 'node:timers/promises';
import { CUT_OFF } from '../broker/connection.ts';
import type { Replicas } from '../sharding/replicas.ts';
import type { ReplicaClient } from '../kubelet/replica-client.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Runnable } from './manager.ts';

const LOOK_MS = 1000;

/** A replica that alone has lost the API server sends its devices to the others, and takes none until it is back. */
export function fencing(
  replicas: Replicas,
  replicaClient: ReplicaClient,
  virtualNodes: VirtualNodes,
  log: Logger,
): Runnable {
  return {
    async run(signal) {
      while (await sleep(LOOK_MS, true, { signal }).catch(() => false)) {
        if (replicas.state !== 'fenced' || !(await replicaClient.haveGivenUsUp(signal))) continue;
        // It may have caught up meanwhile.
        if (!replicas.isFenced) continue;
        replicas.noteGivenUp();
        log.warn('the other replicas have taken this one for dead; letting its devices go');
        for (const { newestSession } of virtualNodes.values()) newestSession?.drop(CUT_OFF);
      }
    },
  };
}
