import { STOCK_LIMITS } from '../limits.ts';
import type { ThingDescription } from '../thing.ts';
import { type Config, pythonText } from './config/config.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';

export type DeviceFacts = Pick<ThingDescription, 'name' | 'manufacturer' | 'model' | 'version' | 'isBridged'>;

/** A config's `device`. */
export interface DeviceInfo {
  identifiers: string[];
  /** Such as `mac 02:00:00:ab:cd:ef`. */
  connections: string[];
  /** Only those that it gives: a later config may name the device and say no more. */
  facts: DeviceFacts;
}

function idsOf(items: unknown[]): string[] {
  return items
    .slice(0, DISCOVERY_LIMITS.identifiersOfDevice)
    .map((item) => (Array.isArray(item) ? item.map(pythonText).join(' ') : (pythonText(item) ?? '')))
    .filter((id) => id !== '');
}

export function deviceInfoOf(config: Config): DeviceInfo {
  if (!config.has('device')) return { identifiers: [], connections: [], facts: {} };
  const device = config.child(config.get('device'), 'device');
  const text = (key: string): string | undefined =>
    pythonText(device.get(key))?.slice(0, STOCK_LIMITS.idLength) || undefined;
  const facts = Object.entries({
    name: text('name'),
    manufacturer: text('manufacturer'),
    // Zigbee2MQTT's `model` is a sentence.
    model: text('model_id') ?? text('model'),
    version: text('sw_version'),
    isBridged: text('via_device') ? true : undefined,
  });
  return {
    identifiers: idsOf(device.list('identifiers')),
    connections: idsOf(device.list('connections')),
    facts: Object.fromEntries(facts.filter(([, value]) => value !== undefined)),
  };
}
