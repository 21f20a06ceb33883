import { deviceFacts } from '../views/device-screen.ts';
import { labelsOf, type DeviceEntry } from '../fleet/store/entry.ts';
import { adviceShown, phaseShown } from '../fleet/summary.ts';
import { conditionOf } from '../kube/conditions.ts';
import { keyOf } from '../kube/objects.ts';
import type { Advertisement } from '../resources/advertisement.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import type { DeviceDetail, DeviceRow, JobRow, OfferRow, PoolRow } from './messages.ts';

const UNSEEN = 'no gateway has taken it up';

export function deviceRow(entry: DeviceEntry): DeviceRow {
  const { agent } = entry.device.status ?? {};
  return {
    key: entry.key,
    phase: phaseShown(entry),
    isCordoned: entry.node?.spec.unschedulable ?? false,
    agent: [agent?.name, agent?.version].filter(Boolean).join(' '),
    pods: entry.pods.length,
    problem: adviceShown(entry)[0]?.problem ?? '',
  };
}

export function deviceDetail(entry: DeviceEntry): DeviceDetail {
  return {
    ...deviceFacts(entry),
    labels: labelsOf(entry),
    // A connector's target and parameters may hold a password.
    peripherals: entry.peripherals.map(({ metadata, spec, status }) => ({
      name: metadata.name,
      driver: spec.connector.method,
      state: status?.state ?? 'Pending',
      readings: (status?.properties ?? []).map(({ name, reported }) => `${name}=${reported}`).join(', '),
      message: status?.message ?? '',
    })),
  };
}

export function jobRow(job: FleetJob): JobRow {
  const { phase = 'Pending', conditions } = job.status ?? {};
  const { succeeded = 0, failed = 0, running = 0, waiting = 0 } = job.status ?? {};
  return {
    key: keyOf(job),
    version: job.metadata.resourceVersion,
    created: job.metadata.creationTimestamp,
    phase,
    message: conditionOf(conditions, 'Progressing')?.message ?? UNSEEN,
    succeeded,
    failed,
    running,
    waiting,
  };
}

export function poolRow(pool: DevicePool): PoolRow {
  const { minSize, maxSize, replicas, pricePerHour } = pool.spec;
  const { active = 0, waking = 0, parking = 0, standby = 0, wakeFailed = 0 } = pool.status ?? {};
  return {
    key: keyOf(pool),
    minSize,
    maxSize,
    target: pool.status?.target ?? replicas ?? minSize,
    active,
    waking,
    parking,
    standby,
    wakeFailed,
    pricePerHour,
    message: conditionOf(pool.status?.conditions, 'Ready')?.message ?? UNSEEN,
  };
}

export function offerRow(advertisement: Advertisement): OfferRow {
  const { phase = 'Pending', conditions } = advertisement.status ?? {};
  return {
    key: keyOf(advertisement),
    phase,
    offered: conditionOf(conditions, 'Valid')?.message ?? '',
    prices: advertisement.spec.offer.prices,
    received: advertisement.spec.offer.received,
    message: conditionOf(conditions, 'Accepted')?.message ?? UNSEEN,
  };
}
