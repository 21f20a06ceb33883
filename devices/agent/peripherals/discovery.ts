import { createHash } from 'node:crypto';
import { type Attached, devicesMatching, serialPorts, usbDevices } from './attached-devices.ts';
import type { Connector } from './driver-kit/driver.ts';

export interface DiscoveryRule {
  class: string;
  kind: 'serial' | 'usb' | 'path';
  /** Four lower-case hexadecimal digits each. */
  vendor?: string;
  product?: string;
  glob?: string;
}

export interface Discovered {
  id: string;
  class: string;
  connector: Connector;
}

const MAX_ID_LENGTH = 40;
const HASH_LENGTH = 8;
const MAX_CLASS_LENGTH = MAX_ID_LENGTH - HASH_LENGTH - 1;

export function parseDiscoveryRule(text: string): DiscoveryRule {
  const refusal = (reason: string): Error => new Error(`discovery rule ${JSON.stringify(text)}: ${reason}`);
  const [, name = '', what] = /^([^=]*)=(.*)$/.exec(text) ?? [];
  const forms = 'write CLASS=serial, CLASS=serial:VID[:PID], CLASS=usb:VID[:PID] or CLASS=/PATH';
  if (what === undefined) throw refusal(forms);
  if (!/^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(name) || name.length > MAX_CLASS_LENGTH)
    throw refusal(`the class must be a DNS label of at most ${MAX_CLASS_LENGTH} characters`);
  if (what.startsWith('/')) {
    if (/\*\*|\/\.\.(\/|$)/.test(what)) throw refusal('the path may have * but neither ** nor ..');
    return { class: name, kind: 'path', glob: what };
  }
  if (what === 'serial') return { class: name, kind: 'serial' };
  const [, kind, vendor, product] =
    /^(serial|usb):([\da-f]{4})(?::([\da-f]{4}))?$/.exec(what.toLowerCase()) ?? [];
  if (kind !== 'serial' && kind !== 'usb') throw refusal(`${forms}; VID and PID are four hexadecimal digits`);
  return { class: name, kind, vendor, product };
}

/** What is plugged in now, by id. A device that several rules match belongs to the first. Never throws. */
export function discover(rules: DiscoveryRule[], sysfs = '/sys'): Discovered[] {
  const found = new Map<string, Attached & { class: string }>();
  for (const rule of rules)
    for (const device of matching(rule, sysfs))
      if (!found.has(device.realPath)) found.set(device.realPath, { ...device, class: rule.class });

  const devices = [...found.values()];
  return devices
    .map((device) => {
      // Cheap adapters all have the same serial number.
      const others = devices.filter((other) => other !== device && other.class === device.class);
      const identity = device.identities.find(
        (one) => !others.some((other) => other.identities.includes(one)),
      );
      return {
        id: idOf(device.class, identity ?? device.path),
        class: device.class,
        connector: { method: 'device', target: device.path, params: {} },
      };
    })
    .sort((a, b) => (a.id < b.id ? -1 : 1));
}

function matching({ kind, glob = '', vendor, product }: DiscoveryRule, sysfs: string): Attached[] {
  if (kind === 'path') return devicesMatching(glob, sysfs);
  return (kind === 'serial' ? serialPorts(sysfs) : usbDevices(sysfs)).filter(
    (device) => (vendor ?? device.vendor) === device.vendor && (product ?? device.product) === device.product,
  );
}

/** The class, as much of the identity's last part as fits, and a hash of all of it. */
function idOf(name: string, identity: string): string {
  const hash = createHash('sha256').update(identity).digest('hex').slice(0, HASH_LENGTH);
  const readable = identity.slice(identity.lastIndexOf('/') + 1).toLowerCase();
  const words = readable.match(/[a-z\d]+/g) ?? [];
  return `${[name, ...words].join('-').slice(0, MAX_CLASS_LENGTH).replace(/-$/, '')}-${hash}`;
}
