import type { DataObject, PersistentVolume, PersistentVolumeClaim, Service } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/paths.ts';

/** What a pod, or its device on its behalf, can name. */
export interface References {
  ConfigMap: DataObject;
  Secret: DataObject;
  Service: Service;
  PersistentVolumeClaim: PersistentVolumeClaim;
  PersistentVolume: PersistentVolume;
}

export type ReferenceKind = keyof References;
export type DataKind = 'ConfigMap' | 'Secret';

/** Undefined if there is no such object. The namespace is the pod's unless one is given; '' is none. */
export type Read = <Kind extends ReferenceKind>(
  kind: Kind,
  name: string,
  namespace?: string,
) => Promise<References[Kind] | undefined>;

export function resourceOf(kind: ReferenceKind): Resource {
  return `${kind.toLowerCase()}s` as Resource;
}

/** The values of a ConfigMap or a Secret. Only a volume gets a ConfigMap's binaryData. */
export function valuesOf(
  kind: DataKind,
  { data = {}, binaryData = {} }: Partial<DataObject>,
): Map<string, Buffer> {
  const decode = (values: Record<string, string>, encoding: BufferEncoding): [string, Buffer][] =>
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value, encoding)]);
  return new Map([...decode(data, kind === 'Secret' ? 'base64' : 'utf8'), ...decode(binaryData, 'base64')]);
}
