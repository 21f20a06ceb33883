// Lists device files from sysfs, without opening any. Whatever is unplugged midway is left out.
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { nameMatches, namesIn } from './glob.ts';

export interface Attached {
  path: string;
  realPath: string;
  vendor?: string;
  product?: string;
  /** What it is known by, the most lasting first. The part after the last slash is for people to read. */
  identities: string[];
}

type UsbFacts = Omit<Attached, 'path' | 'realPath'>;

/** Only those on USB: the kernel lists built-in ports whether or not they exist. */
export function serialPorts(sysfs: string): Attached[] {
  const directory = join(sysfs, 'class/tty');
  return entriesOf(directory).flatMap((name) => {
    const usb = usbFacts(join(directory, name));
    return usb ? [{ ...usb, path: `/dev/${name}`, realPath: `/dev/${name}` }] : [];
  });
}

export function usbDevices(sysfs: string): Attached[] {
  const directory = join(sysfs, 'bus/usb/devices');
  return entriesOf(directory).flatMap((name) => {
    const numbers = ['busnum', 'devnum'].map((file) =>
      attribute(join(directory, name), file)?.padStart(3, '0'),
    );
    const usb = numbers.every(Boolean) && usbFacts(join(directory, name));
    const path = `/dev/bus/usb/${numbers.join('/')}`;
    return usb ? [{ ...usb, path, realPath: path }] : [];
  });
}

export function devicesMatching(glob: string, sysfs: string): Attached[] {
  return expand(glob).flatMap((path) => {
    const stats = orNothing(() => statSync(path));
    const realPath = orNothing(() => realpathSync.native(path));
    if (!realPath || !(stats?.isCharacterDevice() || stats?.isBlockDevice())) return [];
    const major = (stats.rdev >>> 8) & 0xfff;
    const minor = (stats.rdev & 0xff) | ((stats.rdev >>> 12) & 0xfff00);
    const usb = usbFacts(join(sysfs, 'dev', stats.isBlockDevice() ? 'block' : 'char', `${major}:${minor}`));
    return [{ identities: [], ...usb, path, realPath }];
  });
}

function expand(glob: string): string[] {
  const within = (directory: string, pattern: string): string[] =>
    pattern.includes('*') ? entriesOf(directory).filter((name) => nameMatches(pattern, name)) : [pattern];
  return namesIn(glob).reduce(
    (paths, pattern) => paths.flatMap((path) => within(path, pattern).map((name) => join(path, name))),
    ['/'],
  );
}

/** Climbs from an entry of sysfs to the USB device that it is a part of. */
function usbFacts(entry: string): UsbFacts | undefined {
  let directory = orNothing(() => realpathSync.native(entry)) ?? '';
  // Tells apart the ports of one adapter, and the nodes of one camera.
  const part: (string | undefined)[] = [];
  for (; /\/usb\d+(\/|$)/.test(directory); directory = dirname(directory)) {
    const vendor = attribute(directory, 'idVendor');
    if (vendor === undefined) {
      part.push(
        ...['index', 'port_number', 'partition', 'bInterfaceNumber'].map((file) =>
          attribute(directory, file),
        ),
      );
      continue;
    }
    const product = attribute(directory, 'idProduct');
    const serial = attribute(directory, 'serial');
    const model = [vendor, product, ...part.filter(Boolean)].join(':');
    // The bus's number depends on the order of probing at boot. Its controller's name does not.
    const controller = basename(directory.replace(/\/usb\d+(\/.*)?$/, ''));
    const port = `${model}/${controller}/port-${basename(directory).replace(/^\d+-/, '')}`;
    return { vendor, product, identities: serial ? [`${model}/${serial}`, port] : [port] };
  }
  return undefined;
}

function entriesOf(directory: string): string[] {
  return orNothing(() => readdirSync(directory).sort()) ?? [];
}

function attribute(directory: string, name: string): string | undefined {
  return orNothing(() => readFileSync(join(directory, name), 'utf8').trim());
}

function orNothing<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
