import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { isSupported, PROGRAM_RANGE } from '../../src/package/node-version.ts';
import { packageFile } from '../../src/package/package-file.ts';
import { BIN, run } from '../support/motelet.ts';
import { suite } from '../support/suite.ts';

const test = suite('the versions of Node.js');
const read = (file: string) => JSON.parse(readFileSync(packageFile(file), 'utf8'));

/** It lists only long-term releases. It decodes as it should on Node.js 23.0 too, where npm warns of it. */
const ALSO_RUNS_ON: Record<string, string> = { 'node_modules/@exodus/bytes@1.16.0': '^23' };

/** Only the forms that packages use for `engines`. */
function allows(range: string, [major, minor]: [number, number]) {
  return range.split('||').some((part) => {
    if (part.trim() === '*') return true;
    const [, sign, ...digits] = /^\s*(\^|>=?|)\s*v?(\d+)(?:\.(\d+))?/.exec(part)!;
    const [first, firstMinor] = digits.map((each) => Number(each ?? 0));
    return major === first ? minor >= firstMinor! : sign!.startsWith('>') && major > first!;
  });
}

test('the check at the start agrees with engines, and no dependency asks for more', () => {
  const packages = Object.entries<any>(read('package-lock.json').packages);
  const { engines } = read('package.json');
  for (let major = 16; major < 30; major++)
    for (let minor = 0; minor < 30; minor++) {
      const isAllowed = allows(engines.node, [major, minor]);
      assert.is(isSupported(`${major}.${minor}.0`, PROGRAM_RANGE), isAllowed, `${major}.${minor}`);
      for (const [name, each] of isAllowed ? packages : []) {
        const ranges = [each.engines?.node ?? '*', ALSO_RUNS_ON[`${name}@${each.version}`] ?? []].flat();
        assert.ok(allows(ranges.join('||'), [major, minor]), `${name} on ${major}.${minor}`);
      }
    }
});

test('a command on another version ends at once, and says which it needs', async () => {
  const on = (version: string, ...args: string[]) =>
    run(process.execPath, [
      `--import=data:text/javascript,Object.defineProperty(process.versions,'node',{value:'${version}'})`,
      ...args,
    ]);
  const gateway = await on('22.4.1', BIN, 'gateway');
  assert.is(gateway.code, 1);
  assert.match(gateway.stderr, /^motelet: .* is Node.js 22.4.1; install .*22.12 or later\n$/);
  const bundle = packageFile('dist/motelet-agent.mjs');
  assert.match(
    (await on('18.20.5', bundle, '--version')).stderr,
    'is Node.js 18.20.5; install 20.3 or later',
  );
  assert.is((await on('22.4.1', BIN, 'agent', '--help')).code, 0);
});

test.run();
