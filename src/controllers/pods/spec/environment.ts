import type { Container, KubeObject, Node, Pod } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import type { Informer } from '../../../kube/informer.ts';
import type { EdgeDevice } from '../../../resources/edge-device.ts';
import { divideUp, parseQuantity } from '../../../resources/quantity.ts';
import { ADDRESS_FIELD, addressValue } from './address-fields.ts';
import { expand } from './expand.ts';
import { hasImages } from './images.ts';
import { claimVariables, shareOf, type Claim } from './peripheral-claims.ts';
import { valuesOf, type DataKind, type Read } from './references.ts';

type EnvSource = NonNullable<NonNullable<Container['env']>[number]['valueFrom']>;

/** Something that the container needs is missing. It may yet be created. */
export class ConfigError extends Error {}

export interface Sources {
  pod: Pod;
  node: Node | undefined;
  device: EdgeDevice;
  namespaces: Informer<KubeObject>;
  peripherals: Claim;
  read: Read;
  /** The device has the capability "host-addresses". */
  fillsHostAddresses: boolean;
  /** Records an Event on the pod, once. */
  warn: (event: { reason: string; message: string }) => void;
  /** The pod's own variables override these. */
  serviceVariables?: [string, string][];
}

export interface ResolvedCommand {
  command: string[];
  args: string[];
  env: Record<string, string>;
}

/** A container's command and environment, as a kubelet gives them. Throws a ConfigError. */
export async function resolveCommand(container: Container, sources: Sources): Promise<ResolvedCommand> {
  const env = await importedVariables(container, sources);
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const resolved = valueFrom ? await valueOf(valueFrom, container, sources) : expand(value, env);
    if (resolved !== undefined) env.set(name, resolved);
  }
  return {
    command: (container.command ?? []).map((word) => expand(word, env)),
    args: (container.args ?? []).map((word) => expand(word, env)),
    // An engine sets it from the container's own host name.
    env: {
      ...(!hasImages(sources.pod) && { HOSTNAME: hostnameOf(sources.pod) }),
      ...Object.fromEntries(env),
    },
  };
}

export function hostnameOf({ metadata, spec }: Pod): string {
  return spec.hostname ?? metadata.name.slice(0, 63).replace(/[-.]+$/, '');
}

async function importedVariables(container: Container, sources: Sources): Promise<Map<string, string>> {
  const { pod, peripherals, serviceVariables = [] } = sources;
  const env = new Map([...serviceVariables, ...claimVariables(shareOf(pod, container, peripherals))]);
  for (const { prefix = '', configMapRef, secretRef } of container.envFrom ?? []) {
    const data = await readData(sources, secretRef ? 'Secret' : 'ConfigMap', secretRef ?? configMapRef ?? {});
    for (const [key, value] of data ?? []) env.set(prefix + key, value);
  }
  return env;
}

async function readData(
  { read }: Sources,
  kind: DataKind,
  { name = '', optional = false },
): Promise<Map<string, string> | undefined> {
  const object = await read(kind, name);
  if (!object && !optional) throw new ConfigError(`${kind.toLowerCase()} "${name}" not found`);
  return (
    object && new Map([...valuesOf(kind, { data: object.data })].map(([key, value]) => [key, String(value)]))
  );
}

async function valueOf(
  source: EnvSource,
  container: Container,
  sources: Sources,
): Promise<string | undefined> {
  const { fieldRef, resourceFieldRef, secretKeyRef, configMapKeyRef } = source;
  if (fieldRef) return fieldValue(fieldRef.fieldPath, sources);
  if (resourceFieldRef) return resourceValue(resourceFieldRef, container, sources);
  const reference = secretKeyRef ?? configMapKeyRef;
  if (!reference) throw new ConfigError(`env valueFrom.${Object.keys(source).join()} is not supported`);
  const kind = secretKeyRef ? 'Secret' : 'ConfigMap';
  const value = (await readData(sources, kind, reference))?.get(reference.key);
  if (value !== undefined || reference.optional) return value;
  throw new ConfigError(
    `couldn't find key ${reference.key} in ${kind} ${sources.pod.metadata.namespace}/${reference.name}`,
  );
}

export function fieldValue(path: string, sources: Sources): string {
  const { metadata, spec } = sources.pod;
  const [, map, key = ''] = /^metadata\.(labels|annotations)\['(.*)'\]$/.exec(path) ?? [];
  if (map) return new Map(Object.entries(metadata[map as 'labels' | 'annotations'] ?? {})).get(key) ?? '';
  if (ADDRESS_FIELD.test(path)) return addressValue(path, sources);
  const fields: Record<string, string> = {
    'metadata.name': metadata.name,
    'metadata.namespace': metadata.namespace,
    'metadata.uid': metadata.uid,
    'spec.nodeName': spec.nodeName,
    'spec.serviceAccountName': spec.serviceAccountName ?? '',
  };
  const value = fields[path];
  if (value === undefined) throw new ConfigError(`unsupported fieldPath: ${path}`);
  return value;
}

export function resourceValue(
  reference: NonNullable<EnvSource['resourceFieldRef']>,
  own: Container,
  { pod, node }: Sources,
): string {
  const container = reference.containerName
    ? allContainers(pod).find(({ name }) => name === reference.containerName)
    : own;
  if (!container) throw new ConfigError(`container "${reference.containerName}" not found`);
  const [bound, name = ''] = reference.resource.split(/\.(.*)/) as ['limits' | 'requests', string?];
  const stated = parseQuantity(container.resources?.[bound]?.[name]);
  // With no limit, a container may use all that the node has.
  const amount =
    stated === 0n && bound === 'limits' ? parseQuantity(node?.status?.allocatable?.[name]) : stated;
  return String(divideUp(amount, parseQuantity(reference.divisor) || parseQuantity('1')));
}
