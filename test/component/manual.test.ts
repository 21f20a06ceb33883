import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { leavesOf } from '../../src/build/reference/cli-reference.ts';
import { createProgram } from '../../src/cli/program.ts';
import { examplesIn, PAGES, wordsOf } from '../support/manual.ts';
import { suite } from '../support/suite.ts';

const test = suite("the manual's text");

test('every command line is one that the program takes', () => {
  const text = PAGES.flatMap((page) => examplesIn(page, 'sh', 'console', 'text'))
    .join('')
    .replaceAll('\\\n', ' ');
  const lines = [...text.matchAll(/^ *(?:\$ )?(?:sudo )?motelet ([^|#>\n]*)/gm)].map(([, line]) => line!);
  assert.ok(lines.length > 40);
  for (const line of lines) {
    const program = createProgram();
    let isTaken = false;
    for (const [, command] of leavesOf(program)) command.exitOverride().action(() => void (isTaken = true));
    program.exitOverride().parse(wordsOf(line), { from: 'user' });
    assert.ok(isTaken, line);
  }
});

test('every link leads somewhere', () => {
  const anchorsOf = (page: string) =>
    [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(
      ([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page} ${link}`;
      },
    ),
  );
  assert.equal(broken, []);
});

test.run();
