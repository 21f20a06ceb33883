import type { EdgeDevice } from '../resources/edge-device.ts';
import { GROUP } from '../resources/names.ts';
import type { Node } from './objects.ts';

const PROVIDER = 'motelet://';
/** Keeps an offline device's Node, and so its pods, from a cloud controller that does not know it. */
export const NODE_FINALIZER = `${GROUP}/device`;
export const MANAGED_ANNOTATION = `${GROUP}/managed`;

export function nodeNameOf(device: EdgeDevice): string {
  return device.spec.nodeName ?? device.metadata.name;
}

export function providerId(device: string): string {
  return PROVIDER + device;
}

export function deviceOfProviderId(id: string | undefined): string | undefined {
  return id?.startsWith(PROVIDER) ? id.slice(PROVIDER.length) : undefined;
}

/** Whether any gateway made it, also one that serves other namespaces. */
export function isDeviceNode({ metadata }: Node): boolean {
  return Boolean(metadata.annotations?.[MANAGED_ANNOTATION] ?? metadata.finalizers?.includes(NODE_FINALIZER));
}

/** The key of the device that we made this Node for; undefined if we did not make it. */
export function ownerOf(node: Node): string | undefined {
  return isDeviceNode(node) ? deviceOfProviderId(node.spec.providerID) : undefined;
}

/** Whether we made it for a device in one of these namespaces; with none given, in any. */
export function isNodeOf(namespaces: string[] | undefined, node: Node): boolean {
  const owner = ownerOf(node);
  return owner !== undefined && (namespaces?.some((each) => owner.startsWith(`${each}/`)) ?? true);
}
