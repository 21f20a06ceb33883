// Reads and patches the object that a command's argument names.
import type { KubeClient } from '../kube/client.ts';
import { CONFLICT, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { withOverrides, type Overridable } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';

const NOUNS = { edgedevices: 'device', fleetjobs: 'fleet job', advertisements: 'offer' };

export async function getNamed<T extends Overridable>(
  client: KubeClient,
  resource: keyof typeof NOUNS,
  metadata: { namespace: string; name: string },
): Promise<T> {
  try {
    return withOverrides(await client.get<T>(pathOf(resource, metadata)));
  } catch (cause) {
    if (!hasStatus(cause, NOT_FOUND) || !cause.message.includes('"')) throw cause;
    throw new Error(`there is no ${NOUNS[resource]} ${keyOf({ metadata })}; check the name and -n`, {
      cause,
    });
  }
}

/** Sends the merge patch that `patchFor` makes of the object, anew if that changes meanwhile. Resolves to what it was made of. */
export async function patchNamed<T extends Overridable>(
  client: KubeClient,
  resource: keyof typeof NOUNS,
  metadata: { namespace: string; name: string },
  patchFor: (current: T) => object,
): Promise<T> {
  for (;;) {
    const current = await getNamed<T>(client, resource, metadata);
    if (await ignoring([CONFLICT], client.patch(pathOf(resource, metadata), 'merge', patchFor(current))))
      return current;
  }
}
