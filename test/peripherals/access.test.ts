import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { accessFor } from '../../devices/agent/peripherals/access.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { NOTHING } from './driver-bench.ts';

const test = suite("the owner's access rules");

const root = scratchDirectory();
const CHIP = '/sys/devices/i2c/hwmon/hwmon0';
const PIN = '/sys/devices/soc/gpio/gpio17';
const FILES = [
  `${CHIP}/temp1_input`,
  `${PIN}/value`,
  '/sys/devices/i2c/name',
  '/sys/devices/rtc/hwmon/hwmon1/name',
];
const LINKS = {
  '/sys/class/hwmon/hwmon0': '../../devices/i2c/hwmon/hwmon0',
  '/sys/class/hwmon/hwmon1': '../../devices/rtc/hwmon/hwmon1',
  '/sys/class/gpio/gpio17': '../../devices/soc/gpio/gpio17',
  [`${CHIP}/device`]: '../../../i2c',
  [`${CHIP}/subsystem`]: '../../../../class/hwmon',
  [`${CHIP}/alias`]: 'temp1_input',
  '/dev/serial/by-id/usb-FTDI': '/dev/null',
  '/dev/serial/by-id/file': '../../../etc/secret',
  '/dev/shm/planted': '/dev/null',
  '/srv/data/inside': 'a/value',
  '/srv/data/outside': '../../etc/secret',
  '/srv/data/dangling': '../../etc/absent',
  '/srv/data/loop': 'loop',
  '/srv/data/b/value': '../../../etc/secret',
  '/srv/named': '../etc',
};
for (const path of [
  ...FILES,
  '/etc/secret',
  '/srv/data/a/value',
  '/srv/data2/value',
  ...Object.keys(LINKS),
]) {
  mkdirSync(dirname(root + path), { recursive: true });
  if (LINKS[path]) symlinkSync(LINKS[path], root + path);
  else writeFileSync(root + path, '');
}

function resolve(rule: string, path: string) {
  return accessFor({ ...NOTHING, paths: [root + rule] }, () => false, root)
    .path(root + path)
    .replace(root, '');
}

test('nothing is allowed by default, but for what has been discovered', async () => {
  const camera = join(root, 'dev/shm/planted');
  const access = accessFor(NOTHING, (path) => path === camera);
  assert.throws(() => access.path(join(root, 'etc/secret')), /--peripheral-path/);
  assert.throws(() => access.program('toString'), /--peripheral-program NAME=COMMAND/);
  await assert.rejects(access.host('127.0.0.1', 502), /--peripheral-host/);
  assert.equal(access.path(camera), '/dev/null');
});

test('globs, directories and the links of sysfs and udev lead to real paths', () => {
  for (const [rule, path, real = path] of [
    ['/srv/data', '/srv/data/a/value'],
    ['/srv/d*a/*/value', '/srv/data/a/value'],
    ['/srv/**/value', '/srv/data/a/value'],
    ['/srv/data/', '/srv//data/./inside', '/srv/data/a/value'],
    ['/srv/named', '/srv/named/secret', '/etc/secret'],
    ['/sys/class/hwmon/*', '/sys/class/hwmon/hwmon0/temp1_input', `${CHIP}/temp1_input`],
    ['/sys/class/hwmon/*', '/sys/class/hwmon/hwmon0/alias', `${CHIP}/temp1_input`],
    ['/sys/class/hwmon/*/device/name', '/sys/class/hwmon/hwmon0/device/name', '/sys/devices/i2c/name'],
    ['/sys/class/gpio', '/sys/class/gpio/gpio17/value', `${PIN}/value`],
    ['/dev/serial/by-id/*', '/dev/serial/by-id/usb-FTDI', '/dev/null'],
  ] as [string, string, string?][])
    assert.equal(resolve(rule, path), real);
});

test('neither .. nor a link leads out, and a refusal does not tell what exists', () => {
  for (const [rule, path] of [
    ['/srv/data', '/srv/data2/value'],
    ['/srv/data', '/srv'],
    ['/srv/data', '/etc/absent'],
    ['/srv/data', '/srv/data/../../etc/secret'],
    ['/srv/data', '/srv/data/outside'],
    ['/srv/data', '/srv/data/dangling'],
    ['/srv/data', '/srv/data/loop'],
    ['/srv/data/*', '/srv/data/outside'],
    ['/srv/data/*/value', '/srv/data/b/value'],
    ['/srv/*/value', '/srv/data/a/value'],
    ['/sys/class/hwmon/*', '/sys/class/hwmon/hwmon0/device/name'],
    ['/sys/class/hwmon/*', '/sys/class/hwmon/hwmon0/device/absent'],
    ['/sys/class/hwmon/*/*', '/sys/class/hwmon/hwmon0/device/name'],
    ['/sys/class/hwmon/**', '/sys/class/hwmon/hwmon0/device/name'],
    ['/sys/class/hwmon/hwmon0', '/sys/class/hwmon/hwmon0/subsystem/hwmon1/name'],
    ['/dev/serial/by-id/*', '/dev/serial/by-id/file'],
    ['/dev', '/dev/shm/planted'],
  ] as const)
    assert.throws(() => resolve(rule, path), /--peripheral-path/, `${path} under ${rule}`);
  assert.throws(() => resolve('/srv/data', '/srv/data/absent'), /does not exist/);
});

test('hosts are allowed by name, address or range, and by port', async () => {
  const dial = (rule: string, host: string, port = 502) =>
    accessFor({ ...NOTHING, hosts: [rule] }, () => false).host(host, port);
  assert.equal(await dial('127.0.0.0/24', '127.0.0.9'), '127.0.0.9');
  assert.equal(await dial('127.0.0.0/24:502', 'localhost'), '127.0.0.1');
  assert.equal(await dial('LocalHost:502', 'localhost'), '127.0.0.1');
  for (const rule of ['::1', '[::1]:502', '::/120:502', '[::]/120'])
    assert.equal(await dial(rule, '::1'), '::1');
  for (const [rule, host] of [
    ['127.0.0.0/24', '127.0.1.1'],
    ['127.0.0.1:503', '127.0.0.1'],
    ['127.0.0.2', 'localhost'],
    ['127.0.0.1', '127.0.0.0/8'],
    ['localhost', '127.0.0.1'],
  ] as const)
    await assert.rejects(dial(rule, host), /--peripheral-host/);
});

test('a malformed rule is refused at the start', () => {
  for (const path of ['sensors', '/srv/../etc'])
    assert.throws(() => accessFor({ ...NOTHING, paths: [path] }, () => false), /--peripheral-path/);
  for (const host of ['', '127.0.0.0/33', '127.0.0', 'plc:0', 'plc:70000', 'tcp://plc'])
    assert.throws(() => accessFor({ ...NOTHING, hosts: [host] }, () => false), /--peripheral-host/);
});

test.run();
