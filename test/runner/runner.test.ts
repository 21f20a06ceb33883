import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { findBinaries } from '../../src/dev/binaries.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { sentByPassedTests } from '../support/suite-journal.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { MAIN_PATHS } from './tiers.ts';

const test = suite('test runner');

const PREAMBLE = `
  import { writeFileSync } from 'node:fs';
  import { MissingProgramError } from '${packageFile('src/dev/binaries.ts')}';
  import { startChild } from '${packageFile('src/dev/child.ts')}';
  import { scratchDirectory } from '${packageFile('test/support/scratch.ts')}';
  import { suite } from '${packageFile('test/support/suite.ts')}';
  const test = suite('example');`;
const PASSING = `test('fine', () => {}); test.run();`;

/** Runs the real runner in a project made of these test files. */
function run(
  files: Record<string, string>,
  { env = {}, tier = 'all', args = [] as string[], readme = '' } = {},
) {
  const cwd = scratchDirectory();
  for (const folder of ['test/unit', 'test/component', 'docs'])
    mkdirSync(join(cwd, folder), { recursive: true });
  writeFileSync(join(cwd, 'README.md'), readme);
  writeFileSync(join(cwd, 'package.json'), '{"type":"module"}');
  for (const [name, body] of Object.entries(files))
    writeFileSync(join(cwd, 'test', `${name}.test.ts`), PREAMBLE + body);
  const runner = packageFile('test/run.ts');
  const child = spawn(process.execPath, ['--import', import.meta.resolve('tsx'), runner, tier, ...args], {
    cwd,
    // The setting keeps the runner from fetching anything.
    env: { ...process.env, CI: '', ONLY: '', MOTELET_TEST_JOURNALS: '', MOTELET_KUBE_BIN: cwd, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const ended = Promise.all([text(child.stdout), once(child, 'close')]).then(([output, [code]]) => ({
    output,
    verdict: `${output.trimEnd().split('\n').at(-1)}; exit ${code}`,
  }));
  return { cwd, child, ended };
}

test('arguments select files and ONLY selects tests; no match is a failure', async () => {
  const files = {
    'chosen-a': `test('wrong', () => { throw 1; }); ${PASSING}`,
    'chosen-b': `test.before(() => { throw 1; }); test('wrong', () => {}); test.run();`,
    other: PASSING,
  };
  const { output, verdict } = await run(files, { args: ['chosen'], env: { ONLY: 'fine' } }).ended;
  assert.match(output, /ok +fine \(\d+ ms\)/);
  assert.is(verdict, '1 passed, 0 failed; exit 0');
  assert.is((await run(files, { args: ['absent'] }).ended).verdict, '0 passed, 1 failed; exit 1');
  assert.is(
    (await run(files, { env: { ONLY: 'fine', CI: 'true' } }).ended).verdict,
    '0 passed, 1 failed; exit 1',
  );
});

test('with shared journals each tier runs only what it adds, and counts what ran before', async () => {
  const files = {
    'unit/a': `test('wrong', () => { throw 1; }); test.run();`,
    'component/b': PASSING,
    c: PASSING,
  };
  const env = { MOTELET_TEST_JOURNALS: scratchDirectory() };
  for (const [tier, file, passed] of [
    ['unit', 'test/unit/a.test.ts', 0],
    ['main', 'test/component/b.test.ts', 1],
    ['all', 'test/c.test.ts', 2],
  ] as const) {
    const { output, verdict } = await run(files, { env, tier }).ended;
    assert.equal(output.match(/^test\/\S+/gm), [file]);
    assert.is(verdict, `${passed} passed, 1 failed; exit 1`);
  }
});

test('every main path is a file', () => {
  assert.equal(
    MAIN_PATHS.filter((path) => !existsSync(path)),
    [],
  );
});

test('a line of the manual counts as run only when a test that passed has sent it to a program', async () => {
  const body = `import { example } from '${packageFile('test/support/manual.ts')}';
    import { run } from '${packageFile('test/support/motelet.ts')}';
    test('runs one line of two', () => run('sh', ['-c', example('README', 'first').split('\\n')[0]]));
    test('only takes it', () => example('README', 'taken'));
    test('fails', async () => { await run('sh', ['-c', example('README', 'failed')]); throw 1; });
    test('gives it as input', () => run('sh', [], { input: example('README', 'theirs', { theirs: 'ours' }) }));
    test.run();`;
  const scripts = ['echo first\necho second', 'echo taken', 'echo failed', 'echo theirs'];
  const readme = scripts.map((script) => `\`\`\`sh\n${script}\n\`\`\`\n`).join('');
  const journals = scratchDirectory();
  const { verdict } = await run({ manual: body }, { env: { MOTELET_TEST_JOURNALS: journals }, readme }).ended;
  assert.is(verdict, '3 passed, 1 failed; exit 1');
  const sent = sentByPassedTests(join(journals, 'test/manual.test.ts.jsonl'));
  assert.equal([...new Set(sent)], ['README.md:2', 'README.md:12']);
});

test('cleanups run in reverse after a failure or a timeout, and later tests and suites still run', async () => {
  const { output, verdict } = await run({
    order: `
      const seen = [];
      test.before(({ defer }) => defer(() => console.log('order:', seen.join())));
      test.afterEach(() => seen.push('each'));
      test.after(() => seen.push('after'));
      test('throws', ({ defer }) => {
        defer(() => seen.push('first'));
        defer(() => { throw new Error('bad cleanup'); });
        defer(() => seen.push('last'));
        throw 'a string';
      });
      test('hangs', ({ defer }) => new Promise(() => defer(() => seen.push('hung'))), { timeoutMs: 10 });
      test.run();
      const second = suite('second'); second('fine', () => {}); second.run();`,
  }).ended;
  assert.match(output, 'order: last,first,each,hung,each,after');
  assert.match(output, /FAIL throws .*a string[^]*FAIL hangs .*Timed out after 10 ms[^]*bad cleanup/);
  assert.is(verdict, '1 passed, 2 failed; exit 1');
});

test(
  'every way for a file to go wrong is a failure',
  async () => {
    const cases = {
      before: [`test.before(() => { throw new Error('boom'); }); ${PASSING}`, 'fine: before hook: boom'],
      after: [`test.after(() => { throw new Error('boom'); }); ${PASSING}`, 'example: after hook: boom'],
      each: [`test.afterEach(() => { throw new Error('each'); }); ${PASSING}`, 'ms): each'],
      empty: ['test.run();', 'example: has no tests'],
      forgotten: ['', 'example: test.run(): did not run'],
      rejection: [
        `test.before(() => { Promise.reject(new Error('lost')); }); ${PASSING}`,
        'unhandled rejection: lost',
      ],
      leak: [`setInterval(() => {}, 1000); ${PASSING}`, 'leaked handle'],
      exit: [`test('quits', () => process.exit(0)); test.run();`, 'quits: did not run'],
      killed: [
        `test('dies', () => process.kill(process.pid, 'SIGKILL')); test.run();`,
        'was killed by SIGKILL',
      ],
      load: [`throw new Error('early');`, 'example: test.run(): did not run'],
      blocked: [
        `test('blocks', () => { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }, { timeoutMs: 1 }); test.run();`,
        'the file: hung',
      ],
    };
    const files = Object.fromEntries(Object.entries(cases).map(([name, [body]]) => [name, body]));
    const { output, verdict } = await run(files).ended;
    for (const [name, [, expected]] of Object.entries(cases)) {
      const section =
        output.split(/^(?=test\/)/m).find((each) => each.startsWith(`test/${name}.test.ts`)) ?? '';
      assert.match(section.match(/^ {2}FAIL .*/gm)?.join('\n') ?? '', expected, `${name}:\n${section}`);
    }
    assert.is(verdict, '3 passed, 12 failed; exit 1');
  },
  { timeoutMs: 180_000 },
);

test('a file that does not parse fails the run, and is named', async () => {
  const { output, verdict } = await run({ fine: PASSING, broken: '}' }).ended;
  assert.match(output, /test\/broken.test.ts:\d+/);
  assert.is(verdict, '0 passed, 1 failed; exit 1');
});

test('skips are named, and CI accepts only the optional ones', async () => {
  const files = {
    skips: `
      test.skip('needs root', 'not root');
      test.optional('needs a setting', 'not set');
      test.before(() => { throw new MissingProgramError('install it'); });
      test.after(() => { throw new Error('nothing to stop'); });
      ${PASSING}`,
  };
  const local = await run(files).ended;
  assert.match(
    local.output,
    /skip needs root: not root\n.*skip needs a setting: not set\n.*skip fine: install it/,
  );
  assert.is(local.verdict, '0 passed, 0 failed, 3 skipped; exit 0');
  assert.is(
    (await run(files, { env: { CI: 'true' } }).ended).verdict,
    '0 passed, 2 failed, 1 skipped; exit 1',
  );
});

test('Ctrl-C fails the run, and leaves no process and no scratch directory', async ({ defer }) => {
  const { cwd, child, ended } = run({
    waits: `
      test('waits', () => {
        const scratch = scratchDirectory();
        const { pid, exited } = startChild({ name: 's', command: 'sleep', args: ['600'], logFile: scratch + '/log' });
        writeFileSync('started', JSON.stringify({ pids: [process.pid, pid], scratch }));
        return exited;
      });
      test.run();`,
  });
  defer(() => child.kill());
  const started = await until('the test to start', () =>
    JSON.parse(readFileSync(join(cwd, 'started'), 'utf8')),
  );
  child.kill('SIGINT');
  assert.match((await ended).verdict, /^0 passed, \d+ failed; exit 1$/);
  assert.not(existsSync(started.scratch));
  // A zombie counts as gone, because a container may have no init to reap it.
  const states = () => text(spawn('ps', ['-o', 'stat=', '-p', started.pids.join()]).stdout);
  await until('the processes to end', async () => !/^\s*[^Z\s]/m.test(await states()));
});

test('until returns the first truthy value, and otherwise names the wait and the last error', async () => {
  let calls = 0;
  function probe() {
    if (++calls === 1) throw new Error('not yet');
    return calls === 2 ? 0 : 'ready';
  }
  assert.is(await until('readiness', probe), 'ready');
  const failure = (check: () => unknown) =>
    until('the sun', check, { timeoutMs: 30 }).catch((error) => error.message);
  assert.match(await failure(() => Promise.reject(new Error('cloudy'))), /the sun\nLast error: cloudy/);
  assert.match(await failure(() => new Promise(() => {})), 'the sun');
});

test.run();

const lending = suite('lent control planes');

lending.before(() => findBinaries());

lending('the control plane of a file that dies ends while other files still run', async () => {
  const dies = `import { borrowPlane } from '${packageFile('test/support/borrowed-plane.ts')}';
  test('dies', async () => {
    writeFileSync('server', (await borrowPlane()).server);
    process.kill(process.pid, 'SIGKILL');
  }); test.run();`;
  const outlives = `import { existsSync, readFileSync } from 'node:fs';
    import { until } from '${packageFile('test/support/until.ts')}';
    const isRefused = (url) => fetch(url).catch(({ cause }) => cause.code === 'ECONNREFUSED');
    test('outlives', () =>
      until('the API server to end', () => existsSync('server') && isRefused(readFileSync('server', 'utf8')), { timeoutMs: 100_000 }));
    test.run();`;
  const env = { MOTELET_KUBE_BIN: process.env.MOTELET_KUBE_BIN };
  const { output } = await run({ dies, outlives }, { env }).ended;
  assert.match(output, /ok +outlives/);
});

lending.run();
