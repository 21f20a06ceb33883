import { createHash } from 'node:crypto';
import { asciiJson, clusterLine, shellLine } from '../command-line/shell-line.ts';
import type { Account } from './check-context.ts';
import type { Permission } from './needed-permissions.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const RBAC_GROUP = 'rbac.authorization.k8s.io';

export interface Rule {
  apiGroups: [string];
  resources: [string];
  resourceNames?: [string];
  verbs: string[];
}

/** One for each resource. */
export function rulesOf(permissions: Permission[]): Rule[] {
  const rules = new Map<string, Rule>();
  for (const { verb, group, resource, name } of permissions) {
    const key = [group, resource, name].join(' ');
    const verbs = [...(rules.get(key)?.verbs ?? []), verb];
    rules.set(key, {
      apiGroups: [group],
      resources: [resource],
      resourceNames: name ? [name] : undefined,
      verbs,
    });
  }
  return [...rules.values()];
}

/** A command that gives the account just these rules, in a namespace or else in the whole cluster. */
export function grantLine(
  flags: ClusterFlags,
  account: Required<Account>,
  rules: Rule[],
  namespace: string | undefined,
): string {
  // Named for its content, so that a later grant does not replace an earlier one.
  const suffix = createHash('sha256').update(asciiJson({ account, rules })).digest('hex').slice(0, 8);
  const kind = namespace ? 'Role' : 'ClusterRole';
  const common = {
    apiVersion: `${RBAC_GROUP}/v1`,
    metadata: { name: `motelet-gateway-${suffix}`, namespace },
  };
  const binding = {
    ...common,
    kind: `${kind}Binding`,
    roleRef: { apiGroup: RBAC_GROUP, kind, name: common.metadata.name },
    subjects: [{ kind: 'ServiceAccount', ...account }],
  };
  const list = asciiJson({ apiVersion: 'v1', kind: 'List', items: [{ ...common, kind, rules }, binding] });
  return `${shellLine('echo', list)} | ${clusterLine(flags, 'kubectl', 'apply', '-f', '-')}`;
}
