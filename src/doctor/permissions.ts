import type { KubeClient } from '../kube/client.ts';
import { hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { someOf } from '../views/columns.ts';
import { confinementOf } from '../sharding/find-replicas.ts';
import { RBAC_FILE } from '../package/rbac-file.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import type { Account, Check, DoctorFlags } from './check-context.ts';
import { failure, ok, type Finding, type Remedy } from './finding.ts';
import { grantLine, rulesOf, type Rule } from './grant.ts';
import { confined, GATEWAY_ACCOUNT, neededPermissions, type Permission } from './needed-permissions.ts';

/** Only `--kubelet-csr` uses these. */
const isOptional = ({ group }: Permission): boolean => group === 'certificates.k8s.io';

/** As `<group>/<resource>`. A group that has no v1 is ours, which has none. */
async function clusterScopedIn(client: KubeClient, group: string): Promise<string[]> {
  type Discovery = { resources: { name: string; namespaced: boolean }[] };
  const found = await ignoring([NOT_FOUND], client.get<Discovery>(group ? `/apis/${group}/v1` : '/api/v1'));
  return (found?.resources ?? []).flatMap(({ name, namespaced }) => (namespaced ? [] : `${group}/${name}`));
}

async function permissionsFor(client: KubeClient, flags: DoctorFlags): Promise<Permission[]> {
  const permissions = neededPermissions(flags.gatewayNamespace);
  if (!flags.namespaces) return permissions;
  const groups = [...new Set(permissions.map(({ group }) => group))];
  const scoped = (await Promise.all(groups.map((group) => clusterScopedIn(client, group)))).flat();
  return confined(permissions, flags.namespaces, ({ group, resource }) =>
    scoped.includes(`${group}/${resource}`),
  );
}

async function isAllowed(
  client: KubeClient,
  { namespace, name }: Required<Account>,
  permission: Permission,
): Promise<boolean> {
  const [resource, subresource] = permission.resource.split('/');
  const spec = {
    user: `system:serviceaccount:${namespace}:${name}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
    resourceAttributes: { ...permission, resource, subresource },
  };
  // A review is only a question: nothing is stored.
  const review = await client.create<{ status: { allowed: boolean } }>(pathOf('subjectaccessreviews'), {
    spec,
  });
  return review.status.allowed;
}

/** Undefined unless deploy/rbac.yaml is for this very gateway. */
function stockRemedy(flags: DoctorFlags, { namespace, name }: Required<Account>): Remedy | undefined {
  const isStock =
    name === GATEWAY_ACCOUNT &&
    [namespace, flags.gatewayNamespace].every((each) => each === GATEWAY_NAMESPACE);
  if (!isStock || flags.namespaces) return undefined;
  return {
    fix: "Upgrade the Helm chart; if no gateway is live and it has --namespaces, give this command the same. Without Helm, apply this release's permissions:",
    commands: [clusterLine(flags, 'kubectl', 'apply', '-f', RBAC_FILE)],
  };
}

function describeRule({ verbs, resources, resourceNames = [''] }: Rule): string {
  return `${verbs.join('/')} ${resources[0]} ${resourceNames[0]}`.trim();
}

function describeDenied(flags: DoctorFlags, account: Required<Account>, denied: Permission[]): Finding[] {
  return [...new Set(denied.map(({ namespace }) => namespace))].map((namespace) => {
    const rules = rulesOf(denied.filter((permission) => permission.namespace === namespace));
    const where = namespace ? `in ${namespace}` : 'across the cluster';
    return failure(
      `${account.namespace}/${account.name} may not, ${where}: ${someOf(rules.map(describeRule), 5)}`,
      stockRemedy(flags, account) ?? {
        fix: 'Grant what it lacks:',
        commands: [grantLine(flags, account, rules, namespace)],
      },
    );
  });
}

export const checkPermissions: Check = async ({ client, flags: given, replicas }) => {
  const served = confinementOf(await replicas().catch(() => []));
  const flags = { ...given, namespaces: given.namespaces ?? served };
  const { namespace = flags.gatewayNamespace, name = GATEWAY_ACCOUNT } = flags.serviceAccount ?? {};
  const account = { namespace, name };
  const isMissing = await client.get(pathOf('serviceaccounts', account)).then(
    () => false,
    (error: unknown) => hasStatus(error, NOT_FOUND),
  );
  if (isMissing)
    return [
      failure(`there is no service account ${namespace}/${name}`, {
        fix: "Name the gateway's with --service-account, or install the Helm chart. Without Helm, create it:",
        commands: stockRemedy(flags, account)?.commands ?? [
          clusterLine(flags, 'kubectl', 'create', 'serviceaccount', name, '-n', namespace),
        ],
      }),
    ];
  const permissions = await permissionsFor(client, flags);
  const verdicts = await Promise.all(permissions.map((permission) => isAllowed(client, account, permission)));
  const denied = permissions.filter((_, at) => !verdicts[at]);
  const essential = denied.filter((permission) => !isOptional(permission));
  if (essential.length > 0) return describeDenied(flags, account, essential);
  return [
    ok(
      `${namespace}/${name} has all that it needs${denied.length > 0 ? ', unless it has --kubelet-csr' : ''}`,
    ),
  ];
};
