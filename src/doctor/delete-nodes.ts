import type { Node } from '../kube/objects.ts';
import { inOrder } from '../views/columns.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const NAMES_IN_A_LINE = 200;

/** They do not wait, since an offline device's Node may stay until the device returns. */
export function deleteNodesLines(flags: ClusterFlags, nodes: Node[]): string[] {
  const names = inOrder(nodes.map(({ metadata }) => metadata.name));
  const lines: string[] = [];
  while (names.length > 0)
    lines.push(
      clusterLine(flags, 'kubectl', 'delete', 'node', '--wait=false', ...names.splice(0, NAMES_IN_A_LINE)),
    );
  return lines;
}
