import { API_VERSION } from '../../src/resources/names.ts';
import type { Fleet } from './fleet.ts';

export function poolsOf(fleet: Fleet) {
  const shown = ({ status }: any) => ({ ...status, reason: status.conditions[0].reason });
  return {
    /** By default for the site of its own name. */
    create: (name: string, spec: object = {}) =>
      fleet.create('devicepools', name, {
        apiVersion: API_VERSION,
        kind: 'DevicePool',
        spec: { selector: { matchLabels: { site: name } }, ...spec },
      }),
    set: (name: string, spec: object) => fleet.patch('devicepools', name, { spec }),
    scale: (name: string, replicas: number) =>
      fleet.kubectl(['scale', 'devicepool', name, `--replicas=${replicas}`]),
    /** Resolves to the pool once its status has these values. */
    shows(name: string, wanted: Record<string, unknown>) {
      const holds = (pool: any) =>
        pool.status.observedGeneration === pool.metadata.generation &&
        Object.entries(wanted).every(([field, value]) => shown(pool)[field] === value);
      return fleet.when(
        'devicepools',
        name,
        Object.assign(holds, { toString: () => JSON.stringify(wanted) }),
      );
    },
    phase: (device: string, wanted: string) =>
      fleet.when('edgedevices', device, ({ status }) => status.phase === wanted),
    async nodes(pool: string): Promise<string[]> {
      const { items } = await fleet.admin.get<any>(`/api/v1/nodes?labelSelector=motelet.dev/pool=${pool}`);
      return items.map(({ metadata }: any) => metadata.name);
    },
  };
}
