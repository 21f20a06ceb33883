import { listAll } from '../kube/list-watch.ts';
import type { Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { rangesOf } from '../kube/shared-range.ts';
import { formatRange, overlap, parseRange, type IpRange } from '../protocol/ip-range.ts';
import { inOrder, someOf } from '../views/columns.ts';
import type { ComponentFlags } from './component-flags.ts';
import type { Check, CheckContext } from './check-context.ts';
import { failure, ok, unknown, warning, type Finding, type Remedy } from './finding.ts';
import { checkNodeRoutes } from './node-routes.ts';
import { checkSharedRange } from './shared-range.ts';

const NEARLY_FULL = 0.8;
const FAMILIES = { 4: { bits: 32, defaultMask: 24 }, 6: { bits: 128, defaultMask: 64 } };

/** A Node whose range is outside the new one stops the controller manager from starting. */
const widen = (example = ''): Remedy => ({
  fix: `Each real node takes one, and devices share one. Widen kube-controller-manager's --cluster-cidr, and the network plugin's, to a free range that contains the present one${example}.`,
});

function judgeRange(range: IpRange, flags: ComponentFlags, nodes: Node[]): Finding {
  const { bits, defaultMask } = FAMILIES[range.family];
  const mask =
    flags.get(`node-cidr-mask-size-ipv${range.family}`) ?? flags.get('node-cidr-mask-size') ?? defaultMask;
  const total = Number(range.size) / 2 ** (bits - Number(mask));
  const text = formatRange(range);
  const used = new Set(nodes.flatMap(rangesOf).filter((each) => overlap(each, text))).size;
  const message = `Nodes have ${used} of the ${total} ranges in ${text}`;
  if (used < total * NEARLY_FULL) return ok(message);
  const size = range.size * 4n;
  const remedy = widen(`, such as ${formatRange({ ...range, size, first: (range.first / size) * size })}`);
  return used < total ? warning(message, remedy) : failure(`${message}; the next gets none`, remedy);
}

export function judgeCidrs(flags: ComponentFlags, nodes: Node[]): Finding[] {
  if (flags.get('allocate-node-cidrs') !== 'true') return [ok('the controller manager gives Nodes none')];
  const ranges = (flags.get('cluster-cidr') ?? '').split(',').flatMap((text) => parseRange(text) ?? []);
  if (ranges.length === 0) return [unknown('the controller manager has no --cluster-cidr')];
  return ranges.map((range) => judgeRange(range, flags, nodes));
}

/** Without the controller manager's flags, only running out shows. */
async function judgeBySigns({ client }: CheckContext, nodes: Node[]): Promise<Finding> {
  const lacking = nodes.filter((node) => rangesOf(node).length === 0).map(({ metadata }) => metadata.name);
  if (lacking.length === nodes.length) return ok('no Node has one');
  const { items } = await listAll<{ involvedObject: { name: string } }>(client, {
    path: pathOf('events', { namespace: 'default' }),
    query: { fieldSelector: 'reason=CIDRNotAvailable' },
  });
  const refused = new Set(items.map(({ involvedObject }) => involvedObject.name));
  const names = someOf(inOrder(lacking), 3);
  if (lacking.some((name) => refused.has(name))) return failure(`none is left for ${names}`, widen());
  if (lacking.length > 0) return warning(`other Nodes have one, but not ${names}`, widen());
  return unknown(
    `every Node has one, but how many are left is in the controller manager's flags, which cannot be seen`,
  );
}

export const checkNodeCidrs: Check = async (context) => {
  const [flags, nodes] = await Promise.all([context.controllerManager(), context.nodes()]);
  const supply = flags ? judgeCidrs(flags, nodes) : [await judgeBySigns(context, nodes)];
  if (flags && flags.get('allocate-node-cidrs') !== 'true') return supply;
  return [...(await checkSharedRange(context)), ...supply, ...(await checkNodeRoutes(context))];
};
