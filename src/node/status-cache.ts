import type { Node } from '../kube/objects.ts';
import type { ImageReport } from '../dialects/motelet/engine-report.ts';
import type { StatusReport } from '../dialects/motelet/status-report.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { applyExtInfo, type ExtInfo } from './ext-info.ts';
import { managedOn, setByOthers } from './managed-keys.ts';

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
  system: StatusReport['system'];
  capacity: StatusReport['capacity'];
  health: StatusReport['health'];
  /** Null for a device that was asked and announced nothing. */
  agent: StatusReport['agent'] | null;
  extInfo: ExtInfo | undefined;
  engine: StatusReport['engine'];
  checks: StatusReport['checks'];
  standby: StatusReport['standby'];
  offer: StatusReport['offer'];
  /** Null for a device that was asked and reserves nothing. */
  reserved: StatusReport['reserved'] | null;
  /** As it has declared; 0 if it has not. */
  wakeIntervalSeconds = 0;
  images: { hash: string; list: ImageReport[] } | undefined;

  update(report: StatusReport, isFull: boolean): void {
    if (isFull) {
      this.engine = this.checks = this.standby = undefined;
      this.wakeIntervalSeconds = 0;
      this.agent = report.agent ?? null;
      this.reserved = report.reserved ?? null;
    }
    for (const part of REPLACED_PARTS) Object.assign(this, { [part]: report[part] ?? this[part] });
  }

  /** Applied once, as it arrives, so that a write that is retried does not add twice. */
  applyExtInfo(
    entries: NonNullable<StatusReport['extInfo']>,
    device: EdgeDevice,
    node: Node | undefined,
  ): void {
    const others = { labels: setByOthers(node, 'labels'), annotations: setByOthers(node, 'annotations') };
    this.extInfo = applyExtInfo(
      entries,
      this.extInfo ?? managedOn(node).extInfo,
      (field, key) => Object.hasOwn(others[field], key) || Object.hasOwn(device.spec.node[field], key),
    );
  }
}
