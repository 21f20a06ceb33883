import type { Node } from '../kube/objects.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { ExtInfoEntry } from '../session/ext-info.ts';
import type { ImageReport } from '../session/images.ts';
import type { NodeInfo } from '../session/node-info.ts';
import { applyExtInfo, type ExtInfo } from './ext-info.ts';
import { managedOn, setByOthers } from './managed-keys.ts';

/** The latest of each thing that a device has reported. What it has not is read from its Node. */
export interface StatusCache extends Readonly<
  Pick<NodeInfo, 'system' | 'capacity' | 'health' | 'engine' | 'checks' | 'standby' | 'offer' | 'mqtt'>
> {
  /** Null for a device that was asked and announced nothing. */
  readonly agent?: NodeInfo['agent'] | null;
  /** Null for a device that was asked and reserves nothing. */
  readonly reserved?: NodeInfo['reserved'] | null;
  /** As it has declared; 0 if it has not. */
  readonly wakeIntervalSeconds: number;
  readonly extInfo?: ExtInfo;
  readonly images?: { hash: string; list: ImageReport[] };
}

export const NO_STATUS: StatusCache = { wakeIntervalSeconds: 0 };

/** In a full report, the lack of one of these parts means that the device has none. */
function forgetOptionalParts(status: StatusCache, { agent, reserved, mqtt }: NodeInfo): StatusCache {
  const none = { engine: undefined, checks: undefined, standby: undefined, wakeIntervalSeconds: 0 };
  return { ...status, ...none, mqtt, agent: agent ?? null, reserved: reserved ?? null };
}

export function withNodeInfo(status: StatusCache, info: NodeInfo, isFull: boolean): StatusCache {
  const known = isFull ? forgetOptionalParts(status, info) : status;
  return {
    ...known,
    agent: info.agent ?? known.agent,
    mqtt: info.mqtt ?? known.mqtt,
    system: info.system ?? known.system,
    capacity: info.capacity ?? known.capacity,
    health: info.health ?? known.health,
    engine: info.engine ?? known.engine,
    checks: info.checks ?? known.checks,
    standby: info.standby ?? known.standby,
    offer: info.offer ?? known.offer,
    wakeIntervalSeconds: info.wakeIntervalSeconds ?? known.wakeIntervalSeconds,
  };
}

export function extInfoOf(status: StatusCache, node: Node | undefined): ExtInfo {
  return status.extInfo ?? managedOn(node).extInfo;
}

/** Applied once, as it arrives, so that a write that is retried does not add twice. Throws an ExtInfoError. */
export function withExtInfo(
  status: StatusCache,
  entries: ExtInfoEntry[],
  device: EdgeDevice,
  node: Node | undefined,
): StatusCache {
  const others = { labels: setByOthers(node, 'labels'), annotations: setByOthers(node, 'annotations') };
  const extInfo = applyExtInfo(
    entries,
    extInfoOf(status, node),
    (field, key) => Object.hasOwn(others[field], key) || Object.hasOwn(device.spec.node[field], key),
  );
  return { ...status, extInfo };
}

/** The hash of the device's list of images, if that is not the list that we have. */
export function missingImagesHash({ engine, images }: StatusCache): string | undefined {
  return engine?.imagesHash === images?.hash ? undefined : engine?.imagesHash;
}
