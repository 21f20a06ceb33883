import assert from 'node:assert/strict';
import { BadRequest, NoAnswer, Refused } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { runOperation } from '../../devices/agent/peripherals/operation.ts';
import { ErrorKind } from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';
import { isBad, open } from './driver-bench.ts';
import { modbusGateway, sampleOf } from './modbus-gateway.ts';
import { workerBench } from './worker-bench.ts';

const test = suite('Modbus units that lack a mask write or dislike joined reads');

/** Unit 1's register 24 begins as 1024. */
const bitOf = (bit: number) => ({ address: '24', type: 'bool', bit: String(bit) });
const THREE = ['1', '2', '3'].map((address) => ({ address }));

test('without a mask write, nothing comes between the read and the write, and it is asked for once', async (context) => {
  const { target, log, holding } = await modbusGateway(context, ({ code }) => (code === 22 ? 1 : undefined));
  const units = await Promise.all([0, 1, 2].map(() => open(context, 'modbus', target)));
  for (const first of [0, 3]) {
    log.length = 0;
    await Promise.all(units.map((unit, at) => unit.write(bitOf(first + at), 'true')));
  }
  assert.deepEqual(
    log.map(({ code }) => code),
    [3, 6, 3, 6, 3, 6],
  );
  assert.equal(holding(1, 24), 1024 + 63);
});

test('a mask write that is refused for another cause is not tried in another way', async (context) => {
  const { target, log } = await modbusGateway(context, ({ code }) => (code === 22 ? 3 : undefined));
  await isBad((await open(context, 'modbus', target)).write(bitOf(0), 'true'), /Illegal data value/);
  assert.deepEqual(
    log.map(({ code }) => code),
    [3, 22],
  );
});

test('a write that expires after a refused mask write is known not to have acted', async (context) => {
  const { target, log } = await modbusGateway(context, ({ code }) => (code === 22 ? 1 : undefined));
  const unit = await open(context, 'modbus', target);
  const beforeSend = () => assert.ok(log.length < 2, new BadRequest('too late'));
  await assert.rejects(unit.write(bitOf(0), 'true', beforeSend), Refused);
  assert.deepEqual(
    log.map(({ code }) => code),
    [3, 22, 3],
  );
});

test('an unanswered mask write is not repeated, and the next operation goes without one', async (context) => {
  let isThere = false;
  const { target, log, holding } = await modbusGateway(context, ({ code }) =>
    !isThere ? 11 : code === 22 ? 'hang up' : undefined,
  );
  const worker = workerBench(context).start({ method: 'modbus', target, params: {} }, { timeoutMs: 20_000 });
  const set = () => runOperation(worker, { params: bitOf(0), data: 'true', requireUnexpired() {} });
  await assert.rejects(set(), { message: /^it did not run: / });
  isThere = true;
  await assert.rejects(set(), { kind: ErrorKind.TIMEOUT });
  assert.equal(holding(1, 24), 1024);
  await set();
  assert.deepEqual([log.map(({ code }) => code), holding(1, 24)], [[3, 3, 22, 3, 6], 1025]);
});

for (const fault of ['ignore', 'hang up', 11] as const)
  test(`a unit that does not answer joined reads is read singly from the third try: ${fault}`, async (context) => {
    const { target, log } = await modbusGateway(context, ({ count }) => (count > 1 ? fault : undefined));
    const bench = workerBench(context);
    const properties = THREE.map((params) => ({ name: params.address, params }));
    const timeoutMs = fault === 'ignore' ? 1500 : 20_000;
    bench.start({ method: 'modbus', target, params: {} }, { properties, timeoutMs, sampleMs: 3_600_000 });
    assert.deepEqual((await bench.untilState('CONNECTED'))!.values, { 1: '1001', 2: '1002', 3: '1003' });
    assert.deepEqual(log.filter(({ count }) => count > 1).length, 2);
  });

test('neither a unit that was dead nor a lossy line ends joined reads', async (context) => {
  const lost = [1, 2, 3, 6, 7, 8];
  const { target, log } = await modbusGateway(context, () => (lost.includes(log.length) ? 11 : undefined));
  const unit = await open(context, 'modbus', target);
  for (const _ of [1, 2]) {
    for (const _ of [1, 2, 3]) await assert.rejects(sampleOf(unit, THREE), NoAnswer);
    assert.deepEqual(await sampleOf(unit, THREE), ['1001', '1002', '1003']);
  }
  assert.deepEqual(
    log.map(({ count }) => count),
    [3, 1, 1, 1, 3, 3, 3, 3, 3],
  );
});

test.run();
