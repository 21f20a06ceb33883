import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { discover, parseDiscoveryRule } from '../../devices/agent/peripherals/discovery.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('discovery');

interface Adapter {
  /** Such as 1-2: the bus, and the port. */
  at: string;
  ttys: string[];
  serial?: string;
  product?: string;
}

/** Laid out as the kernel does for USB serial adapters. */
function sysfsWith(...adapters: Adapter[]) {
  const sysfs = scratchDirectory();
  function put(directory: string, attributes: Record<string, string | number | undefined>, link: string) {
    for (const path of [directory, dirname(link)]) mkdirSync(join(sysfs, path), { recursive: true });
    for (const [name, value] of Object.entries(attributes))
      if (value !== undefined) writeFileSync(join(sysfs, directory, name), `${value}\n`);
    symlinkSync(join(sysfs, directory), join(sysfs, link));
  }
  put('devices/platform/serial8250/tty/ttyS0', {}, 'class/tty/ttyS0');
  for (const [index, { at, ttys, serial, product = '6001' }] of adapters.entries()) {
    const device = `devices/pci0000:00/0000:00:14.0/usb${at[0]}/${at}`;
    const attributes = { idVendor: '0403', idProduct: product, serial, busnum: at[0], devnum: index + 2 };
    put(device, attributes, `bus/usb/devices/${at}`);
    for (const [number, tty] of ttys.entries()) {
      const name = `${at}:1.${number}`;
      put(`${device}/${name}`, { bInterfaceNumber: `0${number}` }, `bus/usb/devices/${name}`);
      put(`${device}/${name}/${tty}/tty/${tty}`, {}, `class/tty/${tty}`);
    }
  }
  return sysfs;
}

function find(sysfs: string, ...rules: string[]) {
  const found = discover(rules.map(parseDiscoveryRule), sysfs);
  const ids = found.map(({ id }) => id);
  assert.deepEqual(ids, [...new Set(ids)].sort());
  for (const { id, class: name, connector } of found) {
    assert.match(id, /^(?!.*--)[a-z\d-]{1,39}[a-z\d]$/);
    assert.ok(id.startsWith(`${name}-`));
    assert.equal(connector.method, 'device');
  }
  return Object.fromEntries(found.map(({ id, connector }) => [connector.target, id]));
}

test('a rule that makes no sense is refused in one line', () => {
  const texts = [
    '',
    'serial',
    'Cam=serial',
    '=serial',
    'a=usb',
    'a=usb:403',
    'a=video*',
    'a=/dev/**',
    'a=serial\n',
  ];
  for (const text of [...texts, `${'a'.repeat(32)}=serial`])
    assert.throws(() => parseDiscoveryRule(text), /^Error: discovery rule .+$/);
});

test('rules pick by vendor and product, and the first to match wins', () => {
  const sysfs = sysfsWith(
    { at: '1-1', ttys: ['ttyUSB0'], serial: 'A5' },
    { at: '1-2', ttys: ['ttyACM0'], product: 'ea60' },
  );
  const found = find(sysfs, 'gps=serial:0403:EA60', 'meter=serial');
  assert.deepEqual(Object.keys(found), ['/dev/ttyACM0', '/dev/ttyUSB0']);
  assert.match(Object.values(found).join(' '), /^gps-port-2-\w{8} meter-a5-\w{8}$/);
  assert.deepEqual(Object.keys(find(sysfs, 'key=usb:0403:6001')), ['/dev/bus/usb/001/002']);
  assert.deepEqual(find(sysfs, 'a=usb:1234', 'b=serial:1234'), {});
});

test('an id follows the serial number, or else the port', () => {
  const before = sysfsWith({ at: '1-1', ttys: ['ttyUSB0'], serial: 'A5' }, { at: '1-2', ttys: ['ttyUSB1'] });
  const after = sysfsWith({ at: '2-2', ttys: ['ttyUSB0'] }, { at: '2-4.1', ttys: ['ttyUSB1'], serial: 'A5' });
  const first = find(before, 'a=serial');
  const second = find(after, 'a=serial');
  assert.deepEqual(second, { '/dev/ttyUSB0': first['/dev/ttyUSB1'], '/dev/ttyUSB1': first['/dev/ttyUSB0'] });
});

test('clones, the ports of one adapter and long names all get ids of their own', () => {
  const serial = `Ünï ${'long '.repeat(20)}`;
  const sysfs = sysfsWith(
    { at: '1-1', ttys: ['ttyUSB0', 'ttyUSB1'], serial },
    { at: '1-2', ttys: ['ttyUSB2'], serial },
  );
  for (const name of ['a', 'a'.repeat(30), 'a'.repeat(31)])
    assert.equal(Object.keys(find(sysfs, `${name}=serial`)).length, 3);
});

test('a glob finds device files only, each once, and knows those on USB by their serial number', () => {
  const dev = scratchDirectory();
  const sysfs = sysfsWith({ at: '1-1', ttys: ['ttyUSB0'], serial: 'CAM7' });
  const links = { video0: '/dev/null', video1: '/dev/zero', video2: '/dev/null', video3: join(dev, 'gone') };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(dev, name));
  writeFileSync(join(dev, 'video.txt'), '');
  mkdirSync(join(sysfs, 'dev/char'), { recursive: true });
  symlinkSync(join(sysfs, 'class/tty/ttyUSB0'), join(sysfs, 'dev/char/1:3'));
  const found = find(sysfs, `camera=${dev}/video*`);
  assert.deepEqual(Object.keys(found), [join(dev, 'video0'), join(dev, 'video1')]);
  assert.match(Object.values(found).join(' '), /^camera-cam7-\w{8} camera-video1-\w{8}$/);
});

test('without sysfs there is nothing, and no error', () => {
  const absent = join(scratchDirectory(), 'absent');
  assert.deepEqual(find(absent, 'a=serial', 'b=usb:0403', `c=${absent}/*/*`), {});
});

test.run();
