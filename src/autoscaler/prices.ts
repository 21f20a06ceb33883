import { provider } from '#autoscaler';
import type { Container } from '../kube/objects.ts';
import { requestOf } from '../kube/pod-facts.ts';
import { decodeBody, toNumber } from '../protocol/protobuf.ts';
import { GPU_RESOURCE } from '../resources/names.ts';
import { parseQuantity } from '../resources/quantity.ts';
import { viewOf } from '../controllers/pools/pool-view.ts';
import { templateOf } from '../controllers/pools/template.ts';
import { poolOfNode, scaledPools, type Sources } from './groups.ts';
import { Refused } from './refused.ts';

const PRICED = ['cpu', 'memory', GPU_RESOURCE];

export function secondsOf({ seconds, nanos = 0 }: provider.Time.$Properties): number {
  return toNumber(seconds) + nanos / 1e9;
}

function hoursOf(request: provider.NodePriceRequest | provider.PodPriceRequest): number {
  const start = request.startTimestamp ?? request.startTime;
  const end = request.endTimestamp ?? request.endTime;
  const hours = start && end ? (secondsOf(end) - secondsOf(start)) / 3600 : -1;
  if (hours < 0)
    throw new Refused('INVALID_ARGUMENT', 'a price needs a start, and an end that is not before it');
  return hours;
}

export function nodePrice(sources: Sources, request: provider.NodePriceRequest): number {
  const hours = hoursOf(request);
  const pool = poolOfNode(sources, request.node ?? {});
  if (!pool)
    throw new Refused('NOT_FOUND', `node "${request.node?.name ?? ''}" is in no pool, and so has no price`);
  return Number(pool.spec.pricePerHour) * hours;
}

function containerOf({ resources, restartPolicy }: provider.Pod.Container.$Properties): Container {
  const texts = (list: Record<string, provider.Quantity.$Properties> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(list).map(([name, { text = '' }]) => [name, text]));
  return {
    name: '',
    restartPolicy,
    resources: { requests: texts(resources?.requests), limits: texts(resources?.limits) },
  };
}

/** Its largest fraction of a device, at that device's price, in the pool where that is least. Free pools do not count. */
export function podPrice(sources: Sources, request: provider.PodPriceRequest): number {
  const hours = hoursOf(request);
  const pod = request.podBytes.length > 0 ? decodeBody(provider.Pod, request.podBytes) : request.pod;
  if (!pod) throw new Refused('INVALID_ARGUMENT', 'a price needs a pod');
  const containers = (pod.spec?.containers ?? []).map(containerOf);
  const spec = { containers, initContainers: pod.spec?.initContainers?.map(containerOf) };
  const requested = PRICED.map((name) => [name, Number(requestOf({ spec }, name))] as const).filter(
    ([, amount]) => amount > 0,
  );
  const prices = scaledPools(sources)
    .filter((pool) => Number(pool.spec.pricePerHour) > 0)
    .map((pool) => {
      const { allocatable } = templateOf(viewOf(pool, sources));
      const fractions = requested.map(([name, amount]) => amount / Number(parseQuantity(allocatable[name])));
      return Math.max(0, ...fractions) * Number(pool.spec.pricePerHour) * hours;
    })
    .filter(Number.isFinite);
  return prices.length > 0 ? Math.min(...prices) : 0;
}
