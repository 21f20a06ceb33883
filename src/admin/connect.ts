import { KubeClient } from '../kube/client.ts';
import { Credentials } from '../kube/credentials.ts';
import { ApiError, CONFLICT, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { withOverrides, type Overridable } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { ClusterFlags } from '../command-line/flags.ts';

const MISSING_CRD =
  'a Motelet CRD is not installed; install the Helm chart, or without Helm run: motelet crds | kubectl apply -f -';

/** Says what to do about a failed request. */
export function explain(error: unknown, client: KubeClient): Error {
  const say = (message: string): Error => new Error(message, { cause: error });
  if (hasStatus(error, NOT_FOUND) && !error.message.includes('"')) return say(MISSING_CRD);
  if (hasStatus(error, NOT_FOUND) && error.message.startsWith('namespaces')) {
    return say(`${error.message}; create it with kubectl create namespace`);
  }
  if (hasStatus(error, 401))
    return say(`${client.server} does not accept these credentials; check --kubeconfig`);
  const { code, path } = error as NodeJS.ErrnoException;
  if (error instanceof ApiError || !code || path) return say(messageOf(error));
  return say(
    `cannot reach the API server at ${client.server} (${messageOf(error)}); check --kubeconfig and --context`,
  );
}

/** Runs a command's work against the cluster and in the namespace that kubectl would use. */
export async function withCluster<T>(
  flags: ClusterFlags,
  work: (client: KubeClient, namespace: string) => Promise<T>,
): Promise<T> {
  const credentials = Credentials.load(flags);
  const client = new KubeClient(credentials);
  try {
    return await work(client, flags.namespace ?? credentials.namespace ?? 'default');
  } catch (error) {
    throw explain(error, client);
  } finally {
    client.close();
  }
}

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

export function print({ output }: { output?: 'json' }, facts: object, text: string): void {
  console.log(output === 'json' ? JSON.stringify(facts, undefined, 2) : text);
}
