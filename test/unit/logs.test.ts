import {
  appendFileSync,
  readdirSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { LogFile } from '../../src/logs/log-file.ts';
import { lossMark } from '../../src/logs/loss-mark.ts';
import { logEnding, readLog, type LogSelection } from '../../src/logs/read-log.ts';
import { JobLogs } from '../../src/controllers/pods/basic/job-logs.ts';
import { recordingLog } from '../support/recording-log.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('logs');
const EPOCH = Date.UTC(2030, 0);
const NEVER = new AbortController().signal;

const at = (second: number) => EPOCH + second * 1000;
const stamp = (second: number) => `${new Date(at(second)).toISOString().slice(0, 19)}.000000000Z `;
const rotated = (bytes: number, more = '') => lossMark(bytes, `when the log was rotated${more}`);
const reader = (log: LogFile, selection: Partial<LogSelection> = {}, signal = NEVER) =>
  readLog(log, { follow: false, timestamps: false, ...selection }, signal);
const read = (log: LogFile, selection?: Partial<LogSelection>) => text(reader(log, selection));
const bytesIn = (directory: string) =>
  readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .map((name) => statSync(join(directory, name)))
    .reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0);

/** Piece n is written at second n. */
function logOf(pieces: string[], segmentBytes = Infinity, directory = scratchDirectory()) {
  const path = join(directory, 'main.log');
  const log = new LogFile(path, { segmentBytes, live: true });
  for (const [second, piece] of pieces.entries()) log.append(Buffer.from(piece), at(second));
  return { log, path, directory };
}

test('tail counts lines from the end, finished or not', async () => {
  for (const end of ['', '\n']) {
    const { log } = logOf(['one\n\nth', `ree${end}`]);
    const tails = await Promise.all([0, 1, 2, 9].map((tailLines) => read(log, { tailLines })));
    assert.equal(tails, ['', `three${end}`, `\nthree${end}`, `one\n\nthree${end}`]);
  }
});

test('a line has the time of its first byte, for timestamps and for since', async () => {
  const { log } = logOf(['one\ntw', 'o\nthree\n', 'four']);
  const stamped = `${stamp(0)}one\n${stamp(0)}two\n${stamp(1)}three\n${stamp(2)}four`;
  assert.is(await read(log, { timestamps: true }), stamped);
  assert.is(await read(log, { since: at(1) }), 'three\nfour');
  assert.is(await read(log, { since: at(3) }), '');
  assert.is(await read(log, { timestamps: true, limitBytes: 33 }), `${stamp(0)}on`);
});

test('lines longer than any buffer are tailed and stamped whole', async () => {
  const [a, b] = ['a', 'b'].map((letter) => `${letter.repeat(150_000)}\n`) as [string, string];
  const { log } = logOf([a, b.slice(0, 9), b.slice(9), 'end\n'], 150_005);
  assert.ok((await read(log, { tailLines: 2, timestamps: true })) === `${stamp(1)}${b}${stamp(3)}end\n`);
  assert.is(await read(log, { since: at(2) }), 'end\n');
});

test('any selection from any log, rotated and reopened, is what a list of lines gives', async () => {
  const piece = fc.string({ unit: fc.constantFrom('a', 'b', '\n'), minLength: 1 });
  const maybe = (most: number) => fc.option(fc.nat(most), { nil: undefined, freq: 2 });
  const cases = fc.record({
    pieces: fc.array(piece),
    segmentBytes: fc.integer({ min: 1, max: 150 }),
    timestamps: fc.boolean(),
    tailLines: maybe(8),
    sinceSecond: maybe(10),
    limitBytes: maybe(120),
  });
  const directory = scratchDirectory();
  const property = fc.asyncProperty(cases, async ({ pieces, segmentBytes, sinceSecond, ...selection }) => {
    for (const name of readdirSync(directory)) rmSync(join(directory, name));
    const { log, path } = logOf(pieces, segmentBytes, directory);
    const seconds = pieces
      .flatMap((each, second) => Array<number>(each.length).fill(second))
      .slice(log.start);
    const lines = [
      ...pieces
        .join('')
        .slice(log.start)
        .matchAll(/.*\n|.+/g),
    ];
    const stampAt = (index: number) => (selection.timestamps ? stamp(seconds[index] ?? seconds.at(-1)!) : '');
    const isCut = log.start > 0 && pieces.join('')[log.start - 1] !== '\n';
    // The mark takes the place of what rotation has left of a line, unless that is all there is.
    function firstLine(text: string) {
      if (isCut && text.endsWith('\n')) return stampAt(text.length) + rotated(log.start + text.length);
      const isShown = isCut || lines.length < (selection.tailLines ?? Infinity);
      const mark = rotated(log.start, isCut ? '; the next line may lack its start' : '');
      return (isShown ? stampAt(0) + mark : '') + stampAt(0) + text;
    }
    const expected = lines
      .filter((_, index) => lines.length - index <= (selection.tailLines ?? Infinity))
      .filter(({ index }) => seconds[index]! >= (sinceSecond ?? 0))
      .map(({ 0: text, index }) => (index === 0 && log.start > 0 ? firstLine(text) : stampAt(index) + text))
      .join('')
      .slice(0, selection.limitBytes);
    const since = sinceSecond === undefined ? undefined : at(sinceSecond);
    for (const each of [log, new LogFile(path)])
      assert.is(await read(each, { ...selection, since }), expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a follower gets everything across rotations, and ends with the container', async () => {
  const { log } = logOf(['old\n', 'last\n'], 30);
  const following = reader(log, { follow: true, tailLines: 1 });
  assert.is(String((await following.next()).value), 'last\n');
  for (let line = 0; line < 20; line++) {
    const next = following.next();
    log.append(Buffer.from(`${line}\n`), at(2 + line));
    assert.is(String((await next).value), `${line}\n`);
  }
  assert.ok(log.start > 0);
  const rest = text(following);
  log.append(Buffer.from('bye'));
  log.finish();
  assert.is(await rest, 'bye');
});

test('a follower that rotation has outrun is told how much it missed, and goes on from a whole line', async () => {
  const { log } = logOf(['0\n'], 1);
  const following = reader(log, { follow: true });
  await following.next();
  for (const line of ['1\n', '2\n', '3\n', '4\n']) log.append(Buffer.from(line));
  log.finish();
  assert.is(await text(following), `${rotated(4)}3\n4\n`);
});

test('following stops at the byte limit, or when it is aborted', async () => {
  const { log } = logOf(['abcdef']);
  assert.is(await read(log, { follow: true, limitBytes: 6 }), 'abcdef');
  const leaving = new AbortController();
  const outcome = text(reader(log, { follow: true, tailLines: 0 }, leaving.signal)).catch(
    (error) => error.name,
  );
  leaving.abort();
  assert.is(await outcome, 'AbortError');
});

test('a log stays within two segments, times included, and keeps the newest', async () => {
  const { log, directory } = logOf(
    Array.from({ length: 1000 }, (_, line) => `${line}\n`),
    200,
  );
  assert.is(log.bytesUsed, bytesIn(directory));
  assert.ok(log.bytesUsed > 200 && log.bytesUsed < 2 * 216);
  assert.is(await read(log, { tailLines: 2 }), '998\n999\n');
});

test('the ending of a log is bounded in lines and in bytes', () => {
  const { log } = logOf(['one\ntwo\n', 'three\n'], 1);
  assert.equal([logEnding(log, { lines: 2 }), logEnding(log, { bytes: 8 })], ['two\nthree\n', 'o\nthree\n']);
});

test('a log goes on with the right times after a power cut has damaged the end of its files', async () => {
  const damages = [
    (path: string) => appendFileSync(`${path}.times`, Buffer.alloc(5, 0xff)),
    (path: string) => appendFileSync(`${path}.times`, Buffer.alloc(24)),
    (path: string) => {
      const log = new LogFile(path);
      for (const second of [1, 2, 3]) log.append(Buffer.from('x\n'), at(second));
      truncateSync(path, 4);
    },
  ];
  for (const damage of damages) {
    const { path } = logOf(['one\n']);
    damage(path);
    new LogFile(path).append(Buffer.from('a\nb\nc\n'), at(9));
    const expected = `${stamp(0)}one\n${stamp(9)}a\n${stamp(9)}b\n${stamp(9)}c\n`;
    assert.is(await read(new LogFile(path), { timestamps: true }), expected);
  }
});

test('a log that has lost its times still rotates', async () => {
  const { path } = logOf(['one\n']);
  rmSync(`${path}.times`);
  const log = new LogFile(path, { segmentBytes: 1 });
  log.append(Buffer.from('two\n'));
  assert.is(await read(log), 'one\ntwo\n');
});

function jobLogs(directory = scratchDirectory(), totalBytes = Infinity) {
  const { log, lines } = recordingLog();
  const logs = new JobLogs(directory, log, { segmentBytes: 10_000, totalBytes });
  const id = (podUid: string, run = 0, container = 'main') => ({ podUid, container, run });
  return {
    logs,
    lines,
    directory,
    root: join(directory, 'logs', 'v1'),
    id,
    shown: (...which: Parameters<typeof id>) => read(logs.open(id(...which))),
    job: (output: string, ...which: Parameters<typeof id>) => {
      const recording = logs.record(id(...which));
      recording.write(Buffer.from(output));
      recording.finish();
    },
  };
}

test("a job's output can be followed from before its first byte, and is private", async () => {
  const { logs, id, root, shown } = jobLogs();
  const output = logs.record(id('pod'));
  const followed = read(logs.open(id('pod')), { follow: true });
  output.write(Buffer.from('hello\n'));
  output.finish();
  output.write(Buffer.from('too late\n'));
  assert.equal([await followed, await shown('pod'), await shown('other')], ['hello\n', 'hello\n', '']);
  for (const name of ['pod', 'pod/main.0.log']) assert.is(statSync(join(root, name)).mode & 0o077, 0);
});

test('after a restart a job continues its log, and logs of pods that are gone are removed', async () => {
  const before = jobLogs();
  for (const pod of ['kept', 'gone']) before.job('before\n', pod);
  const { logs, job, shown, root } = jobLogs(before.directory);
  logs.load((uid) => uid === 'kept');
  job('after\n', 'kept');
  assert.equal([await shown('kept'), readdirSync(root)], ['before\nafter\n', ['kept']]);
});

test('only the last two runs of a container are kept, and other containers are left alone', async () => {
  const { job, shown } = jobLogs();
  job('other', 'pod', 0, 'main-2');
  for (let run = 0; run <= 11; run++) job(`run ${run}`, 'pod', run);
  const runs = await Promise.all([1, 9, 10, 11].map((run) => shown('pod', run)));
  assert.equal([...runs, await shown('pod', 0, 'main-2')], ['', '', 'run 10', 'run 11', 'other']);
});

test('over the total limit the oldest finished logs go, and running ones stay', () => {
  const { logs, id, job, root } = jobLogs(undefined, 3500);
  logs.record(id('running')).write(Buffer.alloc(1000));
  for (const pod of ['a', 'b', 'c', 'd']) job('x'.repeat(1000), pod);
  assert.equal(readdirSync(root).sort(), ['c', 'd', 'running']);
});

test('logs from before a restart count towards the limit, oldest first', () => {
  const before = jobLogs();
  for (const [second, pod] of ['b', 'c', 'a'].entries()) {
    before.job('x'.repeat(1000), pod);
    utimesSync(join(before.root, pod), second, second);
  }
  const { logs, job, root } = jobLogs(before.directory, 3500);
  logs.load(() => true);
  job('x'.repeat(1000), 'd');
  assert.equal(readdirSync(root).sort(), ['a', 'c', 'd']);
});

test('output that cannot be stored is reported once, and does not fail the job', () => {
  const { logs, id, directory, lines } = jobLogs();
  const output = logs.record(id('pod'));
  writeFileSync(join(directory, 'logs'), 'a file in the way');
  for (const line of ['one\n', 'two\n']) output.write(Buffer.from(line));
  assert.equal(
    lines.map(({ msg }) => msg),
    ['job output could not be stored'],
  );
});

test.run();
