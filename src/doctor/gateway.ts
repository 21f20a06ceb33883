import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import { pathOf } from '../kube/paths.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { inOrder, someOf } from '../views/columns.ts';
import { confinementOf, type Replica } from '../sharding/find-replicas.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import { HOW_TO_SERVE, unservedAmong } from '../admin/unserved.ts';
import type { Check } from './check-context.ts';
import { failure, ok, warning, type Finding } from './finding.ts';

const named = (replicas: Replica[]): string => someOf(inOrder(replicas.map(({ id }) => id)), 5);

async function unservedDevices(client: KubeClient, live: Replica[], namespace?: string): Promise<Finding[]> {
  const served = confinementOf(live);
  if (!served) return [];
  const selection = { path: pathOf('edgedevices', { namespace }), metadataOnly: true };
  const { items = [] } = (await ignoring([FORBIDDEN], listAll<EdgeDevice>(client, selection))) ?? {};
  const unserved = unservedAmong(
    items.map(({ metadata }) => metadata.namespace),
    served,
  );
  const fix = `Delete those EdgeDevices, or ${HOW_TO_SERVE}.`;
  return unserved.length > 0
    ? [warning(`it does not serve the devices in ${someOf(unserved, 5)}`, { fix })]
    : [];
}

export const checkGateway: Check = async ({ client, flags, replicas }) => {
  const all = await replicas();
  const live = all.filter(({ isLive }) => isLive);
  if (live.length > 0)
    return [
      ok(`${live.length} live: ${named(live)}`),
      ...(await unservedDevices(client, live, flags.namespace)),
    ];
  const silent = all.length > 0 ? `; ${named(all)} fell silent` : '';
  return [
    failure(`no gateway is live in the namespace ${flags.gatewayNamespace}${silent}`, {
      fix: 'Start one, or name its namespace with --gateway-namespace. If it has pods, see why they do not run:',
      commands: [clusterLine(flags, 'kubectl', 'describe', 'pods', '-n', flags.gatewayNamespace)],
    }),
  ];
};
