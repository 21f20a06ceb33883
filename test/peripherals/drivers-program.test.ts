import assert from 'node:assert/strict';
import { example } from '../support/manual.ts';
import { isAlive } from '../support/processes.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { isBad, isBroken, open, type Options } from './driver-bench.ts';

const test = suite('driver programs');

function run(context: Context, script: string, options?: Options) {
  return open(context, 'program', 'probe', { programs: { probe: ['sh', '-c', script] }, ...options });
}

/** Opens, and then does this for each request. */
const answering = (body: string) => `read -r line; echo {}; while read -r line; do ${body}; done`;

test("the manual's example works", async (context) => {
  const lamp = await run(context, example('drivers', '#!/bin/sh'));
  await lamp.check();
  assert.equal(await lamp.read({}), '0');
  await lamp.write({}, '75');
  await isBad(lamp.write({}, 'bright'), /whole number/);
  assert.equal(await lamp.read({}), '75');
});

test('requests have the documented form', async (context) => {
  const script = `read -r first; echo {}; while read -r line; do printf '{"values":[%s,%s]}\\n' "$first" "$line"; done`;
  const probe = await run(context, script, { params: { bus: '1' } });
  assert.deepEqual(await probe.operate!({ mode: 'fast' }, 'a\nb'), [
    '{"op":"open","params":{"bus":"1"}}',
    '{"op":"operate","params":{"mode":"fast"},"data":"a\\nb"}',
  ]);
  await isBad(probe.read({}), /without a value/);
});

test("it does not get the agent's environment", async (context) => {
  process.env.AGENT_ONLY = 'secret';
  context.defer(() => delete process.env.AGENT_ONLY);
  const probe = await run(context, answering('echo "{\\"value\\":\\"$AGENT_ONLY$HOME\\"}"'));
  assert.equal(await probe.read({}), '');
});

test('closing ends a call, and kills the program with its children', async (context) => {
  const probe = await run(
    context,
    `read -r _; echo {}; sleep 60 & read -r _; echo "{\\"values\\":[$$,$!]}"; wait`,
  );
  const pids = (await probe.operate!({}, '')).map(Number);
  assert.ok(pids.length === 2 && pids.every(isAlive));
  const waiting = probe.read({});
  probe.close();
  await isBroken(waiting, /was closed/);
  await until('both have ended', () => !pids.some(isAlive));
});

test('a program that exits, babbles, floods or hangs is broken', async (context) => {
  const read = async (body: string, timeoutMs = 20_000) =>
    (await run(context, answering(body), { timeoutMs })).read({});
  await isBroken(read('echo no sensor >&2; exit 3'), /probe exited with code 3; its last stderr: no sensor$/);
  await isBroken(read('echo hello'), /answered "hello", which is not one JSON object/);
  await isBroken(read('echo null'), /not one JSON object/);
  await isBroken(read('cat /dev/zero'), /over 65536 characters/);
  await isBroken(read('echo thinking >&2', 1000), /no answer from .* thinking/);
});

test("only the owner's programs start, and one may refuse to open", async (context) => {
  await isBroken(open(context, 'program', 'sh'), /--peripheral-program/);
  await isBroken(
    open(context, 'program', 'p', { programs: { p: ['/no/such/file'] } }),
    /cannot be started.*ENOENT/,
  );
  await isBroken(run(context, `read -r _; echo '{"error":"no such bus"}'; read -r _`), /^no such bus$/);
});

test.run();
