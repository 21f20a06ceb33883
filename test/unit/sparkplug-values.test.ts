import { readFileSync } from 'node:fs';
import { deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { decodePayload } from '../../src/stock/sparkplug/decode.ts';
import { shortestFloat } from '../../src/stock/sparkplug/scalars.ts';
import { encode, int32, plant, properties, TYPE } from '../support/stock/sparkplug.ts';
import { suite } from '../support/suite.ts';

const test = suite('Sparkplug: metrics and their values');
const SEEDED = { seed: 24, numRuns: 3000 };
const RECORDING = readFileSync(new URL('../fixtures/stock/sparkplug-js.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .filter(({ direction }) => direction === 'from-device')
  .map(({ topic, payloadBase64 }) => ({ topic, payload: Buffer.from(payloadBase64, 'base64') }));

const hex = (text: string) => Buffer.from(text, 'hex');
const compressed = (body: Buffer, seq?: number) => encode({ uuid: 'SPBV1.0_COMPRESSED', body, seq });

test('the recording of sparkplug-client gives its things, values and deaths', (context) => {
  const { site, node, line, oven, values } = plant(context);
  const play = (from: number, to: number) =>
    RECORDING.slice(from, to).forEach(({ topic, payload }) => assert.ok(site.publish(topic, payload)));
  play(0, 5);
  assert.equal([...site.host.things.discovered().keys()], ['line1', 'line1-oven']);
  assert.is(line().thing.properties.size, 0);
  assert.equal([...line().thing.operations.keys()], ['node-control-rebirth', 'node-control-reboot']);
  assert.equal(values(), {
    'inputs-temp': '21.1',
    offset8: '-5',
    offset64: '-5',
    count: '4000000000',
    'outputs-setpoint': '200',
    note: null,
  });
  node.connect();
  play(5, 8);
  assert.is(values()['inputs-temp'], '22.5');
  play(8, 9);
  assert.equal(
    [line().thing.absence, oven().thing.absence],
    [undefined, 'its edge node says that it is offline'],
  );
  play(9, 10);
  assert.is(line().thing.absence, 'it is offline');
  assert.equal([site.sent, site.host.problems.list, site.memoWrites], [[], [], 2]);
});

test('each datatype gives its exact value, however the node fills the field', (context) => {
  const cases: [type: string, wire: object, shown: string | null][] = [
    ['Int8', { int: 251 }, '-5'],
    ['Int8', { int: 4294967291 }, '-5'],
    ['Int16', { int: 32768 }, '-32768'],
    ['Int32', { int: 4294967295 }, '-1'],
    ['Int32', { long: '18446744073709551615' }, '-1'],
    ['Int64', { long: '9223372036854775808' }, '-9223372036854775808'],
    ['Int64', { long: '9007199254740993' }, '9007199254740993'],
    ['Int64', { int: 4294967295 }, '-1'],
    ['UInt8', { int: 255 }, '255'],
    ['UInt16', { int: 65535 }, '65535'],
    ['UInt32', { int: 4294967295 }, '4294967295'],
    ['UInt32', { long: 4294967295 }, '4294967295'],
    ['UInt64', { long: '18446744073709551615' }, '18446744073709551615'],
    ['Float', { float: 21.1 }, '21.1'],
    ['Float', { float: 1e-7 }, '0.0000001'],
    ['Float', { float: 16777216 }, '16777216'],
    ['Float', { float: NaN }, null],
    ['Double', { double: 0.1 + 0.2 }, '0.30000000000000004'],
    ['Double', { double: Infinity }, null],
    ['Boolean', { boolean: false }, 'false'],
    ['String', { string: '' }, ''],
    ['Text', { string: 'größer' }, 'größer'],
    ['UUID', { string: 'a-b' }, 'a-b'],
    ['DateTime', { long: 1656107875000 }, '2022-06-24T21:57:55.000Z'],
    ['DateTime', { long: '9000000000000000000' }, null],
    ['Int32', { isNull: true, int: 0 }, null],
    ['Int32', {}, null],
    ['Int16Array', { bytes: hex('ffff0200') }, '[-1,2]'],
    ['UInt8Array', { bytes: hex('') }, '[]'],
    ['UInt64Array', { bytes: hex('ffffffffffffffff') }, '[18446744073709551615]'],
    ['FloatArray', { bytes: hex('cdcca841') }, '[21.1]'],
    ['DoubleArray', { bytes: hex('000000000000f83f') }, '[1.5]'],
    ['BooleanArray', { bytes: hex('03000000bf') }, '[true,false,true]'],
    ['StringArray', { bytes: Buffer.from('a\0\0"\0') }, '["a","","\\""]'],
    ['DateTimeArray', { bytes: hex('e803000000000000') }, '["1970-01-01T00:00:01.000Z"]'],
  ];
  const { values, oven } = plant(
    context,
    cases.map(([type, wire], at) => ({ name: `m${at}`, type: TYPE[type], ...wire })),
  );
  assert.equal(values(), Object.fromEntries(cases.map(([, , shown], at) => [`m${at}`, shown])));
  assert.equal(oven().thing.problems.list, []);
});

test('a Float is shown as a decimal that gives it back, and is no longer than what was meant', () => {
  fc.assert(
    fc.property(fc.float({ noNaN: true }), (float) => Math.fround(shortestFloat(float)) === float),
    SEEDED,
  );
  fc.assert(
    fc.property(
      fc.integer({ min: -999_999, max: 999_999 }),
      (n) => shortestFloat(Math.fround(n / 100)) === n / 100,
    ),
    SEEDED,
  );
});

test('data is found by alias or by name, without a type, and each device has its own aliases', (context) => {
  const { site, node, data, values } = plant(context, [int32('A', 1, 0), int32('__proto__', 2, 1)]);
  node.publish('DBIRTH', 'Fan', [int32('Speed', 3, 0)]);
  data({ alias: 0, int: 4294967295 }, { name: '__proto__', int: 7 });
  assert.equal([values(), site.values('line1-fan')], [{ a: '-1', proto: '7' }, { speed: '3' }]);
  data({ alias: 0, int: 1 }, { alias: 0, name: '', int: 2 }, { alias: 1, isNull: true });
  assert.equal([values(), node.rebirths], [{ a: '2', proto: null }, 0]);
});

test('history does not overwrite the present, and a transient value is shown', (context) => {
  const { node, data, values } = plant(context, [
    int32('A', 1),
    { ...int32('A', 0), historical: true },
    { ...int32('B', 5), historical: true },
  ]);
  data({ name: 'A', int: 9, historical: true }, { name: 'Gone', int: 9, historical: true });
  assert.equal([values(), node.rebirths], [{ a: '1', b: null }, 0]);
  data({ name: 'B', int: 6, transient: true });
  assert.is(values().b, '6');
});

test('a value of bad or stale quality is unknown until a good one comes', (context) => {
  const { data, values } = plant(context, [int32('A', 1)]);
  const seen = [0, 192, 500, 216, 0x80000203].map((code) => {
    data({ name: 'A', int: 2, properties: properties({ Quality: { type: TYPE.Int32, int: code } }) });
    return values().a;
  });
  assert.equal(seen, [null, '2', null, '2', null]);
  data({ name: 'A', int: 3 });
  data({ name: 'A', properties: properties({ Documentation: { string: 'no value' } }) });
  assert.is(values().a, '3');
});

test('template instances are flattened, and definitions are skipped', (context) => {
  const bearing = { name: 'Bearing', type: TYPE.Template, template: { metrics: [int32('Temp', 40)] } };
  const motor = (name: string, alias: number) => ({
    name,
    alias,
    type: TYPE.Template,
    template: { ref: 'Motor', metrics: [int32('RPM', 100, 1), bearing] },
  });
  const { node, line, data, values } = plant(context);
  node.birth([
    { name: 'Motor', type: TYPE.Template, template: { isDefinition: true, metrics: [int32('RPM', 0)] } },
  ]);
  node.publish('DBIRTH', 'Oven', [motor('M1', 10), motor('M2', 11)]);
  assert.equal([line().thing.properties.size, line().thing.problems.list], [0, []]);
  data({ alias: 11, template: { metrics: [{ alias: 1, int: 200 }] } }, { name: 'M1/Bearing/Temp', int: 41 });
  assert.equal(values(), {
    'm1-rpm': '100',
    'm1-bearing-temp': '41',
    'm2-rpm': '200',
    'm2-bearing-temp': '40',
  });
  data(
    { alias: 10, isNull: true },
    { alias: 11, historical: true, template: { metrics: [int32('RPM', 5)] } },
  );
  assert.equal(values(), {
    'm1-rpm': null,
    'm1-bearing-temp': null,
    'm2-rpm': '200',
    'm2-bearing-temp': '40',
  });
  assert.is(node.rebirths, 0);
});

test('what cannot be a property is named, costs no rebirth, and is forgotten with its birth', (context) => {
  let deep: object = int32('Leaf', 1);
  for (let depth = 0; depth < 20; depth++)
    deep = { name: 'T', type: TYPE.Template, template: { metrics: [deep] } };
  const { node, oven, data, values } = plant(context, [
    { name: 'Recipe', alias: 1, type: TYPE.DataSet, dataSet: hex('0801') },
    { name: 'Photo', type: TYPE.Bytes, bytes: hex('00') },
    { name: 'Log', type: TYPE.File, bytes: hex('00') },
    { name: 'Vague', int: 1 },
    deep,
    int32('A', 1),
  ]);
  data({ alias: 1, dataSet: hex('0802') });
  assert.equal([values(), node.rebirths], [{ a: '1' }, 0]);
  assert.equal(oven().thing.problems.list, [
    'Recipe: left out, as a DataSet cannot be a property',
    'Photo: left out, as Bytes cannot be a property',
    'Log: left out, as a File cannot be a property',
    'Vague: left out, without a datatype',
    'T/T/T/T/T/T/T/T/T: left out, as a template that is empty or nested too deeply',
  ]);
  node.publish('DBIRTH', 'Oven', [int32('A', 1)]);
  assert.equal(oven().thing.problems.list, []);
});

test('a long array, a broken one or a value of another type is unknown and named until it is good', (context) => {
  const array = (name: string) => ({ name, type: TYPE.Int16Array, bytes: hex('0100') });
  const { oven, data, values } = plant(context, [array('Long'), array('Odd'), int32('A', 1)]);
  data(
    { name: 'Long', bytes: Buffer.alloc(4000) },
    { name: 'Odd', bytes: hex('01') },
    { name: 'A', string: 'x' },
  );
  assert.equal(values(), { long: null, odd: null, a: null });
  assert.equal(oven().thing.problems.list, [
    'Long: the array is over the limit of 1024 characters',
    'Odd: the array is cut short',
    'A: its value is no Int32',
  ]);
  data(array('Long'), array('Odd'), { name: 'A', type: TYPE.Double, double: 1.5 });
  assert.equal([values(), oven().thing.problems.list], [{ long: '[1]', odd: '[1]', a: '1.5' }, []]);
});

test('Properties/* give the model and the version, and a device is bridged', (context) => {
  const text = (name: string, string: string) => ({ name: `Properties/${name}`, type: TYPE.String, string });
  const { node, line, oven } = plant(context);
  node.birth([text('Hardware Make', 'Acme'), text('Hardware Model', 'PLC 5'), text('OS Version', '6.1')]);
  node.publish('DBIRTH', 'Oven', [text('OS Version', '1'), text('FW', '2.0')]);
  const shown = [line(), oven()].map(({ thing }) => [
    thing.title,
    thing.description.version,
    thing.description.isBridged,
  ]);
  assert.equal(shown, [
    ['Line1 (Acme PLC 5)', '6.1', false],
    ['Oven', '2.0', true],
  ]);
});

test('a device over the limit keeps its first metrics and names the rest', (context) => {
  const { node, oven, data, values } = plant(
    context,
    Array.from({ length: 600 }, (_, at) => int32(`M${at}`, at, at)),
  );
  data({ alias: 599, int: 0 }, { alias: 511, int: 0 });
  assert.equal([Object.keys(values()).length, values().m511, node.rebirths], [512, '0', 0]);
  assert.equal(oven().thing.problems.list, [
    'M512, M513, M514 and 85 more: left out, over the limit of 512 properties of one device',
  ]);
});

test('GZIP and DEFLATE are read, with seq inside or outside', (context) => {
  const { site, node, values } = plant(context, [int32('A', 1)]);
  const topic = node.topic('DDATA', 'Oven');
  site.publish(topic, compressed(gzipSync(encode({ seq: 2, metrics: [int32('A', 2)] }))));
  assert.is(values().a, '2');
  site.publish(topic, compressed(deflateSync(encode({ metrics: [int32('A', 3)] })), 3));
  assert.equal([values().a, node.rebirths], ['3', 0]);
  site.publish(topic, compressed(deflateSync(encode({ metrics: [] })), 9));
  assert.is(node.rebirths, 1);
});

test('expansion is bounded for one payload and for many, and so is the number of metrics', async (context) => {
  const { site, node, time, data, values } = plant(context, [int32('A', 1)]);
  const problemWith = (payload: Buffer) => {
    data();
    site.publish(node.topic('DDATA', 'Oven'), payload);
    return site.host.problems.list.join();
  };
  const bomb = compressed(gzipSync(Buffer.alloc(5 * 1024 * 1024)));
  assert.match(problemWith(bomb), 'it expands to over 4194304 bytes');
  for (let n = 0; n < 10; n++) problemWith(bomb);
  assert.match(problemWith(bomb), 'bytes a second');
  await time.pass(60_000);
  assert.match(problemWith(compressed(gzipSync(compressed(gzipSync(''))))), 'compressed twice');
  assert.match(problemWith(compressed(hex('0102'))), 'cannot be decompressed');
  assert.match(problemWith(Buffer.alloc(400_000, hex('1200'))), 'over the limit of 131072 metrics');
  data(int32('A', 2));
  assert.equal([values().a, site.host.problems.list], ['2', []]);
});

test('no damage to a payload gives more than a named problem, and the next birth is understood', (context) => {
  const metrics = [
    {
      ...int32('A', 1, 1),
      properties: properties({ engLow: { type: TYPE.Float, float: 1 }, Quality: { int: 192 } }),
    },
    { name: 'T', type: TYPE.Template, template: { ref: 'X', metrics: [int32('B', 2, 2)] } },
    { name: 'C', type: TYPE.BooleanArray, bytes: hex('03000000bf') },
    { name: 'D', type: TYPE.DateTime, long: 1 },
  ];
  const { site, node, births, values } = plant(context, metrics);
  const good = values();
  const seeds = [...RECORDING.map(({ payload }) => payload), encode({ seq: 1, metrics })];
  const damaged = fc
    .tuple(
      fc.constantFrom(...seeds),
      fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 }),
      fc.nat(400),
    )
    .map(([seed, changes, length]) => {
      const bytes = Buffer.from(seed);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      return bytes.subarray(0, length);
    });
  const topics = [
    ...['NBIRTH', 'NDATA', 'NDEATH'].map((type) => node.topic(type)),
    ...['DBIRTH', 'DDATA', 'DDEATH'].map((type) => node.topic(type, 'Oven')),
  ];
  const survives = (topic: string, bytes: Uint8Array) => {
    site.publish(topic, bytes);
    for (const problem of site.host.problems.list)
      assert.match(problem, /no Sparkplug B payload|cannot be decompressed/);
    births();
    assert.equal(values(), good);
  };
  fc.assert(fc.property(fc.constantFrom(...topics), fc.oneof(damaged, fc.uint8Array()), survives), SEEDED);
  assert.throws(() => decodePayload(hex('12020a0541414141410a00')), /longer than its message/);
});

test.run();
