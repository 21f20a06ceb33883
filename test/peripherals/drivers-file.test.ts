import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { isBad, isBroken, open } from './driver-bench.ts';

function directoryOf(files: Record<string, string>) {
  const directory = scratchDirectory();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return directory;
}

const test = suite('the file driver');

test('the files of a directory are read and written, with a scale', async (context) => {
  const directory = directoryOf({ temp1_input: '21500\n', temp1_max: '100000\n', 'a name': 'cpu' });
  const chip = await open(context, 'file', directory);
  assert.equal(await chip.read({ file: 'temp1_input', scale: '0.001' }), '21.5');
  assert.equal(await chip.read({ file: 'a name' }), 'cpu');
  await chip.write({ file: 'temp1_max', scale: '0.001' }, '80.1');
  assert.equal(readFileSync(join(directory, 'temp1_max'), 'utf8'), '80100\n');
  await chip.write({ file: 'a name' }, '-n $HOME \\c %s');
  assert.equal(await chip.read({ file: 'a name' }), '-n $HOME \\c %s');
});

test('a file that vanishes breaks the connection, and is not made again', async (context) => {
  const directory = directoryOf({ value: '0\n' });
  const pin = await open(context, 'file', join(directory, 'value'));
  await pin.write({}, '1');
  assert.equal(await pin.read({}), '1');
  await isBad(pin.read({ file: 'other' }), /is for a directory/);
  rmSync(join(directory, 'value'));
  await isBroken(pin.write({}, '1'), /does not exist/);
  await isBroken(pin.check(), /does not exist/);
  assert.deepEqual(readdirSync(directory), []);
});

test('nonsense, floods, FIFOs and ways out are bad requests', async (context) => {
  const directory = directoryOf({ word: 'N/A\n', empty: '', big: 'x'.repeat(1e6), good: '1' });
  execFileSync('mkfifo', [join(directory, 'fifo')]);
  symlinkSync(join(directoryOf({ secret: 's' }), 'secret'), join(directory, 'link'));
  const chip = await open(context, 'file', directory);
  await isBad(chip.read({ file: 'word', type: 'number' }), /"N\/A" is not a number/);
  await isBad(chip.read({ file: 'empty', type: 'number' }), /not a number/);
  await isBad(chip.read({ file: 'big' }), /over 4096 bytes/);
  await isBad(chip.read({ file: 'fifo' }), /not a regular file/);
  await isBad(chip.read({ file: 'link' }), /--peripheral-path/);
  await isBad(chip.read({ file: '../x' }), /--peripheral-path/);
  await isBad(chip.read({}), /file is required/);
  await isBad(chip.read({ path: 'good' }), /unknown param "path"/);
  await isBad(chip.write({ file: 'new' }, '1'), /does not exist/);
  await isBad(chip.write({ file: 'good' }, '2\nread'), /not one line/);
  assert.equal(await chip.read({ file: 'good' }), '1');
});

test.run();

/** While a process holds a lease on a file, the kernel keeps others' opens waiting. */
const LEASE_HOLDER = `
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
int main(int argc, char **argv) {
  signal(SIGIO, SIG_IGN);
  printf("%d", fcntl(open(argv[argc - 1], O_RDWR), F_SETLEASE, F_WRLCK));
  fflush(stdout);
  return getchar();
}`;

const hanging = suite('files that hang');
hanging.before(() => requirePrograms('gcc'));

hanging('more hanging reads than the pool has threads hold nothing up', async (context) => {
  const directory = directoryOf({ stuck: '1', good: '2' });
  execFileSync('gcc', ['-xc', '-o', join(directory, 'holder'), '-'], { input: LEASE_HOLDER });
  const holder = spawn(join(directory, 'holder'), [join(directory, 'stuck')]);
  context.defer(() => holder.kill());
  assert.equal(String(await once(holder.stdout, 'data')), '0');

  const stuck = await Promise.all(Array.from({ length: 6 }, () => open(context, 'file', directory)));
  const failures = stuck.map((chip) => isBroken(chip.read({ file: 'stuck' }), /was closed/));
  const hasty = await open(context, 'file', directory, { timeoutMs: 300 });
  await isBroken(hasty.read({ file: 'stuck' }), /no answer from .*stuck in 270 ms/);
  assert.equal(await (await open(context, 'file', directory)).read({ file: 'good' }), '2');
  assert.equal(await readFile(join(directory, 'good'), 'utf8'), '2');
  for (const chip of stuck) chip.close();
  await Promise.all(failures);
});

hanging.run();
