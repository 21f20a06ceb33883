import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { Params } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { requireModbusServer, runModbusServer, startModbusServer } from '../support/modbus.ts';
import { requirePrograms } from '../support/programs.ts';
import { type Context, suite } from '../support/suite.ts';
import { isBad, isBroken, open, type Options, pseudoTerminal } from './driver-bench.ts';

const tcp = suite('Modbus TCP');
tcp.before(requireModbusServer);

async function overTcp(context: Context, options?: Options) {
  const server = await runModbusServer(context, 'tcp', '0');
  return { server, unit: await open(context, 'modbus', `tcp://127.0.0.1:${server.port}`, options) };
}

const VALUES: [Params, number[], string][] = [
  [{}, [65_535], '65535'],
  [{ type: 'bool' }, [1], 'true'],
  [{ type: 'int16' }, [0xfffe], '-2'],
  [{ type: 'int16', scale: '0.1' }, [3], '0.3'],
  [{ scale: '0.1', offset: '-273.15' }, [2731], '-0.05'],
  [{ type: 'int16', scale: '-2.5' }, [0xfffc], '10'],
  [{ byteOrder: 'little' }, [0x0100], '1'],
  [{ type: 'uint32' }, [0x0102, 0x0304], '16909060'],
  [{ type: 'uint32', wordOrder: 'little' }, [0x0304, 0x0102], '16909060'],
  [{ type: 'uint32', byteOrder: 'little' }, [0x0201, 0x0403], '16909060'],
  [{ type: 'uint32', byteOrder: 'little', wordOrder: 'little' }, [0x0403, 0x0201], '16909060'],
  [{ type: 'int32' }, [0x8000, 0], '-2147483648'],
  [{ type: 'float32' }, [0x41aa, 0x6666], '21.3'],
  [{ type: 'float32', scale: '0.1' }, [0x41aa, 0x6666], '2.13'],
  [{ type: 'float64', wordOrder: 'little' }, [0, 0, 0x8000, 0x4035], '21.5'],
  [{ type: 'uint64', scale: '0.001' }, [0xffff, 0xffff, 0xffff, 0xffff], '18446744073709551.615'],
  [{ type: 'int64' }, [0x8000, 0, 0, 1], '-9223372036854775807'],
];

tcp('every type, order and scale is read and written exactly', async (context) => {
  const { server, unit } = await overTcp(context);
  for (const [params, registers, value] of VALUES) {
    await server.set('input', 7, ...registers);
    assert.equal(await unit.read({ ...params, table: 'input', address: '7' }), value);
    await unit.write({ ...params, address: '0x10' }, value);
    assert.deepEqual(await Promise.all(registers.map((_, at) => server.get('holding', 16 + at))), registers);
    assert.equal(await unit.read({ ...params, address: '16' }), value);
  }
  assert.equal(unit.deviceFile, undefined);
});

tcp('coils and discrete inputs are booleans', async (context) => {
  const { server, unit } = await overTcp(context);
  await server.set('discrete', 3, 1);
  assert.equal(await unit.read({ table: 'discrete', address: '3' }), 'true');
  assert.equal(await unit.read({ table: 'coil', address: '3' }), 'false');
  await unit.write({ table: 'coil', address: '3' }, 'on');
  assert.equal(await server.get('coil', 3), 1);
  await unit.write({ table: 'coil', address: '3', writeMultiple: 'true' }, 'false');
  assert.equal(await server.get('coil', 3), 0);
});

tcp('a scaled value is written as the nearest step', async (context) => {
  const { unit } = await overTcp(context);
  const params = { address: '0', type: 'int16', scale: '0.1', writeMultiple: 'true' };
  for (const [desired, held] of Object.entries({ '21.54': '21.5', '21.55': '21.6', '-0.26': '-0.3' })) {
    await unit.write(params, desired);
    assert.equal(await unit.read(params), held);
  }
});

tcp('a bad request names its cause, writes nothing and leaves the connection sound', async (context) => {
  const { server, unit } = await overTcp(context);
  const address = '0';
  await isBad(unit.write({ address }, '65536'), /out of range.*0 to 65535/);
  await isBad(unit.write({ address, type: 'int16', scale: '0.1' }, '4000'), /-3276.8 to 3276.7/);
  await isBad(unit.write({ address, type: 'float32' }, '1e39'), /out of range/);
  await isBad(unit.write({ address }, '1.5'), /not a whole number/);
  for (const value of ['', 'warm', 'NaN', '1e999'])
    await isBad(unit.write({ address }, value), /not a number/);
  await isBad(unit.write({ address, table: 'input' }, '1'), /cannot be written/);
  await isBad(unit.read({ adress: '0' }), /unknown param "adress"/);
  await isBad(unit.read({ address, table: 'coil', scale: '2' }), /unknown param "scale"/);
  await isBad(unit.read({}), /address is required/);
  await isBad(unit.read({ address: '65535', type: 'int32' }), /from 0 to 65534/);
  await isBad(unit.read({ address: '5000' }), /holding 5000: .*Illegal data address/);
  await server.set('holding', 2, 0x7fc0, 0);
  await isBad(unit.read({ address: '2', type: 'float32' }), /NaN/);
  assert.equal(await unit.read({ address }), '0');
});

tcp('a server that vanishes breaks the connection, and is reached again later', async (context) => {
  const server = await startModbusServer(context);
  const connect = () => open(context, 'modbus-tcp', `tcp://127.0.0.1:${server.port}`);
  const unit = await connect();
  await server.stop();
  await isBroken(unit.read({ address: '0' }), /connection/);
  await isBroken(unit.check(), /connection/);
  await isBroken(connect(), /ECONNREFUSED/);
  await server.start();
  await server.setHolding(1, 42);
  assert.equal(await (await connect()).read({ address: '1' }), '42');
  assert.equal(await server.holding(1), 42);
});

tcp('a server that hangs is given up on, and closing ends the wait', async (context) => {
  const { server, unit } = await overTcp(context, { timeoutMs: 1000 });
  const patient = await open(context, 'modbus', `tcp://127.0.0.1:${server.port}`);
  server.hang();
  const waiting = patient.read({ address: '0' });
  await isBroken(unit.read({ address: '0' }), /no answer from tcp:.* in 900 ms/);
  patient.close();
  await isBroken(waiting, /was closed/);
});

tcp('an answer that is not Modbus is no reading', async (context) => {
  const server = createServer((socket) =>
    socket.on('data', (request) => socket.end(Buffer.concat([request.subarray(0, 4), Buffer.of(0, 1, 9)]))),
  ).listen(0, '127.0.0.1');
  context.defer(() => server.close());
  await once(server, 'listening');
  const unit = await open(context, 'modbus', `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`);
  await isBroken(unit.read({ address: '0' }), /length error/);
});

tcp('the connector is checked before anything is dialled', async (context) => {
  const target = `tcp://127.0.0.1:${(await startModbusServer(context)).port}`;
  await assert.rejects(open(context, 'modbus', target, { hosts: [] }), /--peripheral-host/);
  await assert.rejects(open(context, 'modbus', target, { params: { baudRate: '9600' } }), /"baudRate"/);
  await assert.rejects(open(context, 'modbus', `${target}/path`), /not of the form/);
  await assert.rejects(open(context, 'modbus-rtu', target), /no target for modbus-rtu/);
});

tcp.run();

const rtu = suite('Modbus RTU');
rtu.before(() => {
  requirePrograms('socat');
  requireModbusServer();
});

async function bus(context: Context, directory?: string) {
  const terminal = await pseudoTerminal(context, { pair: true, directory });
  return { ...terminal, server: await runModbusServer(context, 'rtu', terminal.far) };
}

rtu('peripherals on one port take turns, and the last to close frees it', async (context) => {
  const { path, server } = await bus(context);
  const units = await Promise.all([0, 1, 2].map(() => open(context, 'modbus-rtu', path)));
  await Promise.all(
    units.map((unit, at) => unit.write({ address: `${at * 2}`, type: 'int32' }, `${at + 10}`)),
  );
  assert.equal(await server.get('holding', 5), 12);
  const values = await Promise.all(units.map((unit, at) => unit.read({ address: `${at * 2 + 1}` })));
  assert.deepEqual(values, ['10', '11', '12']);
  assert.equal(units[0]!.deviceFile, path);
  await isBad(units[0]!.read({ address: '5000' }), /Illegal data address/);

  const faster = { params: { baudRate: '19200' } };
  await assert.rejects(open(context, 'modbus', path, faster), /another peripheral .* baudRate 9600/);
  for (const unit of [units[0]!, units[0]!, units[1]!]) unit.close();
  assert.equal(await units[2]!.read({ table: 'coil', address: '0' }), 'false');
  units[2]!.close();
  await open(context, 'modbus', path, faster);
});

rtu('a unit that is not there does not keep the others from the bus', async (context) => {
  const { path, server } = await bus(context);
  await server.set('holding', 0, 7);
  const absent = await open(context, 'modbus', path, { params: { unit: '9', responseMs: '500' } });
  const present = await open(context, 'modbus', path);
  const failure = absent.read({ address: '0' });
  const reading = present.read({ address: '0' });
  await isBroken(failure, /no answer from unit 9/);
  assert.equal(await reading, '7');
});

rtu('a broken answer does not spoil the next', async (context) => {
  const { path, heard, say } = await pseudoTerminal(context);
  const answers = ['01030200', '010302002affff', '00ff010302002a399b'];
  heard.on('data', () => say(Buffer.from(answers.shift()!, 'hex')));
  const unit = await open(context, 'modbus', path, { params: { responseMs: '1000' } });
  await isBroken(unit.read({ address: '0' }), /no answer/);
  await isBroken(unit.read({ address: '0' }), /CRC error/);
  assert.equal(await unit.read({ address: '0' }), '42');
});

rtu('an adapter that is unplugged and plugged in again is opened afresh', async (context) => {
  const { path, directory, unplug } = await bus(context);
  const unit = await open(context, 'modbus', path);
  await unplug();
  await isBroken(unit.read({ address: '0' }), /has gone|failed/);
  await isBroken(unit.check(), /has gone|failed/);
  await bus(context, directory);
  const again = await open(context, 'modbus', path);
  unit.close();
  assert.equal(await again.read({ address: '0' }), '0');
});

rtu.run();
