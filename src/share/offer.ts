import { isOfferable } from '../resources/offer-check.ts';
import { freeOf, requestedOf, sumOf, type Amounts } from '../fleet/store/capacity.ts';
import { isOffered, labelsOf, type DeviceEntry, type FleetEntry } from '../fleet/store/entry.ts';
import { ARCH_LABEL, OUTAGE_TAINTS } from '../kube/node-marks.ts';
import { matchesSelector } from '../kube/selectors.ts';
import { ARCHITECTURE_PATTERN, OFFER_LIMITS } from '../protocol/vocabulary.ts';
import { isOwnDevice, type Platform } from '../resources/advertisement.ts';
import { ALLOW_PREFIX, NAMESPACE_KEY, PERIPHERAL_PREFIX } from '../resources/names.ts';
import { MILLI, ONE } from '../resources/quantity.ts';
import type { LenderContext, Terms } from './lender-context.ts';

const NOTHING: Amounts = new Map(['cpu', 'memory', 'pods'].map((name) => [name, 0n]));

const architectureOf = (entry: FleetEntry): string => labelsOf(entry)[ARCH_LABEL] ?? '';

/** Borrowed capacity is never offered on. */
export function isLent({ selector }: Terms, entry: FleetEntry | undefined): entry is DeviceEntry {
  return (
    entry?.device !== undefined && isOwnDevice(entry.device) && matchesSelector(selector, labelsOf(entry))
  );
}

export function lentEntries({ store, terms }: Pick<LenderContext, 'store' | 'terms'>): DeviceEntry[] {
  return store.changesSince(0).changes.flatMap(({ value }) => (isLent(terms, value) ? value : []));
}

/** Whether a guest of some kind could be scheduled there now. */
export function takesGuests({ allow }: Terms, entry: FleetEntry): boolean {
  const kinds = allow.filter((word) => word === 'containers' || word === 'host');
  return (
    isOffered(entry) &&
    kinds.some((word) => labelsOf(entry)[ALLOW_PREFIX + word]) &&
    // The control plane's own follow the conditions, and lag behind them.
    !entry.node?.spec.taints?.some(
      ({ key, effect }) =>
        effect !== 'PreferNoSchedule' && key !== NAMESPACE_KEY && !OUTAGE_TAINTS.includes(key),
    )
  );
}

/** The peer's own pods do not count, or they would be paid for twice. */
function freeFor({ guestNamespace, allow }: Terms, entry: FleetEntry): Amounts {
  const free = freeOf({
    ...entry,
    pods: entry.pods.filter(({ metadata }) => metadata.namespace !== guestNamespace),
  });
  const mayOffer = (name: string): boolean =>
    isOfferable(name) && (allow.includes('peripherals') || !name.startsWith(PERIPHERAL_PREFIX));
  return new Map([...free].filter(([name]) => mayOffer(name)));
}

/** What guests have on a device that has dropped out. The borrower counts them still, so they must not use up the rest. */
function usedBy({ guestNamespace }: Terms, entry: FleetEntry): Amounts {
  return requestedOf({
    ...entry,
    pods: entry.pods.filter(({ metadata }) => metadata.namespace === guestNamespace),
  });
}

/** Cut to thousandths of a core, and to whole units of all else. */
function quantities(amounts: Amounts): Record<string, string> {
  const text = (name: string, amount: bigint): string => {
    const units = amount / ONE;
    if (name === 'cpu') return `${amount / MILLI}m`;
    return name === 'memory' && units > 0n && units % 1024n === 0n ? `${units / 1024n}Ki` : String(units);
  };
  return Object.fromEntries(
    [...amounts].slice(0, OFFER_LIMITS.resources).map(([name, amount]) => [name, text(name, amount)]),
  );
}

function largestOf(free: Amounts[], offered: Amounts): Amounts {
  const clipped = free.map(
    (amounts) =>
      new Map(
        [...offered].map(([name, max]) => [
          name,
          (amounts.get(name) ?? 0n) < max ? (amounts.get(name) ?? 0n) : max,
        ]),
      ),
  );
  const ahead = (a: Amounts, b: Amounts, name: string): number =>
    Number((b.get(name) ?? 0n) - (a.get(name) ?? 0n));
  const [largest = NOTHING] = clipped
    .filter((each) => (each.get('pods') ?? 0n) >= ONE)
    .sort((a, b) => ahead(a, b, 'cpu') || ahead(a, b, 'memory'));
  return new Map([...largest].filter(([name]) => name !== 'pods'));
}

/** Those on the most devices first. */
function imagesOn(entries: FleetEntry[], { imagePrefixes }: Terms): string[] {
  const holders = new Map<string, number>();
  for (const name of entries
    .flatMap(({ node }) => node?.status?.images ?? [])
    .flatMap(({ names = [] }) => names))
    holders.set(name, (holders.get(name) ?? 0) + 1);
  return [...holders]
    .filter(
      ([name]) =>
        name.length <= OFFER_LIMITS.imageName && imagePrefixes.some((prefix) => name.startsWith(prefix)),
    )
    .sort(([a, many], [b, more]) => more - many || a.localeCompare(b))
    .slice(0, OFFER_LIMITS.images)
    .map(([name]) => name)
    .sort();
}

/** An architecture stays in the offer while its devices are away, with nothing, so that its guests are not drained. */
export function platformsOf(entries: DeviceEntry[], terms: Terms): Platform[] {
  const architectures = [...new Set(entries.map(architectureOf))].filter((name) =>
    ARCHITECTURE_PATTERN.test(name),
  );
  return architectures
    .sort()
    .slice(0, OFFER_LIMITS.platforms)
    .map((architecture) => {
      const usable = entries.filter(
        (entry) => architectureOf(entry) === architecture && takesGuests(terms, entry),
      );
      const free = usable.map((entry) => freeFor(terms, entry));
      const offered = new Map(
        [...sumOf([NOTHING, ...free])].map(([name, amount]) => [
          name,
          (amount * BigInt(terms.percent)) / 100n,
        ]),
      );
      const used = entries
        .filter((entry) => architectureOf(entry) === architecture && !takesGuests(terms, entry))
        .map((entry) => usedBy(terms, entry));
      return {
        architecture,
        resources: quantities(sumOf([offered, ...used])),
        largestPod: quantities(largestOf(free, offered)),
        images: imagesOn(usable, terms),
      };
    });
}
