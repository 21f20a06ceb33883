import type { Readable } from 'node:stream';
import type { KubeClient } from './client.ts';
import { ApiError } from './errors.ts';
import type { KubeObject } from './objects.ts';

const PAGE_SIZE = '500';

export interface Selection {
  path: string;
  query?: Record<string, string>;
  /** The server then sends nothing of an object but its metadata. */
  metadataOnly?: boolean;
}

const partial = (kind: string): string => `application/json;as=${kind};g=meta.k8s.io;v=v1`;

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface WatchOptions {
  version: string;
  silenceMs: number;
  signal?: AbortSignal;
  /** After this long the server ends it. */
  seconds?: number;
}

interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
}

/** Every selected object, a page at a time, and the version to watch from. */
export async function listAll<T>(
  client: KubeClient,
  { path, query, metadataOnly, signal }: Selection & { signal?: AbortSignal },
  keep: (object: T) => T = (object) => object,
): Promise<{ items: T[]; version: string }> {
  const items: T[] = [];
  const search = new URLSearchParams({ ...query, limit: PAGE_SIZE });
  for (;;) {
    const page = await client.get<Page<T>>(
      `${path}?${search.toString()}`,
      metadataOnly ? partial('PartialObjectMetadataList') : undefined,
      signal,
    );
    items.push(...(page.items ?? []).map(keep));
    if (!page.metadata.continue) return { items, version: page.metadata.resourceVersion };
    search.set('continue', page.metadata.continue);
  }
}

/** Events after `version`, until the server ends the watch. Throws on a reset, silence or an error event. */
export async function* watchFrom<T extends KubeObject>(
  client: KubeClient,
  { path, query, metadataOnly }: Selection,
  { version, silenceMs, signal, seconds = 30 }: WatchOptions,
): AsyncGenerator<WatchEvent<T>> {
  const search = new URLSearchParams({
    ...query,
    watch: 'true',
    allowWatchBookmarks: 'true',
    resourceVersion: version,
    timeoutSeconds: String(seconds),
  });
  for await (const line of lines(
    await client.stream(`${path}?${search.toString()}`, {
      silenceMs,
      signal,
      accept: metadataOnly ? partial('PartialObjectMetadata') : undefined,
    }),
  )) {
    const event = JSON.parse(line) as
      WatchEvent<T> | { type: 'ERROR'; object: { code: number; message: string } };
    if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
    yield event;
  }
}

/** The cluster's version at this moment. */
export async function latestVersion(client: KubeClient, { path }: Selection): Promise<bigint> {
  const page = await client.get<Page<unknown>>(`${path}?limit=1`, partial('PartialObjectMetadataList'));
  return BigInt(page.metadata.resourceVersion);
}

/** The version that the API server's watch cache has reached. It is never ahead of the cluster's, unless etcd was restored under it. */
export async function cachedVersion(
  client: KubeClient,
  { path, query }: Selection,
  signal: AbortSignal,
): Promise<bigint> {
  // Version 0 ignores a limit, so this asks for a name that nothing has.
  const fieldSelector = [query?.fieldSelector ?? [], 'metadata.name=-'].flat().join();
  const search = new URLSearchParams({ fieldSelector, resourceVersion: '0' });
  const page = await client.get<Page<unknown>>(`${path}?${search.toString()}`, undefined, signal);
  return BigInt(page.metadata.resourceVersion);
}

/** Whether a selected object has changed since that version. If none has, the answer takes a second. */
export async function hasChangedSince(
  client: KubeClient,
  selection: Selection,
  version: bigint,
): Promise<boolean> {
  const options = { version: String(version), silenceMs: 10_000, seconds: 1 };
  for await (const { type } of watchFrom(client, selection, options)) if (type !== 'BOOKMARK') return true;
  return false;
}

async function* lines(stream: Readable): AsyncGenerator<string> {
  let unfinished = '';
  for await (const chunk of stream.setEncoding('utf8') as AsyncIterable<string>) {
    const complete = (unfinished + chunk).split('\n');
    unfinished = complete.pop() ?? '';
    yield* complete;
  }
}
