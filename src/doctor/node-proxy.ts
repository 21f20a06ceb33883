import { listAll } from '../kube/list-watch.ts';
import type { KubeObject } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { someOf } from '../views/columns.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { Check } from './check-context.ts';
import { ok, warning } from './finding.ts';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';

type Rule = Partial<Record<'apiGroups' | 'resources' | 'resourceNames' | 'verbs', string[]>>;

interface Role extends KubeObject {
  rules?: Rule[] | null;
}

interface Binding extends KubeObject {
  roleRef: { name: string };
  subjects?: { kind: string; name: string; namespace?: string }[];
}

const hasAny = (given: string[] = [], ...wanted: string[]): boolean =>
  ['*', ...wanted].some((each) => given.includes(each));

/** Any method can ask for an upgrade. */
function opensStreams({ apiGroups, resources, verbs }: Rule): boolean {
  return (
    hasAny(apiGroups, '') &&
    hasAny(resources, 'nodes/proxy', '*/proxy') &&
    hasAny(verbs, 'get', 'create', 'update', 'patch', 'delete')
  );
}

/** The devices' Nodes that the role is confined to. The proxy takes `NAME`, `NAME:PORT` and `SCHEME:NAME:PORT`. */
function namedBy({ rules }: Role, deviceNodes: Set<string>): string[] {
  const proxying = rules?.filter(opensStreams) ?? [];
  if (proxying.some(({ resourceNames }) => !resourceNames?.length)) return [];
  const names = proxying.flatMap(({ resourceNames = [] }) => resourceNames.map((each) => each.split(':')));
  return [...new Set(names.map((parts) => parts[parts.length === 3 ? 1 : 0] ?? ''))].filter((name) =>
    deviceNodes.has(name),
  );
}

/**
 * All Nodes share the kubelet port, and on an upgrade the API server does not say whose proxy was used. It drops
 * the query, which exec and attach need, but a port-forward looks like that of kubectl.
 */
export const checkNodeProxy: Check = async ({ client, flags, deviceNodes }) => {
  const [roles, bindings, nodes] = await Promise.all([
    listAll<Role>(client, { path: `${RBAC}/clusterroles` }),
    listAll<Binding>(client, { path: `${RBAC}/clusterrolebindings` }),
    deviceNodes(),
  ]);
  const names = new Set(nodes.map(({ metadata }) => metadata.name));
  const confined = new Map(roles.items.map((role) => [role.metadata.name, namedBy(role, names)]));
  const findings = bindings.items.flatMap(({ metadata: { name }, roleRef, subjects = [] }) => {
    const named = confined.get(roleRef.name) ?? [];
    if (named.length === 0 || subjects.length === 0) return [];
    const who = subjects.map(
      (each) => `${each.kind} ${each.namespace ? `${each.namespace}/` : ''}${each.name}`,
    );
    const message = `ClusterRoleBinding ${name} gives ${someOf(who, 3)} nodes/proxy on ${someOf(named, 3)}, and so port-forward to the pods of every device`;
    return warning(printable(message, 1024), {
      fix: "Give pods/exec, pods/log or pods/portforward in the device's namespace instead, or nodes/metrics and nodes/stats to a scraper. Then remove the binding:",
      commands: [clusterLine(flags, 'kubectl', 'delete', `clusterrolebinding/${name}`)],
    });
  });
  return findings.length > 0 ? findings : [ok("no binding gives nodes/proxy on just some devices' Nodes")];
};
