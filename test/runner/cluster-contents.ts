// Takes stock of a cluster whose controllers are stopped, and brings it back to that stock.
import type { KubeClient } from '../../src/kube/client.ts';
import { ignoring, NOT_FOUND } from '../../src/kube/errors.ts';
import { Semaphore } from '../../src/kube/semaphore.ts';

const DISCOVERY = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const METADATA = 'application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList';
/** Removing one would not remove what it brought. */
const EXTENSIONS = /\/(customresourcedefinitions|apiservices)\//;
const NAMESPACE = /^\/api\/v1\/namespaces\/[^/]+$/;
/** The controller manager fills these in whenever it starts. */
const AGGREGATED = /\/clusterroles\/(admin|edit|view)$/;
/** With more, a new control plane is cheaper. */
const MAX_LEFTOVERS = 1000;
const ROUNDS = 3;
/** Each further one would cost a TLS handshake. */
const AT_ONCE = 3;

function forEach<T>(items: T[], work: (item: T) => Promise<unknown>) {
  const slots = new Semaphore(AT_ONCE);
  return Promise.all(items.map((item) => slots.use('lease', () => work(item))));
}

interface Collection {
  root: string;
  resource: string;
}

/** Every object, by its path. */
type Contents = Map<string, { collection: Collection; metadata: any }>;

export type Stock = Awaited<ReturnType<typeof takeStock>>;

async function collectionsOf(admin: KubeClient): Promise<Collection[]> {
  const lists = await Promise.all(['/api', '/apis'].map((root) => admin.get<any>(root, DISCOVERY)));
  return lists
    .flatMap(({ items }) => items)
    .filter(({ metadata }) => metadata.name !== 'events.k8s.io')
    .flatMap(({ metadata: { name }, versions: [{ version, resources }] }) =>
      resources
        .filter(({ verbs }: any) => verbs.includes('list') && verbs.includes('delete'))
        .map(({ resource }: any) => ({ root: name ? `/apis/${name}/${version}` : '/api/v1', resource })),
    );
}

async function contentsOf(admin: KubeClient, collections: Collection[]): Promise<Contents> {
  const contents: Contents = new Map();
  await forEach(collections, async (collection) => {
    const { root, resource } = collection;
    const { items } = await admin.get<any>(`${root}/${resource}`, METADATA);
    for (const { metadata } of items ?? []) {
      const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
      // The API server keeps renewing a Lease of its own.
      if (!metadata.labels?.['apiserver.kubernetes.io/identity'])
        contents.set(`${root}${scope}/${resource}/${encodeURIComponent(metadata.name)}`, {
          collection,
          metadata,
        });
    }
  });
  return contents;
}

export async function takeStock(admin: KubeClient) {
  const collections = await collectionsOf(admin);
  return { collections, contents: await contentsOf(admin, collections) };
}

function fingerprint(path: string, { uid, generation, resourceVersion, labels, annotations }: any = {}) {
  const version = AGGREGATED.test(path) ? undefined : (generation ?? resourceVersion);
  return JSON.stringify([uid, version, labels, annotations]);
}

async function remove(admin: KubeClient, path: string, { name, finalizers }: any) {
  if (finalizers) await admin.patch(path, 'merge', { metadata: { finalizers: null } });
  const options = { gracePeriodSeconds: 0, propagationPolicy: 'Background' };
  await admin.delete(path, options);
  if (NAMESPACE.test(path)) await admin.replace(`${path}/finalize`, { metadata: { name } });
}

/** Removes what has been added; rejects if it cannot, or if the stock has changed. Nothing else may write meanwhile. */
export async function restore(admin: KubeClient, stock: Stock) {
  let { collections } = stock;
  for (let round = 0; round < ROUNDS; round++) {
    const contents = await contentsOf(admin, collections);
    for (const [path, { collection, metadata }] of stock.contents)
      if (
        collections.includes(collection) &&
        fingerprint(path, metadata) !== fingerprint(path, contents.get(path)?.metadata)
      )
        throw new Error(`${path} has changed`);
    const added = [...contents].filter(([path]) => !stock.contents.has(path));
    if (added.length === 0) return;
    if (added.length > MAX_LEFTOVERS || added.some(([path]) => EXTENSIONS.test(path))) break;
    // Nothing can be changed in a namespace that is gone.
    for (const isLast of [false, true]) {
      const entries = added.filter(([path]) => NAMESPACE.test(path) === isLast);
      await forEach(entries, ([path, { metadata }]) => ignoring([NOT_FOUND], remove(admin, path, metadata)));
    }
    // With no controller at work, the others stay as they were.
    collections = [...new Set(added.map(([, { collection }]) => collection))];
  }
  throw new Error('what was added cannot be removed');
}
