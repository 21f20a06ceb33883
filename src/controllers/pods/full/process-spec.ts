import type { Container, Pod } from '../../../kube/objects.ts';
import { NO_ACCOUNTS_ANNOTATION } from '../../../resources/names.ts';
import { imageSettingsOf } from './sandbox-spec.ts';
import type { Confinement, PodSpec } from '../../../session/pod-spec.ts';

/** The groups of a pod of processes, and whether it may name the device's. */
export function accountsOf({
  metadata,
  spec,
}: Pod): Pick<PodSpec, 'fsGroup' | 'groups' | 'strictGroups' | 'noAccounts'> {
  const { fsGroup, supplementalGroups = [], supplementalGroupsPolicy } = spec.securityContext ?? {};
  return {
    fsGroup,
    groups: [...new Set([fsGroup ?? [], supplementalGroups].flat())],
    strictGroups: supplementalGroupsPolicy === 'Strict',
    noAccounts: metadata.annotations?.[NO_ACCOUNTS_ANNOTATION] === 'true',
  };
}

/** Undefined if it asks for none. */
export function confinementOf(pod: Pod, container: Container): Confinement | undefined {
  const { readOnlyRoot, noNewPrivileges, addCapabilities, dropCapabilities } = imageSettingsOf(
    pod,
    container,
  );
  if (!readOnlyRoot && !noNewPrivileges && dropCapabilities.length === 0) return undefined;
  // As in a container, a capability that is dropped by name stays dropped.
  const keepCapabilities = addCapabilities.filter(
    (name) => name !== 'ALL' && !dropCapabilities.includes(name),
  );
  return { readOnlyRoot, noNewPrivileges, dropCapabilities, keepCapabilities };
}
