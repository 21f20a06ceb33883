import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { isBad, isBroken, open, pseudoTerminal } from './driver-bench.ts';
import { type Habits, rtuUnits } from './rtu-unit.ts';
import { workerBench } from './worker-bench.ts';

const test = suite('late answers and boards that reset');
test.before(() => requirePrograms('socat'));

const REGISTERS = ['1', '2'].map((address) => ({ name: `r${address}`, params: { address } }));
const ASKED = ['1', '2'].map((request) => ({ name: `r${request}`, params: { request } }));
/** Terminals' names are used again, and with them what their units owe. */
let lastUnit = 0;
const rtuParams = () => ({ unit: String(++lastUnit), responseMs: '300', maxCount: '1' });

/** After its failure the peripheral is sampled some more, and no value has ever been another's. */
async function recoversTruly(bench: ReturnType<typeof workerBench>, requests: () => number) {
  await until('an error', () => bench.reports.some(({ state }) => state === 'ERRORED'));
  await bench.untilState('CONNECTED');
  const before = requests();
  await until('more samples', () => requests() > before + 4);
  assert.deepEqual([bench.valuesOf('r1'), bench.valuesOf('r2')], [['101'], ['102']]);
}

async function rtuRecovers(context: Context, habits: Habits) {
  const { path, counts } = await rtuUnits(context, habits);
  const bench = workerBench(context);
  bench.start({ method: 'modbus', target: path, params: rtuParams() }, { properties: REGISTERS });
  await recoversTruly(bench, () => counts.requests);
  assert.equal(bench.counts.opens, 1);
}

for (const probe of ['answers', 'refuses', 'ignores'] as const) {
  // The first comes as the agent asks again, and the second after it has done so several times.
  for (const ms of probe === 'refuses' ? [900] : [900, 2800])
    test(`an RTU answer after ${ms} ms is never taken for the next, from a unit that ${probe} a probe`, (context) =>
      rtuRecovers(context, { probe, before: (index) => (index === 3 ? sleep(ms) : undefined) }));

  test(`an RTU unit that misses a request, and ${probe} a probe, is read again`, (context) =>
    rtuRecovers(context, { probe, before: (index) => (index === 3 ? 'miss' : undefined) }));
}

test('a late RTU answer reaches no other peripheral of the unit, also when the port is opened anew', async (context) => {
  const { path } = await rtuUnits(context, { before: (index) => (index === 0 ? sleep(500) : undefined) });
  const params = rtuParams();
  const first = await open(context, 'modbus', path, { params });
  await isBroken(first.read({ address: '1' }), /no answer/);
  first.close();
  const second = await open(context, 'modbus', path, { params: { ...params, responseMs: '5000' } });
  assert.equal(await second.read({ address: '2' }), '102');
});

test('a late Modbus TCP answer is never taken for the next', async (context) => {
  let requests = 0;
  const server = createServer((socket) => {
    let busy = Promise.resolve();
    socket.on('error', () => {});
    socket.on('data', (request) => {
      busy = busy.then(async () => {
        if (requests++ === 3) await sleep(1200);
        socket.write(Buffer.of(...request.subarray(0, 4), 0, 5, 1, 3, 2, 0, 100 + request[9]!));
      });
    });
  }).listen(0, '127.0.0.1');
  context.defer(() => server.close());
  await once(server, 'listening');
  const target = `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const bench = workerBench(context);
  bench.start(
    { method: 'modbus', target, params: { maxCount: '1' } },
    { properties: REGISTERS, timeoutMs: 600 },
  );
  await recoversTruly(bench, () => requests);
});

test("a driver program's late answer is never taken for the next", async (context) => {
  const script = `while read -r line; do case $line in
    *'"2"'*) if mkdir "$0" 2>/dev/null; then sleep 1.2; fi; echo '{"value":102}' ;;
    *'"1"'*) echo '{"value":101}' ;;
    *) echo {} ;;
  esac; done`;
  const bench = workerBench(context, {
    programs: { probe: ['sh', '-c', script, join(scratchDirectory(), 'once')] },
  });
  bench.start({ method: 'program', target: 'probe', params: {} }, { properties: REGISTERS, timeoutMs: 600 });
  await until('an error', () => bench.reports.some(({ state }) => state === 'ERRORED'));
  await bench.untilState('CONNECTED');
  assert.deepEqual([bench.valuesOf('r1'), bench.valuesOf('r2')], [['101'], ['102']]);
});

for (const fault of ['answers late', 'misses a request'])
  test(`a serial device that ${fault} never has one answer taken for another`, async (context) => {
    const { path, heard, say } = await pseudoTerminal(context);
    let requests = 0;
    void (async () => {
      for await (const line of createInterface({ input: heard })) {
        const isFaulty = requests++ === 5;
        await sleep(isFaulty && fault === 'answers late' ? 1200 : 10);
        if (!isFaulty || fault === 'answers late') say(`10${line}\n`);
      }
    })();
    const bench = workerBench(context);
    const connector = { method: 'serial', target: path, params: { startMs: '0' } };
    bench.start(connector, { properties: ASKED, timeoutMs: 600 });
    await recoversTruly(bench, () => requests);
  });

test('what a serial device prints after a write is no reading', async (context) => {
  const { path, heard, say } = await pseudoTerminal(context);
  createInterface({ input: heard }).on('line', (line) => say(line === 'GET' ? '7\n' : 'OK\n'));
  const port = await open(context, 'serial', path, { params: { startMs: '0' } });
  await port.write({ write: 'SET {value}' }, '7');
  assert.equal(await port.read({ request: 'GET' }), '7');
});

interface Board {
  deafMs: number;
  banner?: string;
  /** It prints its level unasked. */
  streams?: boolean;
  params?: Record<string, string>;
}

const BOARDS: Record<string, Board> = {
  'deaf for 1 s': { deafMs: 1000 },
  'deaf for 1 s, with a banner': { deafMs: 1000, banner: 'Dimmer 2.1\r\nready\r\n' },
  'deaf for 1 s, with a banner, that prints unasked': { deafMs: 1000, banner: 'Dimmer\n', streams: true },
  'deaf for longer than startMs': { deafMs: 500, params: { startMs: '0' } },
  'deaf for longer than startMs, with a banner': { deafMs: 500, banner: 'Hi\n', params: { startMs: '0' } },
};

for (const [name, { deafMs, banner = '', streams, params = {} }] of Object.entries(BOARDS))
  test(`a board that resets when its port opens connects and gets its value: ${name}`, async (context) => {
    const { path, heard, say } = await pseudoTerminal(context);
    const bench = workerBench(context);
    let level = '0';
    let isUp = false;
    createInterface({ input: heard }).on('line', (line) => {
      if (isUp && line === 'GET') say(`${level}\n`);
      if (isUp && line.startsWith('SET ')) level = line.slice(4);
    });
    const property = { write: 'SET {value}', ...(!streams && { request: 'GET' }) };
    bench.start(
      { method: 'serial', target: path, params },
      { properties: [{ name: 'level', params: property, desired: '42' }], timeoutMs: 1200 },
    );
    await sleep(deafMs);
    isUp = true;
    say(banner);
    const printer = setInterval(() => streams && say(`${level}\n`), 100);
    context.defer(() => clearInterval(printer));
    await bench.untilState('CONNECTED');
    assert.deepEqual([bench.valuesOf('level'), bench.counts.opens], [['42'], 1]);
  });

test('a serial line over the limit is named, and is no other answer', async (context) => {
  const { path, heard, say } = await pseudoTerminal(context);
  const long = `${'7'.repeat(3000)}\n`;
  createInterface({ input: heard }).on('line', (line) => say(line === 'long' ? long : 'short\n'));
  const port = await open(context, 'serial', path, { params: { startMs: '0' }, timeoutMs: 1500 });
  await isBad(port.read({ request: 'long' }), /over the limit of 1024 characters/);
  assert.equal(await port.read({ request: 'other' }), 'short');
  const overheard = port.read({ pattern: '7+' });
  say(long);
  await isBad(overheard, /over the limit of 1024 characters/);
});

test.run();
