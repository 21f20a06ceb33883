import { inOrder, someOf } from '../columns.ts';
import type { Replica } from '../find-replicas.ts';
import { clusterLine } from '../shell-line.ts';
import type { Check } from './examination.ts';
import { failure, ok } from './finding.ts';

const named = (replicas: Replica[]): string => someOf(inOrder(replicas.map(({ id }) => id)), 5);

export const checkGateway: Check = async ({ flags, replicas }) => {
  const all = await replicas();
  const live = all.filter(({ isLive }) => isLive);
  if (live.length > 0) return [ok(`${live.length} live: ${named(live)}`)];
  const silent = all.length > 0 ? `; ${named(all)} fell silent` : '';
  return [
    failure(`no gateway is live in the namespace ${flags.gatewayNamespace}${silent}`, {
      fix: 'Start one, or name its namespace with --gateway-namespace. If it has pods, see why they do not run:',
      commands: [clusterLine(flags, 'kubectl', 'describe', 'pods', '-n', flags.gatewayNamespace)],
    }),
  ];
};
