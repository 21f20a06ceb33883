import type { KubeObject } from '../../kube/objects.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { DEVICE_NAMESPACES_ANNOTATION } from '../../resources/names.ts';
import type { Cause } from '../../formats/cause.ts';

/** Why the device may not run pods of this namespace, if so. Both sides must consent. */
export function tenancyObstacle(
  device: EdgeDevice,
  name: string,
  namespace: KubeObject | undefined,
): Cause | undefined {
  const home = device.metadata.namespace;
  const reason = 'NamespaceNotAllowed';
  if (name === home) return undefined;
  if (!device.spec.pod.allowedNamespaces.includes(name)) {
    return { reason, message: `the device's spec.pod.allowedNamespaces does not list "${name}"` };
  }
  const consented = namespace?.metadata.annotations?.[DEVICE_NAMESPACES_ANNOTATION]?.split(',') ?? [];
  if (consented.some((each) => each.trim() === home)) return undefined;
  return {
    reason,
    message: `the annotation ${DEVICE_NAMESPACES_ANNOTATION} of Namespace "${name}" does not list "${home}"`,
  };
}
