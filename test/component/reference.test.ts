import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { completionsOf } from '../../src/cli/completion.ts';
import { leavesOf } from '../../src/build/reference/cli-reference.ts';
import { generatedFiles } from '../../src/build/reference/files.ts';
import { createProgram } from '../../src/cli/program.ts';
import { VERSION } from '../../src/package/version.ts';
import { BIN, run } from '../support/motelet.ts';
import { requirePrograms } from '../support/programs.ts';
import { suite } from '../support/suite.ts';

const test = suite('references and completion');

test('what is generated is current', () => {
  for (const [path, text] of Object.entries(generatedFiles()))
    assert.ok(readFileSync(path, 'utf8') === text, `${path} is out of date; run: npm run reference`);
  assert.is(parse(readFileSync('deploy/chart/Chart.yaml', 'utf8')).appVersion, VERSION);
});

test("every command's help has an example of it", () => {
  const sections = generatedFiles()['docs/commands.md']!.split('\n## ');
  for (const [path] of leavesOf(createProgram()))
    assert.match(
      sections.find((each) => each.startsWith(`${path}\n`))!,
      new RegExp(`Examples?:\n.*${path}`),
      path,
    );
});

test('commands, flags and choices are completed, and values are left to the shell', () => {
  const complete = (line: string) => completionsOf(createProgram(), line.split(' '));
  assert.equal(complete('device re'), ['revoke', 'retry-install']);
  assert.equal(complete('status -n device --all'), ['--all-namespaces']);
  assert.equal([complete('status -o '), complete('completion z')], [['json'], ['zsh']]);
  assert.equal(complete('agent --peripheral-driver file,se'), ['file,serial']);
  assert.equal(complete('agent --allow host,ho'), ['host,host-network', 'host,host-path']);
  assert.equal(['status --output=j', 'status --output = j', 'status --output ='].map(complete), [
    ['--output=json'],
    ['json'],
    ['json'],
  ]);
  assert.equal([complete('agent --config '), complete('run --all -- -')], [[], []]);
});

test('bash completes with the script', async () => {
  requirePrograms('bash');
  const script = `motelet() { "${process.execPath}" "${BIN}" "$@"; }; source <(motelet completion bash)
    COMP_WORDS=(motelet token create --pe); COMP_CWORD=3; _motelet; echo "\${COMPREPLY[@]}"`;
  assert.is((await run('bash', ['-c', script])).stdout, '--peer\n');
});

test.run();
