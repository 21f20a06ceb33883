import type { KubeClient } from '../../src/kube/client.ts';
import { ignoring, NOT_FOUND } from '../../src/kube/errors.ts';
import { pathOf, type Resource } from '../../src/kube/paths.ts';
import { HOST_IMAGE } from '../../src/resources/names.ts';
import { until } from './until.ts';

const CLUSTER_WIDE = ['nodes', 'namespaces', 'runtimeclasses', 'persistentvolumes'];

export function condition(object: any, type: string) {
  return object?.status?.conditions?.find((each: any) => each.type === type);
}

export function isReady(object: any) {
  return condition(object, 'Ready')?.status === 'True';
}

/** The state of a pod's first container, once that has ended. */
export function ending(pod: any) {
  return pod.status.containerStatuses?.[0].state.terminated;
}

export function hostContainer(script: string, more: object = {}) {
  return { name: 'main', image: HOST_IMAGE, command: ['sh', '-c', script], ...more };
}

/** A key is `<namespace>/<name>`, or a name alone, which means the namespace "default" where there is one. */
export function path(resource: Resource, key: string, subresource?: string) {
  const [name, namespace = CLUSTER_WIDE.includes(resource) ? undefined : 'default'] = key
    .split('/')
    .reverse();
  return pathOf(resource, { namespace, name }, subresource);
}

/** Reading, changing and awaiting the cluster's objects. */
export function objects(admin: KubeClient) {
  const get = (resource: Resource, key: string) => ignoring([NOT_FOUND], admin.get<any>(path(resource, key)));

  /** Resolves to the object once it passes the check. A timeout shows how it last looked. */
  function when(resource: Resource, key: string, check: (object: any) => unknown, timeoutMs?: number) {
    const probe = async () => {
      const object = await get(resource, key);
      if (object && check(object)) return object;
      throw new Error(
        object
          ? JSON.stringify({ ...object.metadata, managedFields: undefined, status: object.status })
          : 'not found',
      );
    };
    return until(`${resource} ${key}: ${String(check)}`, probe, { timeoutMs });
  }

  function create(resource: Resource, key: string, body: any = {}) {
    const collection = path(resource, key).replace(/\/[^/]+$/, '');
    return admin.create<any>(collection, {
      ...body,
      metadata: { name: key.split('/').at(-1), ...body.metadata },
    });
  }

  return {
    get,
    when,
    create,
    patch: (resource: Resource, key: string, patch: object) =>
      admin.patch<any>(path(resource, key), 'merge', patch),
    remove: (resource: Resource, key: string, options?: { gracePeriodSeconds: number }) =>
      admin.delete(path(resource, key), options),
    gone: (resource: Resource, key: string) =>
      until(`${resource} ${key} to go`, async () => !(await get(resource, key))),
    nodeReady: (name: string) => when('nodes', name, isReady),
    podPhase: (key: string, phase: string, timeoutMs?: number) =>
      when('pods', key, (pod) => pod.status.phase === phase, timeoutMs),
    /** A pod bound to the node that runs the shell script once. `spec` is laid over that. */
    runPod: (key: string, nodeName: string, script: string, spec: object = {}) =>
      create('pods', key, {
        spec: { nodeName, restartPolicy: 'Never', containers: [hostContainer(script)], ...spec },
      }),
    async createNamespace(name: string, metadata: object = {}) {
      await create('namespaces', name, { metadata });
      await until('its service account', () =>
        admin.get(`/api/v1/namespaces/${name}/serviceaccounts/default`),
      );
    },
    /** Waits for an Event with this reason about an object of this name. */
    event: (name: string, reason: string) =>
      until(`a ${reason} Event for ${name}`, async () => {
        const { items } = await admin.get<any>(
          `/api/v1/events?fieldSelector=involvedObject.name=${name},reason=${reason}`,
        );
        return items[0];
      }),
  };
}
