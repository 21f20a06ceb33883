import { printable } from '../../protocol/text.ts';
import type { NodeInfo } from '../../session/node-info.ts';
import type { StockHost } from '../../stock/host.ts';
import type { KnownThing } from '../../stock/known-thing.ts';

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

/** The thing that the login itself is, if just one can be. */
export function rootOf(host: StockHost): KnownThing | undefined {
  const direct = host.things
    .values()
    .filter((each) => each.dialect !== 'plain' && !each.description.isBridged);
  const own = direct.filter(({ dialect }) => dialect !== 'home-assistant');
  const ranked = own.length > 0 ? own : direct;
  // One that was renamed is still known by its old name.
  const candidates = ranked.length > 1 ? ranked.filter(({ absence }) => !absence) : ranked;
  return candidates.length === 1 ? candidates[0] : undefined;
}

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
