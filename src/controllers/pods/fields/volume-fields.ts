import { posix } from 'node:path';
import type { Volume } from '../../../kube/objects.ts';
import { isDefaultTokenVolume, volumeOf, type VolumeMount } from '../spec/mounts.ts';
import { DISK_LIMIT } from './limit-fields.ts';
import {
  alike,
  by,
  everywhere,
  honour,
  HONOURED,
  ignore,
  needsConfinement,
  object,
  plain,
  refuse,
  union,
  type Field,
  type Rule,
  type Site,
} from './rule.ts';

export const FIELD_REF = plain('apiVersion', 'fieldPath');
export const RESOURCE_FIELD_REF = plain('containerName', 'divisor', 'resource');

const UNSUPPORTED = everywhere(() => ({ effect: 'impossible' }));
const DATA = { items: plain('key', 'mode', 'path'), optional: HONOURED };
const DOWNWARD_ITEMS = object({
  ...alike(HONOURED, 'mode', 'path'),
  fieldRef: FIELD_REF,
  resourceFieldRef: RESOURCE_FIELD_REF,
});

/** A tmpfs has a size. */
const sizeOnDisk: Rule<never> = (size, site) =>
  site.volume?.emptyDir?.medium !== 'Memory' && DISK_LIMIT[site.runner](size, site);

/** Only those that a container mounts are judged. */
export const VOLUME: Field = union({
  name: HONOURED,
  configMap: object({ ...DATA, ...alike(HONOURED, 'name', 'defaultMode') }),
  downwardAPI: object({ defaultMode: HONOURED, items: DOWNWARD_ITEMS }),
  emptyDir: object({
    medium: everywhere((medium: string, site) => medium !== 'Memory' && ignore(medium, site)),
    sizeLimit: everywhere(sizeOnDisk),
  }),
  hostPath: plain('path', 'type'),
  persistentVolumeClaim: object({ claimName: HONOURED, readOnly: by(honour, needsConfinement, refuse) }),
  projected: object({
    defaultMode: HONOURED,
    sources: union({
      configMap: object({ ...DATA, name: HONOURED }),
      downwardAPI: object({ items: DOWNWARD_ITEMS }),
      secret: object({ ...DATA, name: HONOURED }),
      serviceAccountToken: plain('audience', 'expirationSeconds', 'path'),
      ...alike(UNSUPPORTED, 'clusterTrustBundle', 'podCertificate'),
    }),
  }),
  secret: object({ ...DATA, ...alike(HONOURED, 'secretName', 'defaultMode') }),
  ...alike(
    UNSUPPORTED,
    ...`awsElasticBlockStore azureDisk azureFile cephfs cinder csi ephemeral fc flexVolume flocker gcePersistentDisk
      gitRepo glusterfs image iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos
      vsphereVolume`.split(/\s+/),
  ),
});

function mountedBy(mounts: VolumeMount[], { pod }: Site): [VolumeMount, Volume][] {
  return mounts.map((mount) => [mount, volumeOf(pod, mount) ?? { name: mount.name }]);
}

const isOfHost = ({ hostPath, persistentVolumeClaim }: Volume): boolean =>
  Boolean(hostPath ?? persistentVolumeClaim);

/** `kubectl debug` mounts all of the host's files somewhere, and can do without. */
const movesRoot: Rule<VolumeMount[]> = (mounts, site) =>
  mountedBy(mounts, site).some(
    ([{ mountPath }, { hostPath }]) => hostPath?.path === '/' && mountPath !== '/',
  ) && {
    effect: 'ignored',
    detail: "(the host's files are at /)",
  };

const ofProcess: Rule<VolumeMount[]> = (mounts, site) => {
  const paths = mounts.map(({ mountPath }) => posix.join('/', mountPath, '/'));
  const areNested = paths.some((path, index) =>
    paths.some((outer, at) => at !== index && path.startsWith(outer)),
  );
  return areNested ? { effect: 'impossible', detail: 'inside one another' } : movesRoot(mounts, site);
};

/** A command sees the host's files where they are. */
const ofBasic: Rule<VolumeMount[]> = (mounts, site) => {
  const areInPlace = mountedBy(mounts, site).every(
    ([{ name, mountPath, subPath, subPathExpr }, { hostPath }]) =>
      isDefaultTokenVolume(name) ||
      (!(subPath ?? subPathExpr) && [mountPath, '/'].includes(hostPath?.path ?? '')),
  );
  return areInPlace ? movesRoot(mounts, site) : { effect: 'impossible' };
};

/** A volume of files is read-only in any case. */
const ifWritable =
  (rule: Rule<unknown>): Rule<unknown> =>
  (value, site) =>
    site.volume && (isOfHost(site.volume) || site.volume.emptyDir !== undefined) && rule(value, site);

/** Only a path of the host has mounts below it. */
const ifRecursive =
  (rule: Rule<unknown>): Rule<string> =>
  (mode, site) =>
    site.volume && isOfHost(site.volume) && rule(mode === 'Enabled', site);

export const VOLUME_MOUNTS: Field = object(
  {
    ...alike(HONOURED, 'mountPath', 'mountPropagation', 'name', 'subPath', 'subPathExpr'),
    readOnly: by(honour, ifWritable(needsConfinement), ifWritable(refuse)),
    recursiveReadOnly: by(ifRecursive(refuse), ifRecursive(needsConfinement), ifRecursive(refuse)),
  },
  by(honour, ofProcess, ofBasic),
);
