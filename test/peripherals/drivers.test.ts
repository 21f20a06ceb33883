import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { FOR_NODE } from '../../src/build/bundle-options.ts';
import { requireModbusServer, startModbusServer } from '../support/modbus.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { isBad, isBroken, open } from './driver-bench.ts';

const test = suite('choosing a driver');

test("an unknown method lists the known ones, and the owner's list is kept to", async (context) => {
  await assert.rejects(open(context, 'constructor', ''), /modbus, serial, file, program, device, simulated/);
  await assert.rejects(open(context, 'simulated', '', { drivers: [] }), /--peripheral-driver/);
  await assert.rejects(
    open(context, 'modbus-tcp', '', { drivers: ['file'] }),
    /modbus driver is not allowed/,
  );
  await open(context, 'simulated', '', { drivers: ['simulated'] });
});

test('a device is only checked for presence', async (context) => {
  const directory = scratchDirectory();
  const path = join(directory, 'video0');
  symlinkSync('/dev/null', path);
  const camera = await open(context, 'device', path);
  assert.equal(camera.deviceFile, path);
  await camera.check();
  await isBad(camera.read({}), /neither reads nor writes/);
  rmSync(path);
  await isBroken(camera.check(), /does not exist/);
  await assert.rejects(open(context, 'device', directory), /not a character or block device/);
});

test('a simulated value wanders within its range until it is written', async (context) => {
  const sensor = await open(context, 'simulated', '');
  const params = { name: 'temperature', min: '18', max: '24' };
  const values = new Set<string>();
  for (let count = 0; count < 2000; count++) values.add(await sensor.read(params));
  assert.ok(values.size > 10);
  for (const value of values) assert.match(value, /^(1[89]|2[0-3])(\.\d{1,3})?$|^24$/);
  await sensor.write({ name: 'setpoint' }, '30');
  assert.equal(await sensor.read({ name: 'setpoint' }), '30');
  assert.notEqual(await sensor.read(params), '30');
  assert.equal(await sensor.read({ min: '5', max: '5' }), '5');
  await isBad(sensor.read({ min: '5', max: '4' }), /min/);
});

test.run();

const bundled = suite('drivers in one file');
bundled.before(requireModbusServer);

bundled('Modbus TCP needs nothing beside it, and serial says what to install', async (context) => {
  const server = await startModbusServer(context);
  await server.setHolding(0, 42);
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const outfile = join(scratchDirectory(), 'drivers.mjs');
  const contents = `
    import { openPeripheral } from './devices/agent/peripherals/drivers.ts';
    const context = { access: { host: async (host) => host, path: (path) => path }, timeoutMs: 20000 };
    const open = (method, target) => openPeripheral({ method, target, params: {} }, context);
    const unit = await open('modbus', 'tcp://127.0.0.1:${server.port}');
    console.log(await unit.read({ address: '0' }));
    unit.close();
    for (const method of ['serial', 'modbus']) await open(method, '/dev/null').catch((error) => console.log(error.message));`;
  await build({ ...FOR_NODE, stdin: { contents, resolveDir: root }, outfile, minify: true });
  const { stdout } = await promisify(execFile)(process.execPath, [outfile], { env: {} });
  assert.match(stdout, /^42\n(.*npm install serialport.*\n){2}$/);
});

bundled.run();
