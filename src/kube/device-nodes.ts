import type { EdgeDevice } from '../resources/edge-device.ts';
import { GROUP, unshadowingName } from '../resources/names.ts';
import type { Node } from './objects.ts';

const PROVIDER = 'motelet://';
/** Keeps an offline device's Node, and so its pods, from a cloud controller that does not know it. */
export const NODE_FINALIZER = `${GROUP}/device`;
export const MANAGED_ANNOTATION = `${GROUP}/managed`;

interface Named {
  metadata: { name: string };
  spec: { nodeName?: string };
  status?: EdgeDevice['status'];
}

export function askedNodeName({ metadata, spec }: Named): string {
  return spec.nodeName ?? metadata.name;
}

/** It never changes. A device that was given the very name that it asks for keeps that, whatever the name. */
export function nodeNameOf(device: Named): string {
  const asked = askedNodeName(device);
  const safe = unshadowingName(asked);
  const { conditions, assignedNodeName, nodeName } = device.status ?? {};
  return conditions && assignedNodeName === undefined && nodeName !== safe ? asked : safe;
}

/** For a new Node. GCE's autoscaler halts at an id that it cannot split into three parts, as it does its own. */
export function providerId(device: string, { areOnGce }: { areOnGce: boolean }): string {
  return PROVIDER + (areOnGce ? device.replace('/', ':') : device);
}

export function isReadableByGce({ spec }: Node): boolean {
  return spec.providerID?.slice('gce://'.length).split('/').length === 3;
}

export function deviceOfProviderId(id: string | undefined): string | undefined {
  return id?.startsWith(PROVIDER) ? id.slice(PROVIDER.length).replace(':', '/') : undefined;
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
