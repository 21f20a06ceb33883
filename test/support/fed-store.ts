import { FleetStore } from '../../src/fleet/store/fleet-store.ts';

export type Kind = 'devices' | 'nodes' | 'pods' | 'peripherals';

/** A fleet store with the watches' place taken by `feed`, which tells it what a watch would. */
export function fedStore(options?: ConstructorParameters<typeof FleetStore>[1]) {
  const listeners = new Map<Kind, (current: any, previous: any) => void>();
  const objects = new Map<string, { kind: Kind; key: string; object: any }>();
  const source = (kind: Kind) => ({ onChange: (listener: any) => void listeners.set(kind, listener) });
  const sources = {
    devices: source('devices'),
    nodes: source('nodes'),
    pods: source('pods'),
    peripherals: source('peripherals'),
  };
  function feed(kind: Kind, key: string, object?: any) {
    const previous = objects.get(`${kind} ${key}`)?.object;
    if (object) objects.set(`${kind} ${key}`, { kind, key, object });
    else objects.delete(`${kind} ${key}`);
    if (object ?? previous) listeners.get(kind)!(object, previous);
  }
  return { store: new FleetStore(sources, options), feed, objects };
}

function metadata(key: string) {
  const [name, namespace] = key.split('/').reverse();
  return { name, namespace };
}

export function device(key: string, { nodeName, ...status }: any = {}) {
  return {
    metadata: metadata(key),
    spec: { nodeName, node: { labels: {} } },
    status: { phase: 'Running', ...status },
  };
}

export function node(
  name: string,
  owner: string | undefined,
  allocatable: object = { cpu: '2', pods: '10' },
) {
  return {
    metadata: { name, finalizers: owner ? ['motelet.dev/device'] : [] },
    spec: { providerID: owner && `motelet://${owner}` },
    status: { allocatable, capacity: allocatable, conditions: [{ type: 'Ready', status: 'True' }] },
  };
}

export function pod(
  key: string,
  nodeName: string,
  requests: object = { cpu: '500m' },
  phase = 'Running',
): any {
  return {
    metadata: metadata(key),
    spec: { nodeName, containers: [{ resources: { requests } }] },
    status: { phase },
  };
}

export function peripheral(key: string, deviceName: string) {
  return { metadata: metadata(key), spec: { deviceName } };
}
