import type { ExpectedDialect } from '../broker/auth-hooks.ts';
import type { Cause } from '../formats/cause.ts';
import { keyOf } from '../kube/objects.ts';
import { defaultTopicNamespace } from '../protocol/vocabulary.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { isStockDialect, isStockDevice } from '../resources/stock-dialects.ts';

/** How a session came about. */
export interface Opening {
  isStock: boolean;
  /** What its EdgeDevice named then. */
  dialect: string | undefined;
}

/** What the spec alone says. Topics of its own choosing, or a peer's, are those of our protocol. */
function specifiedDialect(device: EdgeDevice): ExpectedDialect {
  const { spec } = device;
  const { dialect, topicNamespace } = spec.connectivity.mqtt;
  if (isStockDialect(dialect)) return 'stock';
  const hasOwnTopics = topicNamespace && topicNamespace !== defaultTopicNamespace(keyOf(device));
  return dialect || hasOwnTopics || spec.peer || spec.borrowed ? 'motelet' : undefined;
}

/** Why a session no longer fits its EdgeDevice, if so. */
export function dialectChange({ isStock, dialect }: Opening, device: EdgeDevice): Cause | undefined {
  const current = device.spec.connectivity.mqtt.dialect;
  if (current === dialect && !(isStock && specifiedDialect(device) === 'motelet')) return undefined;
  const now = current ?? specifiedDialect(device);
  const message = `its dialect is now ${now ? `"${now}"` : 'recognised from its topics'}`;
  return { reason: 'DialectChanged', message };
}

function wasLastNative({ presence, isOwned, status, device }: VirtualNode): boolean {
  // What a short session has said may not be stored yet.
  const agent = isOwned && status.agent !== undefined ? status.agent : device.status?.agent;
  return presence.state !== 'unseen' && !isStockDevice(agent);
}

function isConnectedElsewhere({ ownership, device }: VirtualNode): boolean {
  const { connected, wakeBy } = device.status?.connection ?? {};
  return ownership.state === 'theirs' && connected === true && !wakeBy;
}

/** `open` is of the session that it has on this replica, if any. */
export function expectedDialect(virtual: VirtualNode, open: Opening | undefined): ExpectedDialect {
  const specified = specifiedDialect(virtual.device);
  if (specified) return specified;
  if (open) return open.isStock ? undefined : 'openNative';
  if (!wasLastNative(virtual)) return undefined;
  return isConnectedElsewhere(virtual) ? 'openNative' : 'lastNative';
}
