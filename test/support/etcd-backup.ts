import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { ControlPlane } from '../../src/dev/control-plane.ts';
import { pathOf } from '../../src/kube/paths.ts';
import type { startCluster } from './fleet.ts';
import { scratchDirectory } from './scratch.ts';
import { until } from './until.ts';

type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** For `startFleet`. A control plane that is borrowed cannot go back in time. */
export const OWN_CONTROL_PLANE = { controlPlane: { apiServer: [] } };

/** Raises etcd's revision by at least this much. */
export async function addRevisions({ admin }: Pick<Cluster, 'admin'>, count: number) {
  const path = pathOf('configmaps', { namespace: 'kube-public' });
  const writers = Array.from({ length: 8 }, async () => {
    const { metadata } = await admin.create<any>(path, { metadata: { generateName: 'revisions-' } });
    for (let written = 0; written < count / 8; written++)
      await admin.patch(`${path}/${metadata.name}`, 'merge', { data: { written: String(written) } });
  });
  await Promise.all(writers);
}

/** Copies etcd's data as it is now. The API server loses etcd for a moment. */
export async function backUpEtcd(cluster: Pick<Cluster, 'admin' | 'plane'>) {
  const plane = cluster.plane as ControlPlane;
  const copy = join(scratchDirectory(), 'etcd');
  const answers = () =>
    until('the API server to reach etcd', () => cluster.admin.get(pathOf('namespaces', { name: 'default' })));
  await plane.withEtcdStopped((data) => cp(data, copy, { recursive: true }));
  await answers();
  return {
    /**
     * Puts the copy back, with its old revision. As Kubernetes asks, the API server and the controllers are
     * restarted round it, unless `restart` is false; their caches are then as wrong as the gateway's.
     */
    async restore({ restart = true } = {}) {
      if (restart) await plane.stopControllers().then(() => plane.stopApiServer());
      await plane.withEtcdStopped(async (data) => {
        await rm(data, { recursive: true });
        await cp(copy, data, { recursive: true });
      });
      if (restart) await plane.startApiServer().then(() => plane.startControllers());
      await answers();
    },
  };
}
