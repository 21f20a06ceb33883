import {
  deviceLabels,
  deviceTaints,
  HOSTNAME_LABEL,
  namespaceTaint,
  poolLabels,
  taintId,
} from '../../kube/node-marks.ts';
import type { Taint } from '../../kube/objects.ts';
import { GPU_RESOURCE, NAMESPACE_KEY } from '../../resources/names.ts';
import { parseQuantity } from '../../resources/quantity.ts';
import type { PoolView } from './pool-view.ts';

type Strings = Record<string, string>;

export interface NodeTemplate {
  labels: Strings;
  taints: Taint[];
  capacity: Strings;
  allocatable: Strings;
}

/** The keys that all have, each with the value that `choose` leaves of theirs. */
function inAll(all: Strings[], choose: (a: string, b: string) => string | undefined): Strings {
  const both = (a: Strings, b: Strings): Strings =>
    Object.fromEntries(
      Object.entries(a).flatMap(([key, value]) => {
        const chosen = Object.hasOwn(b, key) ? choose(value, b[key] as string) : undefined;
        return chosen === undefined ? [] : [[key, chosen]];
      }),
    );
  return all.length > 0 ? all.reduce(both) : {};
}

const min = (all: Strings[]): Strings => inAll(all, (a, b) => (parseQuantity(b) < parseQuantity(a) ? b : a));

/** What holds for the Node of whichever device wakes, under what the pool declares. */
export function templateOf({ pool, members }: PoolView): NodeTemplate {
  const { template: declared = {}, gpu } = pool.spec;
  const all = members
    .map(({ device }) => device)
    .filter(({ spec }) => !spec.disabled && !spec.awaitingApproval);
  const reported = all.filter(({ status }) => status?.machine);
  const machines = reported.flatMap(({ status }) => status?.machine ?? []);
  const devices = reported.length > 0 ? reported : all;
  const labels = inAll(
    devices.map((device) => deviceLabels(device)),
    (a, b) => (a === b ? a : undefined),
  );
  const taints = [
    ...all.flatMap(deviceTaints),
    ...(declared.taints ?? []),
    namespaceTaint(pool.metadata.namespace),
  ];
  const pods = min(all.map(({ spec: { pod } }) => ({ pods: String(pod.allocatable) })));
  const stated = { ...pods, ...(gpu && { [GPU_RESOURCE]: String(gpu.count) }), ...declared.capacity };
  return {
    labels: {
      ...labels,
      ...declared.labels,
      ...poolLabels(pool),
      [NAMESPACE_KEY]: pool.metadata.namespace,
      [HOSTNAME_LABEL]: pool.metadata.name,
    },
    taints: [...new Map(taints.map((taint) => [taintId(taint), taint])).values()],
    capacity: { ...min(machines.map(({ capacity }) => capacity)), ...stated },
    allocatable: { ...min(machines.map(({ allocatable }) => allocatable)), ...stated },
  };
}
