import type { KubeClient } from '../kube/client.ts';
import { CONFLICT, ignoring } from '../kube/errors.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import { API_VERSION } from '../resources/names.ts';
import type { CustomResource } from '../resources/schema.ts';
import { RESOURCES, type Entry } from './entry.ts';
import { changedFields, merged } from './merge.ts';
import type { Fields } from '../input/typed-fields.ts';

export type Stored = CustomResource<Fields, unknown>;

/** An entry, and its object if the cluster has that already. */
export interface Step {
  entry: Entry;
  stored?: Stored;
}

function wantedOf({ metadata, spec }: Entry, stored: Stored): Stored {
  return merged(stored, { metadata, spec }) as Stored;
}

/** The fields that the entry changes in an object that exists. */
export function changesOf({ entry, stored }: Step): string[] {
  return stored ? changedFields(stored, wantedOf(entry, stored)) : [];
}

/** Creates or updates the object, or does nothing if it is as the file says. Only a new one gets the hash. */
export async function takeStep(
  client: KubeClient,
  { entry, stored }: Step,
  { dryRun, passwordHash }: { dryRun?: boolean; passwordHash?: string },
): Promise<void> {
  const { kind, metadata } = entry;
  const query = STRICT + (dryRun ? '&dryRun=All' : '');
  if (!stored) {
    const spec = { ...entry.spec, auth: passwordHash && { passwordHashes: [passwordHash] } };
    const collection = pathOf(RESOURCES[kind], { namespace: metadata.namespace });
    return client.create(collection + query, { apiVersion: API_VERSION, kind, metadata, spec });
  }
  const path = pathOf(RESOURCES[kind], metadata);
  for (
    let current = stored;
    changesOf({ entry, stored: current }).length > 0;
    current = await client.get(path)
  ) {
    // It carries the version that was read, so it cannot undo a change made since, such as a revocation.
    const {
      metadata: { labels, annotations, resourceVersion },
      spec,
    } = wantedOf(entry, current);
    const patch = { metadata: { labels, annotations, resourceVersion }, spec };
    if (await ignoring([CONFLICT], client.patch(path + query, 'merge', patch))) return;
  }
}
