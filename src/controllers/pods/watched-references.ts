import type { KubeClient } from '../../kube/client.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { Indexer } from '../../kube/indexer.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { Informer } from '../../kube/informer.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { resourceOf, type Read, type ReferenceKind, type References } from './spec/references.ts';

/** A watch outlasts its last pod this long, for the next job of a series. */
const LINGER_MS = 60_000;

interface Source {
  values: Map<string, Promise<KubeObject | undefined>>;
  /** Pod UIDs, by the name that they read. */
  readers: Indexer<string>;
  users: Set<string>;
  stopping: AbortController;
  linger?: NodeJS.Timeout;
}

/**
 * The ConfigMaps, Secrets, Services and volumes that pods on devices use. Only those are read and held. Changes show
 * through a watch of names and versions alone, in just the namespaces that have such pods.
 */
export class WatchedReferences {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #wake: (podUid: string) => void;
  readonly #sources = new Map<string, Source>();
  readonly #readByPod = new Map<string, Map<string, { sourceKey: string; name: string }>>();

  constructor(client: KubeClient, log: Logger, wake: (podUid: string) => void) {
    this.#client = client;
    this.#log = log;
    this.#wake = wake;
  }

  /** The pod is woken when something that it has read changes, until `release`. */
  readerFor(podUid: string, podNamespace: string): Read {
    return <Kind extends ReferenceKind>(kind: Kind, name: string, namespace = podNamespace) => {
      const sourceKey = `${kind}/${namespace}`;
      const source = this.#sources.get(sourceKey) ?? this.#watch(sourceKey, kind, namespace);
      clearTimeout(source.linger);
      source.users.add(podUid);
      source.readers.add(name, podUid);
      const read = this.#readByPod.get(podUid) ?? new Map<string, { sourceKey: string; name: string }>();
      this.#readByPod.set(podUid, read.set(`${sourceKey}/${name}`, { sourceKey, name }));
      const value = source.values.get(name) ?? this.#fetch(pathOf(resourceOf(kind), { namespace, name }));
      source.values.set(name, value);
      value.catch(() => source.values.get(name) === value && source.values.delete(name));
      return value as Promise<References[Kind] | undefined>;
    };
  }

  release(podUid: string): void {
    for (const { sourceKey, name } of this.#readByPod.get(podUid)?.values() ?? []) {
      const source = this.#sources.get(sourceKey);
      source?.readers.delete(name, podUid);
      if (source?.readers.get(name).size === 0) source.values.delete(name);
      if (!source?.users.delete(podUid) || source.users.size > 0) continue;
      source.linger = setTimeout(
        () => this.#sources.delete(sourceKey) && source.stopping.abort(),
        LINGER_MS,
      ).unref();
    }
    this.#readByPod.delete(podUid);
  }

  close(): void {
    for (const { stopping } of this.#sources.values()) stopping.abort();
  }

  async #fetch(path: string): Promise<KubeObject | undefined> {
    const object = await ignoring([NOT_FOUND], this.#client.get<KubeObject>(path));
    if (object) Object.assign(object.metadata, { annotations: undefined, managedFields: undefined });
    return object;
  }

  #watch(sourceKey: string, kind: ReferenceKind, namespace: string): Source {
    const source: Source = {
      values: new Map(),
      readers: new Indexer(),
      users: new Set(),
      stopping: new AbortController(),
    };
    const invalidate = (name: string): void => {
      source.values.delete(name);
      for (const podUid of source.readers.get(name)) this.#wake(podUid);
    };
    const watched = new Informer<KubeObject>(this.#client, this.#log, {
      path: pathOf(resourceOf(kind), { namespace }),
      metadataOnly: true,
      // An annotation may hold a copy of the data.
      trim: ({ metadata: { name, uid, resourceVersion } }) => ({
        metadata: { namespace, name, uid, resourceVersion },
      }),
    });
    void watched.run(source.stopping.signal);
    void watched.synced.then(() => {
      watched.onChange((current, previous) => invalidate((current ?? previous)?.metadata.name ?? ''));
      for (const name of source.values.keys()) invalidate(name);
    });
    this.#sources.set(sourceKey, source);
    return source;
  }
}
