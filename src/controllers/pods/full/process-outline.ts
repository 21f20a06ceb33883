import type { Container, Pod } from '../../../kube/objects.ts';
import type { wire } from '../../../protocol/envelope.ts';
import { NO_ACCOUNTS_ANNOTATION } from '../../../resources/names.ts';
import { imageRunOf } from './sandbox-outline.ts';

/** The groups of a pod of processes, and whether it may name the device's. */
export function accountsOf({ metadata, spec }: Pod): Partial<wire.PodSpec.$Properties> {
  const { fsGroup, supplementalGroups = [], supplementalGroupsPolicy } = spec.securityContext ?? {};
  return {
    fsGroup,
    groups: [...new Set([fsGroup ?? [], supplementalGroups].flat())],
    strictGroups: supplementalGroupsPolicy === 'Strict' || undefined,
    noAccounts: metadata.annotations?.[NO_ACCOUNTS_ANNOTATION] === 'true' || undefined,
  };
}

/** Undefined if it asks for none. */
export function confinementOf(pod: Pod, container: Container): wire.Confinement.$Properties | undefined {
  const {
    readOnlyRoot,
    noNewPrivileges,
    addCapabilities,
    dropCapabilities = [],
  } = imageRunOf(pod, container);
  if (!readOnlyRoot && !noNewPrivileges && dropCapabilities.length === 0) return undefined;
  // As in a container, a capability that is dropped by name stays dropped.
  const keepCapabilities = addCapabilities?.filter(
    (name) => name !== 'ALL' && !dropCapabilities.includes(name),
  );
  return { readOnlyRoot, noNewPrivileges, dropCapabilities, keepCapabilities };
}
