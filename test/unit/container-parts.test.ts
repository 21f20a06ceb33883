import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import type { EngineLog } from '../../devices/agent/container-runtime/engine-log.ts';
import { resumePosition, sharedLength } from '../../devices/agent/container-runtime/missed-output.ts';
import { resolverFile } from '../../devices/agent/container-runtime/resolver-file.ts';
import { framesOf } from '../../devices/agent/engine/frames.ts';
import { writeFiles } from '../../devices/agent/volumes/file-volume.ts';
import { LogFile } from '../../src/logs/log-file.ts';
import { loginsIn } from '../../src/controllers/pods/full/pull-secrets.ts';
import { believedAddresses } from '../../src/controllers/pods/spec/pod-addresses.ts';
import { decodeBody, encodeBody, wire } from '../../src/protocol/envelope.ts';
import { parseImageName } from '../../src/protocol/image-name.ts';
import { formatRange, isOrdinary, parseRange } from '../../src/protocol/ip-range.ts';
import { changeFrom, wholeSpec } from '../../src/protocol/spec-change.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('the parts of containers');
const SEEDED = { seed: 5, numRuns: 200 };

test('an image name gets its registry and tag, and anything else is refused', () => {
  const digest = `@sha256:${'a'.repeat(64)}`;
  const names = {
    busybox: 'docker.io/library/busybox:latest',
    'team/app:1.2': 'docker.io/team/app:1.2',
    'index.docker.io/nginx': 'docker.io/library/nginx:latest',
    'localhost:5000/a/b': 'localhost:5000/a/b:latest',
    [`site.example/app:1${digest}`]: `site.example/app${digest}`,
    'dir:tmp': 'docker.io/library/dir:tmp',
  };
  for (const [name, full] of Object.entries(names)) assert.is(parseImageName(name)?.full, full);
  for (const name of ['', 'App', 'a//b', 'a/../b', 'oci:/etc', 'a?b=c', 'a b', 'a@sha256:1', 'a:'])
    assert.is(parseImageName(name), undefined, name);
});

test('a Docker config gives the logins for the image, however it was saved', () => {
  const secret = (key: string, text: string) => ({ data: { [key]: Buffer.from(text).toString('base64') } });
  const users = (auths: object, image: string) =>
    loginsIn(
      secret('.dockerconfigjson', `\uFEFF${JSON.stringify({ auths }, null, 2)}\r\n`),
      parseImageName(image)!,
    )?.map(({ username, password }) => `${username} ${password}`);
  const auths = {
    'https://index.docker.io/v1/': { auth: btoa('hub:pass:word') },
    '*.site.example': { username: 'any', password: 'a' },
    'eu.site.example/team': { username: 'team', password: 't' },
  };
  assert.equal(users(auths, 'busybox'), ['hub pass:word']);
  assert.equal(users(auths, 'eu.site.example/team/app'), ['team t', 'any a']);
  assert.equal(users(auths, 'eu.site.example/teammate'), ['any a']);
  for (const image of [
    'site.example/app',
    'a.b.site.example/app',
    'eu.site.example:444/app',
    'eu.site.example.org/app',
  ])
    assert.equal(users(auths, image), []);
  const image = parseImageName('a.site.example/app')!;
  assert.is(loginsIn(secret('.dockercfg', JSON.stringify(auths)), image)?.length, 1);
  for (const broken of [secret('.dockerconfigjson', '{'), secret('.dockerconfigjson', 'null'), {}])
    assert.is(loginsIn(broken, image), undefined);
});

test('ranges are read in any spelling, and an address counts only inside one', () => {
  assert.equal(
    ['10.1.2.3/16', 'FD00:0:0:0::9/64'].map((text) => formatRange(parseRange(text)!)),
    ['10.1.0.0/16', 'fd00::/64'],
  );
  for (const text of [
    '',
    '10.0.0.0/33',
    '010.0.0.1',
    '127.9.0.1',
    '169.254.0.0/24',
    '0.0.0.0/0',
    '::ffff:10.0.0.1',
    'fe80::1%eth0',
  ])
    assert.not(isOrdinary(text), text);
  const ranges = ['10.1.0.0/24', 'fd00::/64'];
  assert.equal(believedAddresses(['FD00:0::5', '10.1.0.9'], ranges), ['10.1.0.9', 'fd00::5']);
  assert.equal(believedAddresses(['10.1.1.0', '10.0.0.0/8', '::ffff:10.1.0.9', 'x'], ranges), []);
});

test('a change to a spec gives that spec, and costs little more than what differs', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(50), fc.uint8Array({ maxLength: 50 })), { maxLength: 4 });
  const property = fc.property(
    fc.uint8Array({ minLength: 5000, maxLength: 9000 }),
    edits,
    (base, changes) => {
      const spec = [...base];
      for (const [at, removed, added] of changes) spec.splice(at % spec.length, removed, ...added);
      const sent = encodeBody(wire.PodPutCmd, changeFrom(base, Buffer.from(spec)));
      assert.ok(Buffer.from(spec).equals(wholeSpec(decodeBody(wire.PodPutCmd, sent), () => base)));
      assert.ok(sent.length < 50 + 400 * changes.length, `${sent.length} bytes`);
    },
  );
  fc.assert(property, SEEDED);
});

test("an engine's frames are found however the stream is cut", async () => {
  const frame = (stream: number, text: string) =>
    Buffer.from([stream, 0, 0, 0, 0, 0, 0, text.length, ...Buffer.from(text)]);
  const whole = Buffer.concat([frame(1, 'out'), frame(2, ''), frame(2, 'err')]);
  for (let cut = 1; cut < whole.length; cut++) {
    const found = [];
    for await (const { isStderr, bytes } of framesOf(
      Readable.from([whole.subarray(0, cut), whole.subarray(cut)]),
      false,
    ))
      found.push(`${isStderr} ${bytes.toString()}`);
    assert.equal(found, ['false out', 'true ', 'true err']);
  }
});

test("missed output is taken from where ours leaves off, also when lines repeat or the engine's log has rotated", () => {
  const missed = (ours: string, theirs: string, more: Partial<EngineLog> = {}) => {
    const log = new LogFile(join(scratchDirectory(), 'log'));
    if (ours) log.append(Buffer.from(ours), 5000);
    const position = resumePosition(log, { bytes: Buffer.from(theirs), entries: [], isCut: false, ...more });
    return position === undefined ? 'a gap' : theirs.slice(position);
  };
  const lines = Array.from({ length: 2000 }, (_, index) => `${index}\n`);
  const ticks = (count: number) => 'tick\n'.repeat(count);
  const [earlier, later] = [1000, 9000].map((emptiedAt) => ({ isCut: true, emptiedAt }));
  assert.is(missed('', 'a\n'), 'a\n');
  assert.is(missed(ticks(2), ticks(3)), 'tick\n');
  assert.is(missed('a\nunfinis', 'a\n'), '');
  assert.is(missed('unfinis', ''), '');
  assert.is(missed('a\nunfinis', 'a\nunfinished\n'), 'hed\n');
  assert.is(missed(lines.slice(0, 1999).join(''), lines.slice(500).join(''), earlier), '1999\n');
  assert.is(missed(lines.slice(0, 1999).join(''), lines.slice(1997).join(''), earlier), '1999\n');
  assert.is(missed('gone\n', 'later\n'), 'a gap');
  assert.is(missed('', 'a\n', later), 'a gap');
  assert.is(missed('0\n', lines.slice(500).join(''), later), 'a gap');
  assert.is(missed(ticks(300), ticks(900), later), 'a gap');
  const entries = [5000, 6000].map((time) => ({ time, bytes: Buffer.from(ticks(300)) }));
  assert.is(missed(ticks(300), ticks(600), { ...earlier, entries }), ticks(300));
  assert.equal(
    ['c\nd\n', 'd\n'].map((live) => sharedLength(Buffer.from('b\nc\n'), Buffer.from(live))),
    [2, 0],
  );
});

test("a pod's resolver is the device's, without what it cannot reach, and with its own settings over it", () => {
  const devices =
    '# local\r\nnameserver 127.0.0.1\r\nnameserver 192.0.2.1 # router\r\nsearch lan\r\noptions ndots:1 rotate';
  const dns = { servers: ['192.0.2.2'], searches: ['site'], options: ['ndots:3'] };
  assert.is(
    resolverFile({ dns }, devices),
    'search lan site\nnameserver 192.0.2.1\nnameserver 192.0.2.2\noptions ndots:3 rotate\n',
  );
  assert.match(resolverFile({ hostNetwork: true }, devices), 'nameserver 127.0.0.1\n');
});

test("a file's path cannot leave its volume, and a refused version leaves the last one", () => {
  const directory = scratchDirectory();
  const write = (path: string) =>
    writeFiles(
      directory,
      { files: [{ path, mode: 0o644, content: Buffer.from(path) }] },
      { mode: (asked) => asked },
    );
  write('good');
  for (const path of ['../out', 'a/../../out', '/out', '..data', './..data/x', ''])
    assert.throws(() => write(path), /leaves the volume/);
  assert.is(readFileSync(join(directory, 'good'), 'utf8'), 'good');
  write('next');
  assert.equal(
    readdirSync(directory)
      .map((name) => name.replace(/[\da-f]{16}/, 'version'))
      .sort(),
    ['..data', '..version', 'next'],
  );
});

test.run();
