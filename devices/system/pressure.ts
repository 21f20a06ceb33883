import os from 'node:os';
import { wire } from '../../src/protocol/envelope.ts';
import { diskSpace, readSystemFile } from './system-info.ts';

const { HEALTHY, UNHEALTHY } = wire.NodeConditions.Health;
const MIB = 1024 * 1024;
/** A resource is short below 5% of its total, or below this if that is less. */
const ENOUGH = { memory: 100 * MIB, disk: 256 * MIB, pid: 1000 };
/** It must recover this far beyond that, so that one at the edge does not flap. */
const RECOVERY = 1.25;

export type Resource = keyof typeof ENOUGH;
export type Readings = Record<Resource, { total: number; available: number }>;

export function measure(stateDirectory: string): Readings {
  const limits = ['pid_max', 'threads-max'].map((name) => Number(readSystemFile(`/proc/sys/kernel/${name}`)));
  const tasks = Number(/\d+\/(\d+)/.exec(readSystemFile('/proc/loadavg'))?.[1] ?? 0);
  const meminfo = /^MemAvailable:\s+(\d+)/m.exec(readSystemFile('/proc/meminfo'));
  return {
    // Elsewhere than on Linux, free memory leaves out caches and says nothing.
    memory: { total: os.totalmem(), available: meminfo ? Number(meminfo[1]) * 1024 : os.totalmem() },
    disk: diskSpace(stateDirectory),
    pid: { total: Math.min(...limits), available: Math.max(0, Math.min(...limits) - tasks) },
  };
}

export function conditionsFor(
  readings: Readings,
  before: wire.NodeConditions.$Properties = {},
): wire.NodeConditions.$Properties {
  const judge = (resource: Resource): wire.NodeConditions.Health => {
    const { total, available } = readings[resource];
    const needed = Math.min(ENOUGH[resource], total * 0.05) * (before[resource] === UNHEALTHY ? RECOVERY : 1);
    return available < needed ? UNHEALTHY : HEALTHY;
  };
  return {
    ready: HEALTHY,
    network: HEALTHY,
    memory: judge('memory'),
    disk: judge('disk'),
    pid: judge('pid'),
  };
}
