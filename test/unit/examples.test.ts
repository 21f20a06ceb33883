import { readdirSync, readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { examplesIn, PAGES, RUNNABLE } from '../support/manual.ts';
import { suite } from '../support/suite.ts';

const test = suite('the examples under a Git controller');

test('no example deletes itself, which would make the next apply run it again', () => {
  const files = readdirSync('deploy/examples').map((name) => `deploy/examples/${name}`);
  const examples = [
    ...files.map((file) => [file, readFileSync(file, 'utf8')]),
    ...PAGES.flatMap((page) => examplesIn(page, ...RUNNABLE).map((text) => [page, text])),
  ];
  assert.ok(examples.some(([, text]) => text!.includes('kind: FleetJob')));
  for (const [place, text] of examples) assert.not.match(text!, /^[^#\n]*ttlSecondsAfterFinished/m, place);
});

test.run();
