import { CA_NAME, PUBLISHED_KEY } from '../identity/ca-secret.ts';
import type { KubeClient } from '../kube/client.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';

export async function publishedCa(
  client: KubeClient,
  namespace: string,
  flag = '--gateway-namespace',
): Promise<string> {
  const path = pathOf('configmaps', { namespace, name: CA_NAME });
  const ca = (await ignoring([NOT_FOUND], client.get<DataObject>(path)))?.data?.[PUBLISHED_KEY];
  if (ca) return ca;
  throw new Error(
    `no gateway has published its CA in ${namespace}; start the gateway first, or pass ${flag}`,
  );
}
