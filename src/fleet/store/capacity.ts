import { hasPortConflict } from '../../kube/host-ports.ts';
import { isHugePages, requestedNames, requestOf, type Specified } from '../../kube/pod-facts.ts';
import { parseQuantity } from '../../resources/quantity.ts';
import { isRegistered, type FleetEntry } from './entry.ts';

/** By resource, in billionths. */
export type Amounts = Map<string, bigint>;

const atLeastZero = (amount: bigint): bigint => (amount > 0n ? amount : 0n);

export function sumOf(parts: Iterable<Amounts>): Amounts {
  const sum: Amounts = new Map();
  for (const part of parts) for (const [name, amount] of part) sum.set(name, (sum.get(name) ?? 0n) + amount);
  return sum;
}

/** Nothing for a Node that is deleted. A reservation counts once, whether or not the Node shows it yet. */
export function allocatableOf(entry: FleetEntry): Amounts {
  if (!isRegistered(entry)) return new Map();
  const { allocatable = {}, capacity = {} } = entry.node.status ?? {};
  const { reserved = {} } = entry.device.status ?? {};
  return new Map(
    Object.entries(allocatable).map(([name, text]) => {
      const unreserved = atLeastZero(parseQuantity(capacity[name] ?? text) - parseQuantity(reserved[name]));
      const stated = parseQuantity(text);
      return [name, stated < unreserved ? stated : unreserved];
    }),
  );
}

function requestsOf(pod: Specified): Amounts {
  return new Map(requestedNames(pod).map((name) => [name, requestOf(pod, name)]));
}

export function requestedOf({ pods }: FleetEntry): Amounts {
  return sumOf(pods.map(requestsOf));
}

export function freeOf(entry: FleetEntry): Amounts {
  const requested = requestedOf(entry);
  return new Map(
    [...allocatableOf(entry)].map(([name, amount]) => [
      name,
      atLeastZero(amount - (requested.get(name) ?? 0n)),
    ]),
  );
}

/** The first thing that the device lacks for the pod. One that reports no CPU, memory or storage is not held to any. */
export function shortageFor(pod: Specified, entry: FleetEntry): string | undefined {
  const free = freeOf(entry);
  const isLacking = ([name, amount]: [string, bigint]): boolean =>
    amount > (free.get(name) ?? (name.includes('/') || isHugePages(name) ? 0n : amount));
  const [name] = [...requestsOf(pod)].find(isLacking) ?? [];
  return name ?? (hasPortConflict(pod, entry.pods) ? 'ports' : undefined);
}
