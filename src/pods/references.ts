import type { KubeClient } from '../kube/client.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';

export type DataKind = 'ConfigMap' | 'Secret';

/** The values of a ConfigMap or a Secret in the pod's namespace; undefined if there is no such object. */
export type ReadData = (kind: DataKind, name: string) => Promise<Map<string, string> | undefined>;

export async function readData(
  client: KubeClient,
  { kind, ...where }: { kind: DataKind; namespace: string; name: string },
): ReturnType<ReadData> {
  const object = await ignoring(
    [NOT_FOUND],
    client.get<DataObject>(pathOf(kind === 'Secret' ? 'secrets' : 'configmaps', where)),
  );
  const decode = (value: string): string =>
    kind === 'Secret' ? Buffer.from(value, 'base64').toString() : value;
  return object && new Map(Object.entries(object.data ?? {}).map(([key, value]) => [key, decode(value)]));
}
