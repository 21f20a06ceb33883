import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { RecentLines } from '../../devices/agent/peripherals/driver-kit/recent-lines.ts';
import { requirePrograms } from '../support/programs.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { isBad, isBroken, open, type Options, pseudoTerminal } from './driver-bench.ts';

const test = suite('serial lines');
test.before(() => requirePrograms('socat'));

async function instrument(context: Context, answers: Record<string, string>, options?: Options) {
  const terminal = await pseudoTerminal(context);
  const requests: string[] = [];
  createInterface({ input: terminal.heard }).on('line', (line) => {
    requests.push(line);
    terminal.say(answers[line] ?? '');
  });
  return {
    ...terminal,
    requests,
    port: await open(context, 'serial', terminal.path, { params: { startMs: '0' }, ...options }),
  };
}

test('a request is answered by the first line after it that matches, and not by its echo', async (context) => {
  const { port, path } = await instrument(context, {
    'T?': 'T?\r\nbusy\r\nT=215\r\nT=9\r\n',
    ID: 'ID\nscale 3\n',
  });
  assert.equal(await port.read({ request: 'T?', pattern: 'T=(\\d+)', scale: '0.1' }), '21.5');
  assert.equal(await port.read({ request: 'ID', pattern: '^[Is].*' }), 'scale 3');
  assert.equal(port.deviceFile, path);
});

test('a device that keeps printing gives its latest line to every property', async (context) => {
  const { port, say } = await instrument(context, {});
  say('\nT=1 H=40\nT=2 H=41\n');
  await until('the last line is read', async () => (await port.read({ pattern: 'T=(\\S+)' })) === '2');
  assert.equal(await port.read({ pattern: 'H=(\\S+)' }), '41');
  const next = port.read({ maxAgeMs: '0' });
  say('T=3\n');
  assert.equal(await next, 'T=3');
});

test('a write fills the template, and can wait for an acknowledgement', async (context) => {
  const { port, requests } = await instrument(context, { 'SET 215': 'OK\n' });
  await port.write({}, '$& raw');
  await port.write({ write: 'SET {value}', scale: '0.1', ack: '^OK' }, '21.5');
  await isBad(port.write({ write: 'SET {value}' }, '1\nRESET'), /not one line/);
  assert.deepEqual(requests, ['$& raw', 'SET 215']);
});

test('nonsense is a bad request, and silence a broken connection', async (context) => {
  const answers = { word: 'ERR\n', noise: 'x'.repeat(5000), long: `${'a'.repeat(60)}!\n` };
  const { port } = await instrument(context, answers, { timeoutMs: 1500 });
  await isBad(port.read({ request: 'word', type: 'number' }), /"ERR" is not a number/);
  await isBad(port.read({ request: 'word', pattern: '(' }), /param pattern/);
  await isBad(port.read({ request: 'long', pattern: '^(a+)+$' }), /takes over 200 ms/);
  await isBad(port.read({ request: 'noise' }), /no line that matches; the last was "x+/);
  await isBroken(port.read({ request: 'nothing' }), /no answer from/);
});

test('unplugging ends a read', async (context) => {
  const { port, unplug } = await instrument(context, {}, { timeoutMs: 3000 });
  const failure = isBroken(port.read({}), /has gone|failed/);
  await unplug();
  await failure;
  await isBroken(port.check(), /has gone|failed/);
});

test('a port has one user, and can be opened as soon as it is closed', async (context) => {
  const { port, path } = await instrument(context, { a: 'b\n' });
  await assert.rejects(open(context, 'serial', path), /another peripheral or program/);
  await assert.rejects(open(context, 'serial', path, { paths: [] }), /--peripheral-path/);
  await assert.rejects(open(context, 'serial', path, { params: { baud: '1' } }), /unknown param "baud"/);
  const failure = isBroken(port.read({}), /was closed/);
  port.close();
  assert.equal(await (await open(context, 'serial', path)).read({ request: 'a' }), 'b');
  await failure;
});

test('only whole lines are kept, and only so many', () => {
  const lines = new RecentLines();
  for (const text of ['1.5\n21', '.5\r', '\n', 'x'.repeat(2000), 'tail\nnext\n'])
    lines.add(Buffer.from(text));
  assert.deepEqual(lines.since(0), ['21.5', 'next']);
  lines.add(Buffer.from('line\n'.repeat(1000)));
  assert.equal(lines.since(0).length, 64);
});

test.run();
