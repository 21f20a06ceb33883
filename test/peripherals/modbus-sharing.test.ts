import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequest, NoAnswer } from '../../devices/agent/peripherals/driver-kit/driver.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { isBad, isBroken, open } from './driver-bench.ts';
import { modbusGateway } from './modbus-gateway.ts';
import { workerBench } from './worker-bench.ts';

const test = suite('Modbus units behind one TCP gateway');

const FIRST = { address: '1' };

function openUnit(context: Context, target: string, unit: number, params = {}) {
  return open(context, 'modbus', target, { params: { unit: String(unit), ...params } });
}

test('they share one connection, one request at a time, and the last to close ends it', async (context) => {
  let inFlight = 0;
  let most = 0;
  const { target, sockets } = await modbusGateway(context, async () => {
    most = Math.max(most, ++inFlight);
    await new Promise(setImmediate);
    inFlight--;
  });
  const ids = [...Array(20).keys()];
  const units = await Promise.all(ids.map((id) => openUnit(context, target, id)));
  const values = await Promise.all(units.map((unit) => unit.read(FIRST)));
  assert.deepEqual(
    values.map(Number),
    ids.map((id) => 1000 * id + 1),
  );
  for (const unit of [units[1]!, ...units.slice(1)]) unit.close();
  assert.equal(await units[0]!.read(FIRST), '1');
  assert.deepEqual([sockets.length, most], [1, 1]);
  units[0]!.close();
  await once(sockets[0]!, 'close');
});

test("the owner's rule is checked for each, though the connection is open", async (context) => {
  const { target, sockets } = await modbusGateway(context);
  const byName = target.replace('127.0.0.1', 'localhost');
  await openUnit(context, target, 1);
  await assert.rejects(open(context, 'modbus', target, { hosts: [] }), /--peripheral-host/);
  await assert.rejects(open(context, 'modbus', byName, { hosts: ['127.0.0.1:1'] }), /--peripheral-host/);
  const named = await open(context, 'modbus', byName, { hosts: ['localhost'] });
  assert.deepEqual([await named.read(FIRST), sockets.length], ['1001', 1]);
});

for (const fault of ['ignore', 11] as const)
  test(`a dead unit is Errored and the others never are: ${fault}`, async (context) => {
    const { target, sockets, log } = await modbusGateway(context, ({ unit }) =>
      unit === 2 ? fault : undefined,
    );
    const living = workerBench(context);
    const dead = workerBench(context);
    const properties = [{ name: 'v', params: FIRST }];
    living.start({ method: 'modbus', target, params: {} }, { properties, timeoutMs: 20_000 });
    await living.untilState('CONNECTED');
    dead.start({ method: 'modbus', target, params: { unit: '2', responseMs: '100' } }, { properties });
    assert.match((await dead.untilState('ERRORED'))!.message, /unit 2: no answer|exception 11/);
    await until(
      'more tries',
      () => log.filter(({ unit }) => unit === 2).length > 1 && log.at(-1)!.unit === 1,
    );
    assert.deepEqual(
      living.reports.map(({ state, values }) => [state, values]),
      [['CONNECTED', { v: '1001' }]],
    );
    assert.equal(sockets.length, 1);
  });

test('a unit that was silent last time gives way, and its answer still counts', async (context) => {
  const { target, answer, log } = await modbusGateway(context, ({ unit }) =>
    unit === 2 ? 'ignore' : undefined,
  );
  const living = await openUnit(context, target, 1);
  await isBroken((await openUnit(context, target, 2, { responseMs: '10' })).read(FIRST), /no answer/);
  const slow = (await openUnit(context, target, 2)).read(FIRST);
  assert.equal(await living.read(FIRST), '1001');
  assert.deepEqual(
    log.map(({ unit }) => unit),
    [2, 2, 1],
  );
  answer(log[1]!.id, [2, 3, 2, 0, 42]);
  assert.equal(await slow, '42');
});

test('a gateway that is still busy with a late unit does not cost the next its answer', async (context) => {
  const { target } = await modbusGateway(context, ({ unit }) => (unit === 2 ? 'ignore' : sleep(100)));
  const next = await openUnit(context, target, 1, { responseMs: '10' });
  const late = await openUnit(context, target, 2, { responseMs: '10' });
  const [, value] = await Promise.all([isBroken(late.read(FIRST), /no answer/), next.read(FIRST)]);
  assert.equal(value, '1001');
});

test('a late answer is no later one, however many follow and whatever id the gateway gives it', async (context) => {
  const { target, answer, log, sockets } = await modbusGateway(context, ({ id }) => {
    if (log.length === 1) return 'ignore';
    answer(log[0]!.id, [1, 3, 2, 0, 66]);
    return answer(id, [2, 3, 2, 0, 66]);
  });
  const patient = await openUnit(context, target, 1);
  await isBroken(
    (await openUnit(context, target, 1, { responseMs: '10' })).read({ address: '9' }),
    /no answer/,
  );
  for (let count = 0; count < 300; count++) assert.equal(await patient.read(FIRST), '1001');
  assert.equal(sockets.length, 1);
});

test("one unit's nonsense costs the others nothing", async (context) => {
  const { target, answer, sockets } = await modbusGateway(context, ({ id, unit }) => {
    if (unit === 2) answer(id, [2, 3, 4, 0, 0, 0, 0]);
    return unit === 2 ? 'ignore' : undefined;
  });
  const sound = await openUnit(context, target, 1);
  await assert.rejects((await openUnit(context, target, 2)).read(FIRST), NoAnswer);
  assert.deepEqual([await sound.read(FIRST), sockets.length], ['1001', 1]);
});

test('a write that expires or is closed while it waits for its turn is never sent', async (context) => {
  const { target, answer, log } = await modbusGateway(context, ({ unit }) =>
    unit === 1 ? 'ignore' : undefined,
  );
  const [slow, pump, closed] = await Promise.all([1, 2, 3].map((unit) => openUnit(context, target, unit)));
  const reading = slow!.read(FIRST);
  let isLate = false;
  const expired = pump!.write(FIRST, '5', () => assert.ok(!isLate, new BadRequest('too late')));
  const dropped = closed!.write(FIRST, '6');
  await until('the read', () => log.length === 1);
  isLate = true;
  closed!.close();
  await isBroken(dropped, /was closed/);
  answer(log[0]!.id, [1, 3, 2, 0, 1]);
  await Promise.all([reading, isBad(expired, /too late/)]);
  await pump!.read(FIRST);
  assert.deepEqual(
    log.map(({ code }) => code),
    [3, 3],
  );
});

test('a connection that is lost breaks each peripheral, and no write is sent again', async (context) => {
  const { target, log } = await modbusGateway(context, ({ code }) => (code === 6 ? 'hang up' : undefined));
  const [pump, other] = await Promise.all([1, 2].map((unit) => openUnit(context, target, unit)));
  let sends = 0;
  await Promise.all([
    isBroken(
      pump!.write(FIRST, '1', () => sends++),
      /connection/,
    ),
    isBroken(
      other!.write(FIRST, '1', () => sends++),
      /connection/,
    ),
  ]);
  const again = await openUnit(context, target, 2);
  other!.close();
  assert.equal(await again.read(FIRST), '2001');
  assert.deepEqual([sends, log.map(({ code }) => code)], [1, [6, 3]]);
});

test('a connection on which nothing has been answered for long is replaced, and nobody is closed', async (context) => {
  const { target, sockets } = await modbusGateway(context, () =>
    sockets.length === 1 ? 'ignore' : undefined,
  );
  const idle = await openUnit(context, target, 1);
  await isBroken((await openUnit(context, target, 2, { responseMs: '10' })).read(FIRST), /no answer/);
  const now = performance.now.bind(performance);
  performance.now = () => now() + 21_000;
  context.defer(() => Reflect.deleteProperty(performance, 'now'));
  assert.deepEqual([await idle.read(FIRST), sockets.length], ['1001', 2]);
  await until('the first to close', () => sockets[0]!.closed);
});

test.run();
