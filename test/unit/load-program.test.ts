import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { VERSION } from '../../src/package/version.ts';
import { run } from '../support/motelet.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('the built program');

const LOADER = ['cli/main', 'cli/load-program', 'package/package-file', 'package/node-version'].map(
  (name) => `dist/src/${name}.js`,
);

test('it uses the saved bytecode, and runs without it if that is for other flags or source, damaged or missing', async () => {
  const copy = scratchDirectory();
  for (const path of ['package.json', 'dist/program', ...LOADER])
    cpSync(packageFile(path), join(copy, path), { recursive: true });
  const node = async (args: string[]) =>
    (await run(process.execPath, args, { env: { NODE_OPTIONS: '' } })).stdout;
  const ask = `import('${join(copy, LOADER[1]!)}').then((it) => console.log(it.loadProgram().script.cachedDataRejected))`;
  const outcome = async (...flags: string[]) =>
    (await node([...flags, '-e', ask])) + (await node([...flags, join(copy, LOADER[0]!), '--version']));
  const directory = join(copy, 'dist/program');
  const bytecode = join(
    directory,
    readdirSync(directory).find((name) => name.endsWith('.bytecode'))!,
  );

  assert.is(await outcome(), `false\n${VERSION}\n`);
  assert.is(await outcome('--no-opt'), `true\n${VERSION}\n`);
  const changes: [string, (bytes: Buffer) => Buffer | string][] = [
    [bytecode, (bytes) => Buffer.from(bytes).fill(0, 1_000_000, 1_004_096)],
    [bytecode, (bytes) => bytes.subarray(0, 100_000)],
    [bytecode, () => ''],
    [join(directory, 'motelet.js'), (bytes) => String(bytes).replace("'use strict'", '"use strict"')],
  ];
  for (const [file, change] of changes) {
    const sound = readFileSync(file);
    writeFileSync(file, change(sound));
    assert.is(await outcome(), `undefined\n${VERSION}\n`);
    writeFileSync(file, sound);
  }
  rmSync(bytecode);
  assert.is(await outcome(), `undefined\n${VERSION}\n`);
});

test('no command loads what a later Node.js warns of', async () => {
  const loader = packageFile('dist/src/cli/load-program.js');
  const preload = `import('${loader}').then((it) => it.loadProgram().program.preload())`;
  const { code, stderr } = await run(process.execPath, ['--pending-deprecation', '-e', preload]);
  assert.equal([code, stderr], [0, '']);
});

test.run();
