import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { KubeClient } from '../kube/client.ts';
import { Credentials } from '../kube/credentials.ts';
import { explain } from '../kube/explain-error.ts';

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
