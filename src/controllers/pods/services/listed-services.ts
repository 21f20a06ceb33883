import { createHash } from 'node:crypto';
import { keyOf, type KubeObject, type Pod, type Service } from '../../../kube/objects.ts';
import type { Informer } from '../../../kube/informer.ts';
import type { EdgeDevice } from '../../../resources/edge-device.ts';
import { CLUSTER_DOMAIN, GUEST_LABEL } from '../../../resources/names.ts';
import type { Sources } from '../spec/environment.ts';
import { tenancyObstacle } from '../tenancy.ts';
import type { OfferedService } from '../../../session/pod-spec.ts';

export interface ListedService {
  namespace: string;
  name: string;
}

export function listedServices({ metadata, spec }: EdgeDevice): ListedService[] {
  const listed = spec.services.map(({ name, namespace = metadata.namespace }) => ({ namespace, name }));
  return [...new Map(listed.map((each) => [keyOf({ metadata: each }), each])).values()];
}

/** The listed Service, or why the device may not reach it. It is read only if its namespace has consented. */
export async function reachableService(
  { namespace, name }: ListedService,
  { device, namespaces }: { device: EdgeDevice; namespaces: Informer<KubeObject> },
  read: () => Promise<Service | undefined>,
): Promise<Service | string> {
  const forbidden = tenancyObstacle(device, namespace, namespaces.get(namespace));
  const service = forbidden ? undefined : await read();
  if (service && service.spec.type !== 'ExternalName') return service;
  const why =
    forbidden?.message ??
    (service ? 'it is an ExternalName, which could be any address' : 'it does not exist');
  return `Service ${namespace}/${name} cannot be reached: ${why}`;
}

export function tcpPorts({ spec }: Service): NonNullable<Service['spec']['ports']> {
  return (spec.ports ?? []).filter(({ protocol }) => protocol === 'TCP');
}

/** It follows from the names alone, so it survives edits of the list, and agents that share a host do not collide. */
function loopbackAddress(device: EdgeDevice, key: string): string {
  const [a = 0, b = 0, c = 0] = createHash('sha256')
    .update(`${keyOf(device)} ${key}`)
    .digest();
  return `127.${64 + (a % 128)}.${b}.${1 + (c % 254)}`;
}

/** The Services that a pod on the device is offered, under the names that the cluster's DNS would answer to. */
export async function offeredServices(sources: Sources): Promise<OfferedService[]> {
  const { pod, device, read, warn } = sources;
  // A borrower's pod has no business with the lender's Services.
  if (pod.metadata.labels?.[GUEST_LABEL]) return [];
  const offers = listedServices(device).map(async (listed) => {
    const { namespace, name } = listed;
    const service = await reachableService(listed, sources, () => read('Service', name, namespace));
    if (typeof service === 'string') {
      warn({ reason: 'ServiceUnavailable', message: service });
      return undefined;
    }
    const key = keyOf(service);
    const names = [`.svc.${CLUSTER_DOMAIN}`, '.svc', ''].map((suffix) => `${name}.${namespace}${suffix}`);
    if (namespace === pod.metadata.namespace) names.push(name);
    return {
      key,
      names,
      address: loopbackAddress(device, key),
      ports: tcpPorts(service).map(({ port }) => port),
    };
  });
  return (await Promise.all(offers)).filter((offer) => offer !== undefined);
}

/** The two variables of a service link that clients use. The API server goes by name, for its certificate. */
export function serviceVariables({ metadata, spec }: Pod, services: OfferedService[]): [string, string][] {
  return services.flatMap(({ key, address, ports: [port] }): [string, string][] => {
    const [namespace, name = ''] = key.split('/');
    const isApiServer = key === 'default/kubernetes';
    const isLinked = isApiServer || (namespace === metadata.namespace && spec.enableServiceLinks !== false);
    const prefix = `${name.toUpperCase().replaceAll('-', '_')}_SERVICE`;
    if (!isLinked || !port) return [];
    return [
      [`${prefix}_HOST`, isApiServer ? 'kubernetes.default.svc' : address],
      [`${prefix}_PORT`, String(port)],
    ];
  });
}
