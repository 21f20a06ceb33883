import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { suite } from '../support/suite.ts';

const test = suite('the layout');

test('no two folders import each other, at any depth', () => {
  const imports = new Map<string, string>();
  const files = ['src', 'devices'].flatMap((root) =>
    readdirSync(root, { recursive: true, encoding: 'utf8' }).map((name) => join(root, name)),
  );
  for (const file of files.filter((path) => path.endsWith('.ts')))
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import |import\()'(\.[^']+)'/g)) {
      const target = join(dirname(file), path!);
      if (dirname(target) !== dirname(file))
        imports.set(`${dirname(file)} ${dirname(target)}`, `${file} imports ${target}`);
    }
  assert.ok(imports.has('src/cli src/gateway'));
  const mutual = [...imports].filter(([pair]) => imports.has(pair.split(' ').reverse().join(' ')));
  assert.equal(
    mutual.map(([, example]) => example),
    [],
  );
});

test.run();
