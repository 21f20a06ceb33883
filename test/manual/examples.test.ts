import { existsSync, readdirSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { filesOf, LAST_FILE } from '../runner/tiers.ts';
import { PAGES, runnableLinesIn } from '../support/manual.ts';
import { journalOf, resultsIn, sentByPassedTests } from '../support/suite-journal.ts';
import { suite } from '../support/suite.ts';

const test = suite("the manual's examples");

/** These would change the machine, or start the tests. `npm start` is `motelet dev`, which test/cluster/dev runs. */
const LEFT_OUT = /^(apt-get install|systemctl enable|podman build|npm (start|test|run)\b|ONLY=)/;

const journals = filesOf('all')
  .filter((file) => file !== LAST_FILE)
  .map(journalOf);
const sent = new Set(journals.flatMap(sentByPassedTests));

/** Each subject is a place, and what stands there. */
function expectAllSent(name: string, subjects: { place: string; line?: string }[]) {
  const missing = subjects.filter(({ place }) => !sent.has(place));
  const hasSkips = journals.flatMap(resultsIn).some((each) => each.outcome === 'skipped' && !each.isOptional);
  if (process.env.ONLY || !journals.every(existsSync)) test.skip(name, 'it needs a run of all tests');
  else if (missing.length > 0 && hasSkips) test.skip(name, 'some tests were skipped');
  else
    test(name, () => {
      assert.ok(subjects.length > 0);
      const list = missing.map(({ place, line = '' }) => `${place} ${line}`).join('\n');
      assert.ok(missing.length === 0, `no test that passed has run these:\n${list}`);
    });
}

expectAllSent(
  'every line of every example was run by a test that passed',
  PAGES.flatMap(runnableLinesIn).filter(({ line }) => !LEFT_OUT.test(line)),
);

expectAllSent(
  'every file in deploy/examples was given to a program by a test that passed',
  readdirSync('deploy/examples').map((name) => ({ place: `deploy/examples/${name}` })),
);

test.run();
