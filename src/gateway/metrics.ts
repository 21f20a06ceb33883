import { Counter, Gauge, type Registry } from 'prom-client';
import type { Replicas } from '../sharding/replicas.ts';
import { runningQueues, type QueueStats } from '../kube/work-queue.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';

type Samples = [labels: Record<string, string>, value: number][];

interface Definition {
  help: string;
  labelNames?: string[];
  samples: () => Samples;
}

const ofQueues = (field: keyof QueueStats, help: string): Definition => ({
  help,
  labelNames: ['queue'],
  samples: () => [...runningQueues].map(({ name, stats }) => [{ queue: name }, stats[field]]),
});

function devicesByState(virtualNodes: VirtualNodes): Samples {
  const counts = { unseen: 0, online: 0, away: 0, offline: 0 };
  for (const { presence, isOwned } of virtualNodes.values()) if (isOwned) counts[presence.state]++;
  return Object.entries(counts).map(([state, count]) => [{ state }, count]);
}

/** Those that are read off the gateway's state at each scrape. None has a label for each device. */
export function registerMetrics(metrics: Registry, virtualNodes: VirtualNodes, replicas: Replicas): void {
  const definitions: Record<string, Definition> = {
    devices: {
      help: 'Devices that this replica owns, by presence; "away" is a lost link that has not yet lasted offlineAfter.',
      labelNames: ['state'],
      samples: () => devicesByState(virtualNodes),
    },
    device_connections_total: {
      help: 'Links to devices that have begun.',
      samples: () => [[{}, virtualNodes.admission.meter.sessions]],
    },
    device_bytes_total: {
      help: 'Bytes from and to all devices, with TLS and without TCP/IP.',
      labelNames: ['direction'],
      samples: () =>
        Object.entries(virtualNodes.admission.meter.bytes).map(([direction, count]) => [
          { direction },
          count,
        ]),
    },
    queue_depth: ofQueues('depth', 'Keys that are due and wait for a worker.'),
    queue_oldest_seconds: ofQueues('oldestSeconds', 'How long the first of them has waited.'),
    queue_failing: ofQueues('failing', 'Keys whose last run failed.'),
    queue_runs_total: ofQueues('runs', 'Runs of a key.'),
    replicas: {
      help: 'Live replicas, as this one sees them.',
      samples: () => [[{}, replicas.members.length]],
    },
    leader: { help: '1 on the leader.', samples: () => [[{}, Number(replicas.isLeader)]] },
    fenced: {
      help: '1 while it may not write, because its own Lease has lapsed.',
      samples: () => [[{}, Number(replicas.isFenced)]],
    },
    replica_renewals_total: { help: 'Renewals of its own Lease.', samples: () => [[{}, replicas.renewals]] },
    broker_connected: {
      help: '1 while it is connected to the --broker.',
      samples: () => [
        [{}, Number(replicas.members.some(({ id, reachesBroker }) => id === replicas.id && reachesBroker))],
      ],
    },
  };
  for (const [name, { help, labelNames = [], samples }] of Object.entries(definitions)) {
    const Kind = name.endsWith('_total') ? Counter : Gauge;
    function collect(this: Counter | Gauge): void {
      this.reset();
      for (const [labels, value] of samples()) this.inc(labels, value);
    }
    metrics.registerMetric(new Kind({ name: `motelet_${name}`, help, labelNames, registers: [], collect }));
  }
}
