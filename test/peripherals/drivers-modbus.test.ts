import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { Connection, Params } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { requireModbusServer, runModbusServer, startModbusServer } from '../support/modbus.ts';
import { requirePrograms } from '../support/programs.ts';
import { type Context, suite } from '../support/suite.ts';
import { isBad, isBroken, open, type Options, pseudoTerminal } from './driver-bench.ts';
import { sampleOf } from './modbus-gateway.ts';
import { workerBench } from './worker-bench.ts';

const tcp = suite('Modbus TCP');
tcp.before(requireModbusServer);

const PATIENT = { params: { responseMs: '10000' } };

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
  [{ type: 'string', count: '3' }, [0x3030, 0x3700, 0], '007'],
  [{ type: 'string', count: '2' }, [0x312e, 0x3130], '1.10'],
  [{ type: 'string', count: '3', padding: 'space' }, [0x2041, 0x2042, 0x2020], ' A B'],
  [{ type: 'string', count: '2', byteOrder: 'little' }, [0x4241, 0x0043], 'ABC'],
  [{ type: 'string', count: '2' }, [0xc2b0, 0x4300], '°C'],
  [{ type: 'string', count: '1' }, [0], ''],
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

tcp('text ends at a NUL, is Latin-1 where it is not UTF-8, and may fill a request', async (context) => {
  const { server, unit } = await overTcp(context);
  const text = (count: number) => ({ address: '0', type: 'string', count: String(count) });
  await server.set('holding', 0, 0xb043, 0x2000, 0x5858);
  assert.equal(await unit.read(text(3)), '°C');
  await unit.write(text(123), 'x'.repeat(246));
  assert.equal(await unit.read(text(125)), 'x'.repeat(246));
});

async function writesEachBitAlone(server: Awaited<ReturnType<typeof runModbusServer>>, unit: Connection) {
  for (const [at, more] of [{}, { writeMultiple: 'true' }, { byteOrder: 'little' }].entries())
    for (let bit = 0; bit < 16; bit += at + 1) {
      const params = { address: '4', type: 'bool', bit: String(bit), ...more } as Params;
      const mask = 1 << ('byteOrder' in more ? bit ^ 8 : bit);
      await server.set('holding', 4, 0xa5c3);
      await server.set('input', 4, mask);
      assert.equal(await unit.read({ ...params, table: 'input' }), 'true');
      await unit.write(params, 'true');
      assert.equal(await server.get('holding', 4), 0xa5c3 | mask);
      await unit.write(params, 'false');
      assert.equal(await server.get('holding', 4), 0xa5c3 & ~mask);
      assert.equal(await unit.read(params), 'false');
    }
}

tcp('a bit is read and written, and the rest of its register stays', async (context) => {
  const { server, unit } = await overTcp(context);
  await writesEachBitAlone(server, unit);
  const before = await server.count('requests');
  await unit.write({ address: '4', type: 'bool', bit: '0' }, 'on');
  assert.equal(await server.count('requests'), before + 1);
});

tcp('bad params for a bit or a text are named, and nothing is sent', async (context) => {
  const { server, unit } = await overTcp(context);
  const text = { type: 'string', count: '2' };
  const cases: [Params, RegExp, string?][] = [
    [{ bit: '3' }, /^param bit needs type bool$/],
    [{ type: 'bool', bit: '16' }, /param bit must be a whole number from 0 to 15/],
    [{ type: 'bool', bit: '0', table: 'coil' }, /unknown param "bit"/],
    [{ type: 'bool', bit: '0', table: 'input' }, /cannot be written/],
    [{ type: 'bool', bit: '0' }, /neither true nor false/, '2'],
    [{ count: '2' }, /^param count needs type string$/],
    [{ type: 'string' }, /param count is required/],
    [{ ...text, count: '126' }, /from 1 to 125/],
    [{ ...text, count: '124' }, /over 123 cannot be written/],
    [{ ...text, address: '65535' }, /from 0 to 65534/],
    [{ ...text, scale: '2' }, /neither scale nor offset/],
    [{ ...text, wordOrder: 'little' }, /no wordOrder/],
    [{ ...text, padding: 'tab' }, /one of nul, space/],
    [text, /too long: it has 5 bytes, and count 2 holds 4/, '20°C'],
    [text, /has a NUL/, 'a\0b'],
  ];
  for (const [params, message, value = '1'] of cases)
    await isBad(unit.write({ address: '0', ...params }, value), message);
  assert.equal(await server.count('requests'), 0);
});

/** The input registers of a three-phase meter, laid out as an Eastron SDM630's, each a float32. */
const METER = [...Array(18).keys()]
  .map((at) => 2 * at)
  .concat(52, 56, 60, 62, 70, 72, 74, 200, 202, 204, 342, 344);

async function readsAMeter(
  context: Context,
  server: Awaited<ReturnType<typeof runModbusServer>>,
  target: string,
) {
  const sample = METER.map((address) => ({ table: 'input', type: 'float32', address: String(address) }));
  for (const address of METER)
    await server.set('input', address, new Uint16Array(Float32Array.of(address / 2).buffer)[1]!);
  const requests = [];
  for (const params of [{ maxCount: '1' }, {}, { maxGap: '20' }] as Params[]) {
    const before = await server.count('requests');
    const values = await sampleOf(
      await open(context, 'modbus', target, { params: { ...PATIENT.params, ...params } }),
      sample,
    );
    assert.deepEqual(
      values,
      METER.map((address) => String(address / 2)),
    );
    requests.push((await server.count('requests')) - before);
  }
  assert.deepEqual(requests, [30, 7, 3]);
}

tcp("a meter's 30 values take 7 requests, and its peripherals one connection", async (context) => {
  const server = await runModbusServer(context, 'tcp', '0');
  await readsAMeter(context, server, `tcp://127.0.0.1:${server.port}`);
  assert.equal(await server.count('connections'), 1);
});

tcp('512 properties and a metric are sampled with 5 requests', async (context) => {
  const server = await runModbusServer(context, 'tcp', '0');
  const addresses = [...Array(513).keys()];
  await server.set('holding', 0, ...addresses);
  const bench = workerBench(context);
  const worker = bench.start(
    { method: 'modbus', target: `tcp://127.0.0.1:${server.port}`, params: {} },
    {
      sampleMs: 3_600_000,
      properties: addresses
        .slice(1)
        .map((address) => ({ name: `r${address}`, params: { address: String(address) } })),
      metrics: [{ name: 'first', peripheralParams: { address: '0' } }],
    },
  );
  await bench.untilState('CONNECTED');
  assert.deepEqual(
    worker.readings.map(({ value }) => Number(value)),
    [...addresses.slice(1), 0],
  );
  assert.equal(await server.count('requests'), 5);
});

tcp('coils are read together, and an address past the end costs only its value', async (context) => {
  const { server, unit } = await overTcp(context);
  const addresses = [...Array(20).keys()].map((at) => 981 + at);
  const held = addresses.slice(0, -1).map((address) => address % 3 === 0);
  await server.set('coil', 981, ...held.map(Number));
  const sample = addresses.map((address) => ({ table: 'coil', address: String(address) }));
  let before = 0;
  for (const _ of [1, 2]) {
    before = await server.count('requests');
    const values = await sampleOf(unit, sample);
    assert.match(values.pop()!, /^coil 1000: .*Illegal data address/);
    assert.deepEqual(values, held.map(String));
  }
  assert.equal(await server.count('requests'), before + 2);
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
  server.hang();
  await isBroken(unit.read({ address: '0' }), /no answer from tcp:.* in 900 ms/);
  await isBroken(unit.check(), /no answer/);
  const patient = await open(context, 'modbus', `tcp://127.0.0.1:${server.port}`);
  const waiting = patient.read({ address: '0' });
  await new Promise(setImmediate);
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
  await assert.rejects(
    open(context, 'modbus', target, { params: { maxCount: '0' } }),
    /maxCount .* 1 to 2000/,
  );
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

rtu('a bit is read and written, and the rest of its register stays', async (context) => {
  const { path, server } = await bus(context);
  await writesEachBitAlone(server, await open(context, 'modbus', path, PATIENT));
});

rtu("a meter's 30 values take 7 requests", async (context) => {
  const { path, server } = await bus(context);
  await readsAMeter(context, server, path);
});

rtu('peripherals that write bits of one register without a mask write lose none', async (context) => {
  const { path, server } = await bus(context);
  const params = { ...PATIENT.params, maskWrite: 'false' };
  const units = await Promise.all([0, 1, 2].map(() => open(context, 'modbus', path, { params })));
  await Promise.all(
    units.map((unit, bit) => unit.write({ address: '0', type: 'bool', bit: `${bit}` }, 'on')),
  );
  assert.deepEqual([await server.get('holding', 0), await server.count('requests')], [7, 6]);
});

rtu('a long answer is given the time that it takes on the line', async (context) => {
  const { path } = await pseudoTerminal(context);
  const unit = await open(context, 'modbus', path, { params: { unit: '77', responseMs: '10' } });
  await isBroken(unit.read({ address: '0', type: 'string', count: '125' }), /no answer .* in 296 ms/);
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
