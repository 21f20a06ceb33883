import { stringify } from 'yaml';
import { packageFile } from '../../package/package-file.ts';
import { manifestsIn, RBAC_FILE, type Rule } from '../../package/rbac-file.ts';

const CLUSTER_WIDE = [
  'nodes',
  'namespaces',
  'runtimeclasses',
  'persistentvolumes',
  'tokenreviews',
  'subjectaccessreviews',
  'certificatesigningrequests',
];

function rulesIn(file: string, namespace?: string): Rule[] {
  return (
    manifestsIn(file).find(({ rules, metadata }) => rules && metadata.namespace === namespace)?.rules ?? []
  );
}

/** Those that nothing is bound to. The chart puts its release's name before theirs. */
function userRoles(): object[] {
  const manifests = manifestsIn(RBAC_FILE);
  return manifests
    .filter(
      ({ kind, metadata }) =>
        kind === 'ClusterRole' && !manifests.some(({ roleRef }) => roleRef?.name === metadata.name),
    )
    .map(({ metadata: { name, labels = {} }, rules }) => ({
      name: name.replace(/^motelet-/, ''),
      labels,
      rules,
    }));
}

const specOf = (wanted: string): object | undefined =>
  manifestsIn(RBAC_FILE).find(({ kind }) => kind === wanted)?.spec;

/** The rules of the plain manifests, divided so that the chart can confine those that are about a namespace. */
export function chartRules(): string {
  const part = (isClusterWide: boolean): Rule[] =>
    rulesIn(RBAC_FILE)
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
    nodeLeases: rulesIn(RBAC_FILE, 'kube-node-lease'),
    own: rulesIn(RBAC_FILE, 'motelet-system'),
    csrApproval: rulesIn(packageFile('deploy/csr-approval.yaml')),
    userRoles: userRoles(),
    nodeRange: {
      policy: specOf('ValidatingAdmissionPolicy'),
      binding: specOf('ValidatingAdmissionPolicyBinding'),
    },
  };
  return `# "npm run reference" makes this from deploy/rbac.yaml, which says what each rule is for.\n${stringify(rules, { aliasDuplicateObjects: false })}`;
}
