import type { KubeClient } from '../kube/client.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { someOf } from '../views/columns.ts';
import { servedNamespaces } from '../sharding/find-replicas.ts';

export const HOW_TO_SERVE = "add to the chart's namespaces, or to the gateway's --namespaces";

/** With no `served`, the gateway serves all. */
export function unservedAmong(namespaces: string[], served: string[] | undefined): string[] {
  return [...new Set(namespaces)].filter((each) => served?.includes(each) === false);
}

/** Not a refusal: devices may be registered before their namespace is served. */
export async function warnIfUnserved(client: KubeClient, namespaces: string[]): Promise<void> {
  const served = await servedNamespaces(client, GATEWAY_NAMESPACE);
  const unserved = unservedAmong(namespaces, served);
  if (served && unserved.length > 0)
    console.error(
      `Warning: the gateway serves ${someOf(served, 5)}, and not ${someOf(unserved, 5)}; use another namespace, or ${HOW_TO_SERVE}.`,
    );
}
