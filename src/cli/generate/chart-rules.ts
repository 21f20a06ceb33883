import { readFileSync } from 'node:fs';
import { parseAllDocuments, stringify } from 'yaml';
import { packageFile } from '../package-file.ts';

const CLUSTER_WIDE = [
  'nodes',
  'namespaces',
  'runtimeclasses',
  'persistentvolumes',
  'tokenreviews',
  'subjectaccessreviews',
  'certificatesigningrequests',
];

interface Rule {
  resources: string[];
}

interface Role {
  kind: string;
  metadata: { name: string; namespace?: string };
  rules?: Rule[];
}

function rulesIn(file: string, namespace?: string): Rule[] {
  const roles = parseAllDocuments(readFileSync(packageFile(file), 'utf8')).map((each) => each.toJS() as Role);
  return roles.find(({ rules, metadata }) => rules && metadata.namespace === namespace)?.rules ?? [];
}

/** The rules of the plain manifests, divided so that the chart can confine those that are about a namespace. */
export function chartRules(): string {
  const part = (isClusterWide: boolean): Rule[] =>
    rulesIn('deploy/rbac.yaml')
      .map((rule) => ({
        ...rule,
        resources: rule.resources.filter(
          (name) => CLUSTER_WIDE.includes(name.split('/')[0] ?? '') === isClusterWide,
        ),
      }))
      .filter(({ resources }) => resources.length > 0);
  const rules = {
    cluster: part(true),
    namespaced: part(false),
    nodeLeases: rulesIn('deploy/rbac.yaml', 'kube-node-lease'),
    own: rulesIn('deploy/rbac.yaml', 'motelet-system'),
    csrApproval: rulesIn('deploy/csr-approval.yaml'),
  };
  return `# "npm run reference" makes this from deploy/rbac.yaml, which says what each rule is for.\n${stringify(rules, { aliasDuplicateObjects: false })}`;
}
