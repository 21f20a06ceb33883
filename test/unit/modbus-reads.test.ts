import assert from 'node:assert/strict';
import fc from 'fast-check';
import { FairQueue } from '../../devices/agent/peripherals/modbus/fair-queue.ts';
import type { Client, Link } from '../../devices/agent/peripherals/modbus/link.ts';
import type { Quirks } from '../../devices/agent/peripherals/modbus/quirks.ts';
import { Sample } from '../../devices/agent/peripherals/modbus/sample.ts';
import { join, type Range } from '../../devices/agent/peripherals/modbus/spans.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('Modbus reads and turns');

const LIMITS = { maxCount: 2000, maxGap: 0 };
const holding = (address: number, count = 1): Range => ({ table: 'holding', address, count });
const row = (length: number, count = 1) => Array.from({ length }, (_, at) => holding(at * count, count));
const addressesOf = ({ address, count }: Omit<Range, 'table'>) =>
  Array.from({ length: count }, (_, at) => address + at);
const shapeOf = (ranges: Range[], limits = LIMITS) =>
  join(ranges, limits).map(({ address, count }) => `${address}+${count}`);

/** Each register holds its address. Gives a function that takes a sample. */
function unitThat(exceptionFor: (addresses: number[]) => number | false, limits = LIMITS) {
  const quirks: Quirks = {
    refused: new Set(),
    cuts: new Set(),
    answered: new Set(),
    learningSince: performance.now(),
  };
  return async (ranges: Range[]) => {
    const asked: number[][] = [];
    let refusals = 0;
    async function readHoldingRegisters(address: number, count: number) {
      const addresses = addressesOf({ address, count });
      const modbusCode = exceptionFor(addresses);
      asked.push(addresses);
      if (!modbusCode) return { buffer: Buffer.from(Uint16Array.from(addresses).buffer) };
      refusals++;
      throw Object.assign(new Error('refused'), { modbusCode });
    }
    const client = { readHoldingRegisters } as unknown as Client;
    const link: Link = { inTurn: (work) => work((send) => send(client)), check() {}, close() {} };
    const sample = new Sample({ link, quirks, limits }, ranges);
    const values = [];
    for (const range of ranges) {
      const block = await sample.blockWith(range).catch(() => undefined);
      values.push(
        block && addressesOf(range).map((at) => block.bytes.readUInt16LE(2 * (at - block.address))),
      );
    }
    return { values, asked, refusals };
  };
}

test('only adjacent and overlapping ranges of one table are joined, unless a gap is allowed', () => {
  const ranges = [
    holding(6),
    holding(0, 4),
    holding(1),
    holding(4),
    { ...holding(7), table: 'input' } as const,
  ];
  assert.deepEqual(shapeOf(ranges), ['0+5', '6+1', '7+1']);
  assert.deepEqual(shapeOf(ranges, { ...LIMITS, maxGap: 1 }), ['0+7', '7+1']);
  assert.deepEqual(shapeOf(ranges, { ...LIMITS, maxCount: 1 }), ['0+4', '1+1', '4+1', '6+1', '7+1']);
});

test('nothing is joined on a unit that gives each float one address', () => {
  assert.deepEqual(shapeOf([holding(1, 2), holding(2, 2), holding(4, 2)]), ['1+2', '2+2', '4+2']);
});

test('a request has at most 125 registers or 2000 bits, and splits no value', () => {
  assert.deepEqual(shapeOf(row(126)), ['0+125', '125+1']);
  assert.deepEqual(shapeOf(row(63, 2)), ['0+124', '124+2']);
  assert.deepEqual(shapeOf(row(2001).map((range) => ({ ...range, table: 'coil' }))), ['0+2000', '2000+1']);
});

test('whatever a unit refuses, all else is read, and from the third sample only that is refused', async () => {
  const anyRange = fc
    .tuple(fc.nat(200), fc.constantFrom(1, 2, 4, 30))
    .map(([at, count]) => holding(at, count));
  const ranges = fc.array(anyRange, { maxLength: 120, size: 'max' });
  const bad = fc.array(fc.nat(200), { maxLength: 4 });
  const property = fc.asyncProperty(
    ranges,
    bad,
    fc.integer({ min: 1, max: 125 }),
    async (ranges, bad, most) => {
      const isBad = (addresses: number[]) =>
        addresses.length > most || addresses.some((at) => bad.includes(at));
      const sample = unitThat((addresses) => isBad(addresses) && 2);
      const wanted = ranges.map(addressesOf);
      const declared = new Set(wanted.flat());
      for (const round of [1, 2, 3]) {
        const { values, asked, refusals } = await sample(ranges);
        assert.deepEqual(
          values,
          wanted.map((addresses) => (isBad(addresses) ? undefined : addresses)),
        );
        assert.ok(asked.length <= 2 * ranges.length && asked.flat().every((at) => declared.has(at)));
        if (round === 3) assert.equal(refusals, new Set(wanted.filter(isBad).map(String)).size);
      }
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 100 });
});

test('a bad address is read alone, and is joined again once it is given', async () => {
  let isBad = true;
  const sample = unitThat((addresses) => isBad && addresses.includes(40) && 2);
  const lengths = async () => (await sample(row(100))).asked.map(({ length }) => length);
  await lengths();
  assert.deepEqual(await lengths(), [40, 1, 59]);
  isBad = false;
  await lengths();
  assert.deepEqual(await lengths(), [100]);
});

test('a refused read across a gap is cut at the gap', async () => {
  const sample = unitThat((addresses) => addresses.includes(10) && 2, { ...LIMITS, maxGap: 5 });
  const { asked } = await sample([...row(10), holding(12)]);
  assert.deepEqual(
    asked.map(({ length }) => length),
    [13, 10, 1],
  );
});

test('a refusal is remembered for an hour, and that of a busy unit not at all', async (context) => {
  const time = virtualTime(context);
  for (const [exception, requests] of [
    [3, 2],
    [6, 1],
  ]) {
    let isFirst = true;
    const sample = unitThat(({ length }) => isFirst && length > 2 && exception!);
    await sample(row(4));
    isFirst = false;
    assert.equal((await sample(row(4))).asked.length, requests);
    await time.pass(3_600_000);
    assert.equal((await sample(row(4))).asked.length, 1);
  }
});

test('a quick unit and a slow one each get about half of the time', async (context) => {
  const time = virtualTime(context);
  const queue = new FairQueue();
  const units = [10, 1000].map((ms) => ({ ms, usedMs: 0 }));
  async function use(unit: (typeof units)[number]) {
    queue.add(unit);
    for (const endsAt = performance.now() + 20_000; performance.now() < endsAt; unit.usedMs += unit.ms) {
      const release = await queue.take(unit);
      await new Promise((resolve) => setTimeout(resolve, unit.ms));
      release();
    }
  }
  await time.until(Promise.all(units.map(use)));
  for (const { usedMs } of units) assert.ok(usedMs >= 8000, `${usedMs} ms`);
});

test.run();
