import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { manifestsIn, RBAC_FILE, type Rule } from '../package/rbac-file.ts';

export const GATEWAY_ACCOUNT = 'motelet-gateway';

export interface Permission {
  verb: string;
  group: string;
  /** With its subresource, as in `pods/status`. */
  resource: string;
  name?: string;
  /** Undefined for the whole cluster. */
  namespace?: string;
}

function permissionsIn({ apiGroups, resources, verbs, resourceNames }: Rule): Permission[] {
  return apiGroups.flatMap((group) =>
    resources.flatMap((resource) =>
      (resourceNames ?? [undefined]).flatMap((name) =>
        verbs.map((verb) => ({ verb, group, resource, name })),
      ),
    ),
  );
}

/** All that deploy/rbac.yaml binds to the gateway's account, were the gateway in that namespace. */
export function neededPermissions(gatewayNamespace: string): Permission[] {
  const manifests = manifestsIn(RBAC_FILE);
  const bindings = manifests.filter(({ subjects }) =>
    subjects?.some(({ kind, name }) => kind === 'ServiceAccount' && name === GATEWAY_ACCOUNT),
  );
  return bindings.flatMap(({ roleRef, metadata: { namespace: boundIn } }) => {
    const role = manifests.find(
      ({ kind, metadata }) =>
        kind === roleRef?.kind &&
        metadata.name === roleRef.name &&
        (kind === 'ClusterRole' || metadata.namespace === boundIn),
    );
    const namespace = boundIn === GATEWAY_NAMESPACE ? gatewayNamespace : boundIn;
    return (role?.rules ?? []).flatMap(permissionsIn).map((permission) => ({ ...permission, namespace }));
  });
}

/** What a gateway with `--namespaces` needs instead. */
export function confined(
  permissions: Permission[],
  namespaces: string[],
  isClusterScoped: (permission: Permission) => boolean,
): Permission[] {
  return permissions.flatMap((permission) =>
    permission.namespace || isClusterScoped(permission)
      ? permission
      : namespaces.map((namespace) => ({ ...permission, namespace })),
  );
}
