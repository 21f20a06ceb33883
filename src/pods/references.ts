import type { KubeClient } from '../kube/client.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import type { DataObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';

export type DataKind = 'ConfigMap' | 'Secret';

/** The values of a ConfigMap or a Secret; undefined if there is no such object. */
export type ReadData = (kind: DataKind, name: string) => Promise<Map<string, string> | undefined>;

/** Reads each object once, when a pod needs it. The gateway neither lists nor watches Secrets. */
export function dataReader(client: KubeClient, namespace: string): ReadData {
  const read: ReadData = async (kind, name) => {
    const path = pathOf(kind === 'Secret' ? 'secrets' : 'configmaps', { namespace, name });
    const object = await ignoring([NOT_FOUND], client.get<DataObject>(path));
    const decode = (value: string): string =>
      kind === 'Secret' ? Buffer.from(value, 'base64').toString() : value;
    return object && new Map(Object.entries(object.data ?? {}).map(([key, value]) => [key, decode(value)]));
  };
  const answers = new Map<string, ReturnType<ReadData>>();
  return (kind, name) => {
    const answer = answers.get(`${kind}/${name}`) ?? read(kind, name);
    answers.set(`${kind}/${name}`, answer);
    return answer;
  };
}
