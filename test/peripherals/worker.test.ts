import assert from 'node:assert/strict';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runOperation } from '../../devices/agent/peripherals/operation.ts';
import type { PeripheralWorker } from '../../devices/agent/peripherals/peripheral-worker.ts';
import { CommandError } from '../../devices/client/device.ts';
import { ErrorKind } from '../../src/protocol/envelope.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { rtuUnits } from './rtu-unit.ts';
import { workerBench } from './worker-bench.ts';

const test = suite("the agent's readings and operations");
test.before(() => requirePrograms('socat'));

function files(values: Record<string, string>) {
  const target = scratchDirectory();
  function put(name: string, text: string) {
    writeFileSync(join(target, 'new'), text);
    renameSync(join(target, 'new'), join(target, name));
  }
  for (const [name, text] of Object.entries(values)) put(name, text);
  const properties = Object.keys(values).map((name) => ({ name, params: { file: name } }));
  return { put, connector: { method: 'file', target, params: {} }, properties };
}

async function sampled(worker: PeripheralWorker, name: string, value: string) {
  worker.sampleNow();
  await until(`${name}=${value}`, () =>
    worker.readings.some((each) => each.name === name && each.value === value),
  );
}

function gate() {
  let open = () => {};
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

const operate = (worker: PeripheralWorker, params: Record<string, string>, requireUnexpired = () => {}) =>
  runOperation(worker, { params, data: '', requireUnexpired });

test('a reading over the limit is an error that names it, and the other properties go on', async (context) => {
  const { put, connector, properties } = files({ text: 'x'.repeat(3000), level: '1' });
  const bench = workerBench(context);
  bench.start(connector, { properties });
  const { message, values } = (await bench.untilState('ERRORED'))!;
  assert.equal(message, 'text: the value has 3000 characters, over the limit of 1024');
  assert.deepEqual(values, { level: '1' });
  put('text', 'x'.repeat(1024));
  await bench.untilState('CONNECTED');
  assert.deepEqual(bench.valuesOf('text'), ['x'.repeat(1024)]);
});

test('readings that the link refuses arrive later as the newest of each, with no further sample', async (context) => {
  const { put, connector, properties } = files({ a: '0', b: '0' });
  const bench = workerBench(context);
  const worker = bench.start(connector, { properties, sampleMs: 3_600_000 });
  await bench.untilState('CONNECTED');
  bench.link.room = 0;
  for (const [name, value] of ['a1', 'b1', 'a2', 'a3']) {
    put(name!, value!);
    await sampled(worker, name!, value!);
  }
  bench.link.room = Infinity;
  await until('the news', () => bench.valuesOf('a').length > 1);
  assert.deepEqual(bench.valuesOf('a'), ['0', '3']);
  assert.deepEqual(bench.valuesOf('b'), ['0', '1']);
});

test('on a link with little room, a fast peripheral does not crowd out a slow one', async (context) => {
  const bench = workerBench(context);
  const connector = { method: 'simulated', target: '', params: {} };
  bench.link.room = 0;
  bench.start(connector, { name: 'fast', sampleMs: 10, properties: [{ name: 'v' }] });
  const slow = bench.start(connector, { name: 'slow', sampleMs: 3_600_000, properties: [{ name: 'v' }] });
  await until('a sample', () => slow.isConnected);
  for (const count of [1, 2]) {
    bench.link.room = 1;
    await until('a report', () => bench.reports.length === count);
  }
  assert.deepEqual(bench.reports.map(({ name }) => name).sort(), ['fast', 'slow']);
});

test('an operation that expires while it waits for the bus never reaches it', async (context) => {
  const slow = gate();
  const { path, writes, counts } = await rtuUnits(context, { before: () => slow.opened });
  const bench = workerBench(context);
  const unit = (unit: string) => ({ method: 'modbus', target: path, params: { unit, responseMs: '9000' } });
  bench.start(unit('101'), { properties: [{ name: 'v', params: { address: '1' } }], timeoutMs: 20_000 });
  const pump = bench.start(unit('102'), { timeoutMs: 20_000 });
  await until('the bus to be taken', () => counts.requests === 1 && pump.isConnected);
  const expiry = new CommandError('expired');
  let isLate = false;
  const dose = operate(pump, { address: '5', value: '1' }, () => assert.ok(!isLate, expiry));
  await new Promise(setImmediate);
  isLate = true;
  slow.open();
  await assert.rejects(dose, (error) => error === expiry);
  await operate(pump, { address: '5', value: '2' });
  assert.deepEqual([writes, bench.counts.opens], [[2], 2]);
});

test('an operation that expires behind a slow driver program never reaches it', async (context) => {
  const log = join(scratchDirectory(), 'log');
  const script = `while read -r line; do echo "$line" >>"$0"; sleep 0.2; echo {}; done`;
  const bench = workerBench(context, { programs: { pump: ['sh', '-c', script, log] } });
  const pump = bench.start({ method: 'program', target: 'pump', params: {} }, {});
  let isLate = false;
  const dose = operate(pump, { dose: 'late' }, () => assert.ok(!isLate, 'expired'));
  isLate = true;
  await assert.rejects(dose, /expired/);
  await operate(pump, { dose: 'timely' });
  assert.deepEqual(readFileSync(log, 'utf8').match(/late|timely/g), ['timely']);
});

test('a failed operation says whether it did not run, was refused, or has an unknown outcome', async (context) => {
  const { path, writes } = await rtuUnits(context, {
    before: (_, request) => (request[3] === 7 ? 'miss' : undefined),
  });
  const bench = workerBench(context);
  const pump = bench.start({ method: 'modbus', target: path, params: { unit: '103' } }, {});
  const unplugged = bench.start({ method: 'modbus', target: `${path}-gone`, params: {} }, {});
  await assert.rejects(operate(unplugged, { address: '1', value: '1' }), { message: /^it did not run: / });
  await assert.rejects(operate(pump, { address: '1', value: 'much' }), {
    message: 'it did not run: "much" is not a number',
  });
  await assert.rejects(operate(pump, { address: '99', value: '1' }), {
    message: /^holding 99: .*Illegal data address/,
  });
  await assert.rejects(operate(pump, { address: '7', value: '2' }), {
    kind: ErrorKind.TIMEOUT,
    message: /no answer from unit 103/,
  });
  assert.deepEqual(writes, [1, 2]);
});

test.run();
