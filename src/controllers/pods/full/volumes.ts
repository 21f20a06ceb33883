import type { Container, Node, PersistentVolume, Pod, Volume } from '../../../kube/objects.ts';
import { matchesTerms } from '../../../kube/selectors.ts';
import { ConfigError, fieldValue, resourceValue, type Sources } from '../spec/environment.ts';
import { valuesOf, type DataKind } from '../spec/references.ts';
import { bytesOf } from './sandbox-spec.ts';
import type { Tokens } from './tokens.ts';
import type { HostPath, VolumeSpec } from '../../../session/pod-spec.ts';

type Projection = NonNullable<NonNullable<Volume['projected']>['sources']>[number];
type File = { path: string; mode: number | undefined; content: Uint8Array };

const DEFAULT_MODE = 0o644;

/** Any volume of files, as the projected one that it equals. */
function projectionOf(volume: Volume): { sources?: Projection[]; defaultMode?: number } | undefined {
  const { configMap, secret, downwardAPI, projected } = volume;
  const single = configMap ?? secret ?? downwardAPI;
  const source = { configMap, downwardAPI, secret: secret && { ...secret, name: secret.secretName } };
  return single ? { sources: [source], defaultMode: single.defaultMode } : projected;
}

/** What is known of a volume without reading anything. */
export function staticVolumeOf(volume: Volume): VolumeSpec {
  const { name, emptyDir, hostPath, persistentVolumeClaim } = volume;
  const sources = projectionOf(volume)?.sources ?? [];
  if (hostPath ?? persistentVolumeClaim) return { name, hostPath: hostPath ?? { persistent: true } };
  if (projectionOf(volume))
    return {
      name,
      files: { secret: sources.some(({ secret, serviceAccountToken }) => secret ?? serviceAccountToken) },
    };
  const inMemory = emptyDir?.medium === 'Memory';
  return { name, emptyDir: { inMemory, sizeBytes: inMemory ? bytesOf(emptyDir.sizeLimit) : 0 } };
}

async function dataFiles(
  kind: DataKind,
  source: NonNullable<Projection['configMap']>,
  { read }: Sources,
): Promise<File[]> {
  const { name = '', items = [], optional } = source;
  const object = await read(kind, name);
  if (!object && !optional) throw new ConfigError(`${kind.toLowerCase()} "${name}" not found`);
  const values = valuesOf(kind, object ?? {});
  if (items.length === 0) return [...values].map(([path, content]) => ({ path, content, mode: undefined }));
  return items.flatMap(({ key, path, mode }) => {
    const content = values.get(key);
    if (!content && !optional) throw new ConfigError(`${kind.toLowerCase()} "${name}" has no key ${key}`);
    return content ? { path, mode, content } : [];
  });
}

/** Labels and annotations as a whole are lines of key="value". */
function wholeMap({ metadata }: Pod, fieldPath: string): string | undefined {
  const field = /^metadata\.(labels|annotations)$/.exec(fieldPath)?.[1] as
    'labels' | 'annotations' | undefined;
  const lines = field && Object.entries(metadata[field] ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return lines?.map(([key, value]) => `${key}=${JSON.stringify(value)}`).join('\n');
}

function downwardFiles({ items = [] }: NonNullable<Projection['downwardAPI']>, sources: Sources): File[] {
  return items.map(({ path, mode, fieldRef: { fieldPath = '' } = {}, resourceFieldRef }) => {
    const text = resourceFieldRef
      ? resourceValue(resourceFieldRef, sources.pod.spec.containers[0] as Container, sources)
      : (wholeMap(sources.pod, fieldPath) ?? fieldValue(fieldPath, sources));
    return { path, mode, content: Buffer.from(text) };
  });
}

async function filesOf(projection: Projection, sources: Sources, tokens: Tokens): Promise<File[]> {
  const { configMap, secret, downwardAPI, serviceAccountToken: asked } = projection;
  if (asked)
    return [{ path: asked.path, mode: undefined, content: Buffer.from(await tokens.of(sources.pod, asked)) }];
  if (downwardAPI) return downwardFiles(downwardAPI, sources);
  const source = secret ?? configMap;
  return source ? dataFiles(secret ? 'Secret' : 'ConfigMap', source, sources) : [];
}

async function boundVolume(claimName: string, { read }: Sources): Promise<PersistentVolume> {
  const claim = await read('PersistentVolumeClaim', claimName);
  if (!claim) throw new ConfigError(`persistentvolumeclaim "${claimName}" not found`);
  const name = claim.status?.phase === 'Bound' ? claim.spec.volumeName : undefined;
  const volume = name ? await read('PersistentVolume', name, '') : undefined;
  if (volume?.spec.claimRef?.uid === claim.metadata.uid) return volume;
  throw new ConfigError(`persistentvolumeclaim "${claimName}" is not bound`);
}

function pathOfVolume({ metadata: { name }, spec }: PersistentVolume, node: Node | undefined): HostPath {
  const { local, hostPath, nodeAffinity, volumeMode } = spec;
  const type = volumeMode === 'Block' ? volumeMode : Object.entries(spec).find(isSource)?.[0];
  if (type !== 'local' && type !== 'hostPath')
    throw new ConfigError(
      `a device cannot mount PersistentVolume "${name}", of type ${type}; only local and hostPath`,
    );
  if (!matchesTerms(nodeAffinity?.required?.nodeSelectorTerms, { name: '', labels: {}, ...node?.metadata }))
    throw new ConfigError(`PersistentVolume "${name}" is on another node`);
  return hostPath ?? { path: local?.path, type: 'Directory', persistent: true };
}

function isSource([field, value]: [string, unknown]): boolean {
  return (
    typeof value === 'object' &&
    !Array.isArray(value) &&
    !['capacity', 'claimRef', 'nodeAffinity'].includes(field)
  );
}

/** A volume with its content, or with the reason why it has none. */
export async function resolveVolume(volume: Volume, sources: Sources, tokens: Tokens): Promise<VolumeSpec> {
  const known = staticVolumeOf(volume);
  const { sources: projections = [], defaultMode = DEFAULT_MODE } = projectionOf(volume) ?? {};
  try {
    const claim = volume.persistentVolumeClaim?.claimName;
    if (claim) {
      const hostPath = pathOfVolume(await boundVolume(claim, sources), sources.node);
      return {
        ...known,
        hostPath: volume.persistentVolumeClaim?.readOnly ? { ...hostPath, persistent: false } : hostPath,
      };
    }
    const files = (await Promise.all(projections.map((each) => filesOf(each, sources, tokens)))).flat();
    const withModes = files.map((file) => ({ ...file, mode: file.mode ?? defaultMode }));
    return { ...known, files: known.files && { ...known.files, files: withModes } };
  } catch (error) {
    if (error instanceof ConfigError) return { ...known, problem: error.message };
    throw error;
  }
}
