import { EventEmitter, once, setMaxListeners } from 'node:events';
import { Cordons } from '../controllers/cordons/cordons.ts';
import { DaemonSetAdvice } from '../controllers/daemon-sets/daemon-set-advice.ts';
import { Installs } from '../controllers/installs/installs.ts';
import { FleetJobs } from '../controllers/fleet-jobs/fleet-jobs.ts';
import { Offers } from '../controllers/offers/offers.ts';
import { Pools } from '../controllers/pools/pools.ts';
import { restoreWarnings } from '../controllers/restores/restore-warnings.ts';
import { FleetStore } from '../fleet/store/fleet-store.ts';
import { staleOverrides } from '../controllers/edge-devices/stale-overrides.ts';
import { EnrolmentRecordController } from '../controllers/enrolment-records/enrolment-record-controller.ts';
import { abandonedNodes } from '../controllers/nodes/abandoned-nodes.ts';
import type { Cluster } from '../controllers/cluster.ts';
import { runtimeClasses } from '../controllers/runtime-classes/runtime-classes.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import type { PodController } from '../controllers/pods/pod-controller.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { GatewaySettings } from './settings.ts';
import type { Runnable } from './manager.ts';
import { unlessAborted } from '../protocol/unless-aborted.ts';

export interface LeadersNeeds {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  pods: PodController;
  settings: GatewaySettings;
  log: Logger;
}

/** What one replica does for all. */
export function leaderRunnables(
  { cluster, virtualNodes, pods, settings, log }: LeadersNeeds,
  term: AbortSignal,
): Runnable[] {
  const fleet = { ...cluster, store: new FleetStore(cluster, { until: term }), log, term };
  const priceCaps = Object.fromEntries((settings.maxPrice ?? []).map(([name, text]) => [name, Number(text)]));
  return [
    abandonedNodes({ cluster, virtualNodes, log, term, removePods: pods.removePods.bind(pods) }),
    runtimeClasses(cluster, virtualNodes, log, term),
    restoreWarnings(fleet, (nodeName) => virtualNodes.behind(nodeName) !== undefined),
    new DaemonSetAdvice(fleet, cluster.confinedTo),
    new EnrolmentRecordController(fleet),
    staleOverrides(fleet),
    new Installs(fleet),
    new Cordons(fleet, settings.cordonBudget),
    new FleetJobs(fleet),
    new Pools(fleet),
    new Offers(fleet, { maxOffers: settings.maxOffers, priceCaps }, settings.restartGrace),
  ];
}

/**
 * Runs runnables for as long as this replica is the leader. They are made anew for each term, so that
 * they know nothing from before another leader's work, and a follower spends no memory on them.
 */
export function whileLeading(
  { replicas, catchUp }: Cluster,
  runnablesFor: (term: AbortSignal) => Runnable[],
): Runnable {
  const changes = new EventEmitter();
  replicas.onChange(() => changes.emit('change'));

  async function until(isLeader: boolean, signal: AbortSignal): Promise<void> {
    while (replicas.isLeader !== isLeader && !signal.aborted)
      await once(changes, 'change', { signal }).catch(() => {});
  }

  async function serveTerm(signal: AbortSignal): Promise<void> {
    const term = new AbortController();
    setMaxListeners(0, term.signal);
    const runnables = runnablesFor(term.signal).map((runnable) => runnable.run(term.signal));
    await Promise.all([...runnables, until(false, signal).then(() => term.abort())]);
  }

  return {
    async run(signal) {
      // One that leads from its start has only just listed everything.
      if (replicas.isLeader) await serveTerm(signal);
      while (!signal.aborted) {
        await until(true, signal);
        await unlessAborted(catchUp(), signal).catch(() => {});
        if (replicas.isLeader && !signal.aborted) await serveTerm(signal);
      }
    },
  };
}
