import { Gauge, type Registry } from 'prom-client';
import type { VirtualNodes } from './virtual-nodes.ts';

export function countDevices(virtualNodes: VirtualNodes, metrics: Registry): void {
  metrics.registerMetric(
    new Gauge({
      name: 'motelet_devices',
      help: 'Devices by presence; "away" is a lost link that has not yet lasted offlineAfter.',
      labelNames: ['state'],
      registers: [],
      collect() {
        const counts = { unseen: 0, online: 0, away: 0, offline: 0 };
        for (const { presence } of virtualNodes.values()) counts[presence.state]++;
        for (const [state, count] of Object.entries(counts)) this.set({ state }, count);
      },
    }),
  );
}
