import { execFileSync, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { CASES, renderCase, VARIABLES } from '../support/stock/template-cases.ts';
import { suite } from '../support/suite.ts';

const test = suite("templates, against Python's Jinja2");

/** Debian's, which sees Debian's packages. `-I` makes it ignore the user's settings. */
const PYTHON = '/usr/bin/python3';
const SCRIPT = fileURLToPath(new URL('../support/stock/render-templates.py', import.meta.url));

test.before(() => {
  if (spawnSync(PYTHON, ['-I', '-c', 'import jinja2']).status !== 0)
    throw new MissingProgramError('install python3-jinja2; .ci/run names the packages');
});

test('each template of the table gives the same text, or fails in both', () => {
  const sources = Object.values(CASES).flatMap((cases) => cases.map(([source]) => source));
  const input = JSON.stringify(sources.map((source) => [source, VARIABLES]));
  const theirs: unknown[] = JSON.parse(execFileSync(PYTHON, ['-I', SCRIPT], { input, encoding: 'utf8' }));
  assert.equal(
    sources.map((source) => [source, renderCase(source)]),
    sources.map((source, at) => [source, theirs[at]]),
  );
});

test.run();
