// The tabs that are plain tables.
import { POOL_LABEL } from '../../resources/names.ts';
import { element, type Content } from './dom.ts';
import type { Fleet } from './fleet.ts';
import { badge, bar, counted, table, time, withRemark, type Tone } from './parts.ts';
import { link } from './place.ts';

const byKey = (a: { key: string }, b: { key: string }): number => a.key.localeCompare(b.key);

/** A device that is Running is well; a job is only under way. */
export const jobBadge = (phase: string): HTMLElement =>
  badge(phase, phase === 'Running' ? 'busy' : undefined);

function progress(segments: [tone: Tone, count: number, word: string][]): HTMLElement {
  const words = segments
    .filter(([, count]) => count > 0)
    .map(([, count, word]) => `${counted(count)} ${word}`);
  return element(
    'div.progress',
    bar(segments.map(([tone, count]) => [tone, count])),
    words.join(', ') || 'no devices',
  );
}

function jobs(fleet: Fleet): Content {
  const newestFirst = fleet.lists.jobs.toSorted((a, b) => b.created.localeCompare(a.created) || byKey(a, b));
  const rows = newestFirst.map((job) => [
    withRemark(link({ tab: 'jobs', open: job.key }, fleet.nameOf(job.key)), time(job.created)),
    withRemark(jobBadge(job.phase), job.message),
    progress([
      ['good', job.succeeded, 'succeeded'],
      ['bad', job.failed, 'failed'],
      ['busy', job.running, 'running'],
      ['free', job.waiting, 'waiting'],
    ]),
  ]);
  return (
    table(['Job', 'Phase', 'Progress'], rows) ??
    element('p.empty', 'No fleet jobs. "motelet run" starts one.')
  );
}

function pools(fleet: Fleet): Content {
  const rows = fleet.lists.pools.toSorted(byKey).map((pool) => [
    link({ selector: `${POOL_LABEL}=${pool.key.split('/')[1]}` }, fleet.nameOf(pool.key)),
    withRemark(pool.target, `from ${pool.minSize} to ${pool.maxSize}`),
    progress([
      ['good', pool.active, 'active'],
      ['busy', pool.waking, 'waking'],
      ['warn', pool.parking, 'parking'],
      ['bad', pool.wakeFailed, 'failed to wake'],
      ['free', pool.standby, 'on standby'],
    ]),
    pool.pricePerHour,
    pool.message,
  ]);
  return (
    table(['Pool', 'Target', 'Devices', 'Price per hour', 'State'], rows) ??
    element('p.empty', 'No pools. A DevicePool keeps some devices awake, and parks the rest.')
  );
}

function offers(fleet: Fleet): Content {
  const rows = fleet.lists.offers
    .toSorted(byKey)
    .map(({ key, received, phase, message, offered, prices }) => [
      withRemark(fleet.nameOf(key), time(received)),
      withRemark(badge(phase), message),
      offered,
      Object.entries(prices)
        .map(([resource, price]) => `${resource} ${price}`)
        .join(', ') || 'free',
    ]);
  return (
    table(['Offer', 'Phase', 'Offered', 'Prices per hour'], rows) ??
    element('p.empty', 'No offers. Another cluster makes one with "motelet share".')
  );
}

export const LISTINGS = { jobs, pools, offers };
