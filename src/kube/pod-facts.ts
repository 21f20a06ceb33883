import { ONE, parseQuantity } from '../resources/quantity.ts';
import { isUnconfirmed } from './basic-starts.ts';
import { conditionOf } from './conditions.ts';
import type { Container, ContainerStatus, Pod, PodSpec } from './objects.ts';

/** A pod, or a template for one. */
export interface Specified {
  spec: PodSpec;
}

/** Refusals that end by themselves, or that are about its creator rather than the pod. */
export const PASSING_REFUSAL =
  /exceeded quota|status unknown for quota|error looking up service account|is forbidden: User /;

/** As a field selector. */
export const UNFINISHED_PODS = 'status.phase!=Succeeded,status.phase!=Failed';

/**
 * On a device that holds its pods, this is the record that it has this one. A basic device's pod has it while
 * a start is unconfirmed, so that a gateway of any version takes that for one that may have run.
 */
export const DELIVERED_CONDITION = 'PodReadyToStartContainers';

/** Whether a gateway has stored that the device holds the pod, and so may have let it start. */
export function wasDelivered(pod: Pod): boolean {
  const isTrue = conditionOf(pod.status.conditions, DELIVERED_CONDITION)?.status === 'True';
  return isTrue && !hasUnconfirmedStart(pod);
}

export function hasUnconfirmedStart(pod: Pick<Pod, 'status'>): boolean {
  return storedStatuses(pod).some(isUnconfirmed);
}

/** It makes kubectl drain pass the pod by, and admission give it no token. */
export const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

export function isMirror({ metadata }: Pod): boolean {
  return metadata.annotations?.[MIRROR_ANNOTATION] === 'motelet';
}

export function isOver({ status }: Pod): boolean {
  return status.phase === 'Succeeded' || status.phase === 'Failed';
}

export function allContainers({ spec }: Specified): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}

export function storedStatuses({ status }: Pick<Pod, 'status'>): ContainerStatus[] {
  return [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
}

export function isSidecar(container: Container): boolean {
  return container.restartPolicy === 'Always';
}

/** In a template, a limit still stands for the request that the API server will fill in. */
function statedRequest({ resources }: Pick<Container, 'resources'>, resource: string): string | undefined {
  return resources?.requests?.[resource] ?? resources?.limits?.[resource];
}

/** The larger of all that run together, and each init container with the sidecars before it. */
function containersRequest(spec: PodSpec, resource: string): bigint {
  const of = (container: Container): bigint => parseQuantity(statedRequest(container, resource));
  let sidecars = 0n;
  let peak = 0n;
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) sidecars += of(container);
    else if (sidecars + of(container) > peak) peak = sidecars + of(container);
  }
  const together = spec.containers.reduce((sum, container) => sum + of(container), sidecars);
  return together > peak ? together : peak;
}

/** As the scheduler counts it. */
export function requestOf({ spec }: Specified, resource: string): bigint {
  if (resource === 'pods') return ONE;
  // The pod's limit stands for its request only where no container has one. Huge pages are never overcommitted.
  const isLeftToContainers =
    !isHugePages(resource) &&
    allContainers({ spec }).some((each) => statedRequest(each, resource) !== undefined);
  const ofPod = isLeftToContainers ? spec.resources?.requests?.[resource] : statedRequest(spec, resource);
  const request = ofPod === undefined ? containersRequest(spec, resource) : parseQuantity(ofPod);
  return request + parseQuantity(spec.overhead?.[resource]);
}

export function isHugePages(resource: string): boolean {
  return resource.startsWith('hugepages-');
}

/** The resources of which it asks for some. */
export function requestedNames(pod: Specified): string[] {
  const named = [pod.spec, ...allContainers(pod)].flatMap(({ resources }) =>
    Object.keys({ ...resources?.requests, ...resources?.limits }),
  );
  return [...new Set(['pods', ...named, ...Object.keys(pod.spec.overhead ?? {})])];
}
