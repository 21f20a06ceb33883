import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { latestVersion, type Selection } from '../kube/list-watch.ts';
import { pathOf } from '../kube/paths.ts';
import { UNFINISHED_PODS } from '../kube/pod-facts.ts';
import { NAMESPACE_KEY } from '../resources/names.ts';
import type { Scope } from './messages.ts';

const ANSWER_MS = 30_000;

/** What the page can do without, and what it then says. */
const WITHOUT = {
  nodes: 'You may not list and watch Nodes, so their labels, cordons and capacity are left out.',
  pods: 'You may not list and watch pods, so they are left out.',
  peripherals: 'You may not list and watch peripherals, so they are left out.',
  fleetjobs: 'You may not list and watch fleet jobs, so they are left out.',
  devicepools: 'You may not list and watch pools, so they are left out.',
  advertisements: 'You may not list and watch offers, so they are left out.',
};
type OptionalResource = keyof typeof WITHOUT;

export interface Readable {
  scope: Scope;
  selections: { edgedevices: Selection } & Partial<Record<OptionalResource, Selection>>;
}

/** Tried beforehand, since a watch would retry a refusal for ever. */
async function mayFollow(client: KubeClient, path: string): Promise<boolean> {
  const version = await ignoring([FORBIDDEN], latestVersion(client, { path }));
  if (version === undefined) return false;
  const watch = client.stream(`${path}?watch=true&resourceVersion=${version}`, { silenceMs: ANSWER_MS });
  return (await ignoring([FORBIDDEN], watch))?.destroy() !== undefined;
}

async function devicesNamespace(
  client: KubeClient,
  own: string,
  wantsAll: boolean,
): Promise<string | undefined> {
  if (wantsAll && (await mayFollow(client, pathOf('edgedevices')))) return undefined;
  if (await mayFollow(client, pathOf('edgedevices', { namespace: own }))) return own;
  throw new Error(`you may not list and watch EdgeDevices in namespace ${own}; check -n and --context`);
}

/** Where to look for a kind, the widest first. */
function choicesFor(resource: OptionalResource, namespace: string | undefined, own: string): Selection[] {
  const within = (namespaces: (string | undefined)[], query?: Selection['query']): Selection[] =>
    [...new Set(namespaces)].map((each) => ({ path: pathOf(resource, { namespace: each }), query }));
  if (resource === 'nodes')
    return within([undefined], { labelSelector: NAMESPACE_KEY + (namespace ? `=${namespace}` : '') });
  // A device may run the pods of other namespaces too.
  if (resource === 'pods')
    return within([undefined, own], { fieldSelector: `${UNFINISHED_PODS},spec.nodeName!=` });
  return within([namespace, own]);
}

/** As much of the fleet as the user may see: a tenant need not have permissions beyond its namespace. */
export async function readableBy(client: KubeClient, own: string, wantsAll: boolean): Promise<Readable> {
  const namespace = await devicesNamespace(client, own, wantsAll);
  const selections: Readable['selections'] = { edgedevices: { path: pathOf('edgedevices', { namespace }) } };
  const leftOut = wantsAll && namespace ? [`You may not list every namespace, so this is only ${own}.`] : [];
  for (const resource of Object.keys(WITHOUT) as OptionalResource[]) {
    const choices = choicesFor(resource, namespace, own);
    const allowed = await Promise.all(choices.map(({ path }) => mayFollow(client, path)));
    selections[resource] = choices[allowed.indexOf(true)];
    if (!selections[resource]) leftOut.push(WITHOUT[resource]);
    else if (!allowed[0])
      leftOut.push(`You may list ${resource} only in ${own}, so any others are left out.`);
  }
  return { scope: { server: client.server, namespace, leftOut }, selections };
}
