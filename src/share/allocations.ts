import type { KubeClient } from '../kube/client.ts';
import { CONFLICT, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import type { Terms } from './lender-context.ts';

const NAME = 'motelet-shares';

/** The ConfigMap has one as JSON for each share of its namespace, under the name of the guests' namespace. */
export interface Allocation {
  percent: number;
  borrower: string;
  phase?: string;
  reason?: string;
  message?: string;
}

export class Overcommitted extends Error {}

function percentIn(text: string): number {
  try {
    return Math.max(0, Number((JSON.parse(text) as Allocation).percent) || 0);
  } catch {
    return 0;
  }
}

function checkTotal(others: Record<string, string>, percent: number, namespace: string): void {
  const taken = Object.values(others).reduce((sum, text) => sum + percentIn(text), 0);
  if (percent > 0 && taken + percent > 100)
    throw new Overcommitted(
      `other peers have ${taken}% already, so --percent can be at most ${100 - taken}; see kubectl get configmap ${NAME} -n ${namespace} -o yaml`,
    );
}

/** Sets or removes this share's entry. All are in one object, so two shares cannot both take the last percent. */
export async function recordAllocation(
  client: KubeClient,
  { namespace, guestNamespace: key }: Terms,
  entry: Allocation | undefined,
): Promise<void> {
  const path = pathOf('configmaps', { namespace, name: NAME });
  for (;;) {
    const current = await ignoring([NOT_FOUND], client.get<DataObject>(path));
    const { [key]: own, ...others } = current?.data ?? {};
    const text = entry && JSON.stringify({ version: 1, ...entry });
    if (text === own) return;
    checkTotal(others, entry?.percent ?? 0, namespace);
    const data = { ...others, ...(text && { [key]: text }) };
    try {
      if (!current)
        await client.create(pathOf('configmaps', { namespace }), { metadata: { name: NAME }, data });
      else if (Object.keys(data).length > 0) await client.replace(path, { ...current, data });
      else
        await client.delete(path, { preconditions: { resourceVersion: current.metadata.resourceVersion } });
      return;
    } catch (error) {
      if (!hasStatus(error, CONFLICT) && !(current && hasStatus(error, NOT_FOUND))) throw error;
    }
  }
}
