import { ownerOf } from '../../../kube/device-nodes.ts';
import { ignoring, NOT_FOUND } from '../../../kube/errors.ts';
import { listAll } from '../../../kube/list-watch.ts';
import type { EndpointSlice, Service } from '../../../kube/objects.ts';
import { pathOf } from '../../../kube/paths.ts';
import type { Cluster } from '../../cluster.ts';
import { isOrdinary } from '../../../protocol/ip-range.ts';
import type { ListedService } from './listed-services.ts';

/** However many connections come, a Service costs the API server two reads in this time. */
const FRESH_MS = 1000;

export interface Endpoint {
  host: string;
  port: number;
}

/** Where Services are served. Their endpoints are dialled directly, which needs no kube-proxy and suits headless ones. */
export class ServiceEndpoints {
  readonly #cluster: Cluster;
  readonly #fresh = new Map<string, Promise<unknown>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  service(listed: ListedService): Promise<Service | undefined> {
    const path = pathOf('services', listed);
    return this.#cached(path, () => ignoring([NOT_FOUND], this.#cluster.client.get<Service>(path)));
  }

  /** The ready ones for the Service's port of this name. */
  async of({ namespace, name }: ListedService, portName = ''): Promise<Endpoint[]> {
    const path = pathOf('endpointslices', { namespace });
    const query = { labelSelector: `kubernetes.io/service-name=${name}` };
    const { items } = await this.#cached(`${path} ${name}`, () =>
      listAll<EndpointSlice>(this.#cluster.client, { path, query }),
    );
    return items.flatMap(({ ports, endpoints }) => {
      const port = ports?.find((each) => (each.name ?? '') === portName && each.protocol === 'TCP')?.port;
      return (endpoints ?? []).flatMap(({ addresses: [host = ''], conditions, nodeName }) =>
        port && conditions?.ready !== false && isOrdinary(host) && !this.#isDevice(nodeName)
          ? { host, port }
          : [],
      );
    });
  }

  /** The address of a pod on a device leads elsewhere from here, or to the gateway itself. */
  #isDevice(nodeName = ''): boolean {
    const node = this.#cluster.nodes.get(nodeName);
    return node !== undefined && ownerOf(node) !== undefined;
  }

  #cached<T>(key: string, read: () => Promise<T>): Promise<T> {
    const known = this.#fresh.get(key) as Promise<T> | undefined;
    if (known) return known;
    const reading = read();
    const expire = (): void => void setTimeout(() => this.#fresh.delete(key), FRESH_MS).unref();
    this.#fresh.set(key, reading);
    reading.then(expire, expire);
    return reading;
  }
}
