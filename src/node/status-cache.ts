import type { Node } from '../kube/objects.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { applyExtInfo, type ExtInfo } from './ext-info.ts';
import { managedOn, setByOthers } from './managed-keys.ts';
import type { NodeInfo } from '../session/node-info.ts';
import type { ImageReport } from '../session/images.ts';
import type { ExtInfoEntry } from '../session/ext-info.ts';

const REPLACED_PARTS = [
  'system',
  'capacity',
  'health',
  'engine',
  'checks',
  'standby',
  'offer',
  'wakeIntervalSeconds',
] as const;

/** The latest of each thing that a device has reported. What it has not is read from its Node. */
export class StatusCache {
  system: NodeInfo['system'];
  capacity: NodeInfo['capacity'];
  health: NodeInfo['health'];
  /** Null for a device that was asked and announced nothing. */
  agent: NodeInfo['agent'] | null;
  extInfo: ExtInfo | undefined;
  engine: NodeInfo['engine'];
  checks: NodeInfo['checks'];
  standby: NodeInfo['standby'];
  offer: NodeInfo['offer'];
  /** Null for a device that was asked and reserves nothing. */
  reserved: NodeInfo['reserved'] | null;
  /** As it has declared; 0 if it has not. */
  wakeIntervalSeconds = 0;
  images: { hash: string; list: ImageReport[] } | undefined;

  update(report: NodeInfo, isFull: boolean): void {
    if (isFull) {
      this.engine = this.checks = this.standby = undefined;
      this.wakeIntervalSeconds = 0;
      this.agent = report.agent ?? null;
      this.reserved = report.reserved ?? null;
    }
    for (const part of REPLACED_PARTS) Object.assign(this, { [part]: report[part] ?? this[part] });
  }

  /** Applied once, as it arrives, so that a write that is retried does not add twice. */
  applyExtInfo(entries: ExtInfoEntry[], device: EdgeDevice, node: Node | undefined): void {
    const others = { labels: setByOthers(node, 'labels'), annotations: setByOthers(node, 'annotations') };
    this.extInfo = applyExtInfo(
      entries,
      this.extInfo ?? managedOn(node).extInfo,
      (field, key) => Object.hasOwn(others[field], key) || Object.hasOwn(device.spec.node[field], key),
    );
  }
}
