import { printable } from '../../protocol/text.ts';
import type { NodeInfo } from '../../session/node-info.ts';
import type { StockHost } from '../../stock/host.ts';
import { rootOf } from '../../stock/root-thing.ts';

/** It is as well as we can know while it is connected. */
const HEALTH = {
  ready: 'healthy',
  memory: 'healthy',
  disk: 'healthy',
  pid: 'healthy',
  network: 'healthy',
} as const;
/** A device may speak Home Assistant's dialect beside its own. */
const BY_RANK = ['tasmota', 'shelly', 'sparkplug', 'home-assistant'] as const;
const NO_SYSTEM = { os: '', arch: '', bootId: '', machineId: '', systemUuid: '' };

export function nodeInfoOf(host: StockHost): NodeInfo {
  const root = rootOf(host);
  const dialects = BY_RANK.filter((name) => host.interpreters.has(name));
  const version = printable(root?.description.version ?? '', 128);
  return {
    system: { ...NO_SYSTEM, osImage: root?.product ?? '', kernelVersion: version },
    health: HEALTH,
    agent: {
      name: dialects.join(', ') || 'plain',
      version,
      capabilities: ['stock'],
      allow: ['peripherals'],
    },
    wakeIntervalSeconds: root?.description.wakeIntervalSeconds ?? 0,
  };
}
