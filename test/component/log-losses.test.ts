import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { ConsoleOutput, plumbToConsole } from '../../devices/agent/process-runtime/console-output.ts';
import { killHelper } from '../../devices/system/helper.ts';
import { LOGGER } from '../../devices/agent/process-runtime/logger-script.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { LogFile } from '../../src/logs/log-file.ts';
import { MemoryLog } from '../../src/logs/memory-log.ts';
import { logEnding, readLog, type LogSelection, type LogSource } from '../../src/logs/read-log.ts';
import { accountFor, numberedLines } from '../support/numbered-lines.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('output that a log loses');
const NEVER = new AbortController().signal;
const DISK = 'because the disk was full or failing';

const reader = (log: LogSource, selection: Partial<LogSelection> = {}) =>
  readLog(log, { follow: false, timestamps: false, ...selection }, NEVER);
const read = (log: LogSource, selection?: Partial<LogSelection>) => text(reader(log, selection));
const newLog = (segmentBytes = Infinity, directory = scratchDirectory()) =>
  new LogFile(join(directory, 'log'), { segmentBytes, live: true });
const write = (log: LogFile, bytes: string, time?: number) => log.append(Buffer.from(bytes), time);
const lose = (log: LogFile, bytes: string) =>
  log.lose({ cause: 'disk', bytes: bytes.length, isExact: true, endsLine: bytes.endsWith('\n') });

test('however output is cut, lost and rotated, every reader gets whole lines and marks that add up', async () => {
  const step = fc.record({
    length: fc.integer({ min: 1, max: 40 }),
    isLost: fc.nat(5).map((value) => value === 0),
    reads: fc.nat(4).map((value) => value === 0),
  });
  const directory = scratchDirectory();
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 1, maxLength: 40, size: 'max' }),
    fc.integer({ min: 60, max: 400 }),
    async (steps, segmentBytes) => {
      for (const name of readdirSync(directory)) rmSync(join(directory, name));
      const log = newLog(segmentBytes, directory);
      const all = numberedLines(steps.reduce((sum, { length }) => sum + length, 20) / 10 + 2, 10);
      const following = reader(log, { follow: true });
      let followed = '';
      let asked: Promise<unknown> | undefined;
      const ask = () =>
        (asked ??= following.next().then(({ value = '' }) => {
          followed += String(value);
          asked = undefined;
        }));
      void ask();
      let at = 0;
      for (const { length, isLost, reads } of steps) {
        (isLost ? lose : write)(log, all.slice(at, (at += length)));
        if (reads) await Promise.race([ask(), setImmediate()]);
      }
      write(log, all.slice(at));
      log.finish();
      await asked;
      for (const shown of [
        followed + (await text(following)),
        await read(log),
        await read(new LogFile(log.path)),
      ])
        assert.is(accountFor(shown, 10).bytes, all.length);
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

test('a slow reader that does not follow gets all that the log had when it asked', async () => {
  const log = newLog(200_000);
  const all = numberedLines(3000, 100);
  for (const half of [all.slice(0, 200_000), all.slice(200_000)]) write(log, half);
  const reading = reader(log);
  const first = String((await reading.next()).value);
  for (let round = 0; round < 3; round++) write(log, all);
  rmSync(join(log.path, '..'), { recursive: true });
  assert.ok(first + (await text(reading)) === all);
});

test('a line whose start has been shown is finished, though rotation outruns the reader', async () => {
  const log = newLog(1);
  write(log, 'Continue? ');
  const following = reader(log, { follow: true });
  assert.is(String((await following.next()).value), 'Continue? ');
  for (const line of ['yes\n', 'one\n', 'two\n', 'six\n']) await setImmediate(write(log, line));
  log.finish();
  assert.is(
    await text(following),
    'yes\n[motelet: 4 bytes of output were lost when the log was rotated]\ntwo\nsix\n',
  );
});

test('a line that is being written comes whole, to a follower from the end and to a reader', async () => {
  const log = newLog();
  write(log, 'old\nbeg');
  const reads = [read(log, { follow: true, tailLines: 0 }), read(log, { tailLines: 1 })];
  await setImmediate();
  write(log, 'un\nnex');
  assert.is(await reads[1], 'begun\n');
  log.finish();
  assert.is(await reads[0], 'begun\nnex');
});

test('a line that is longer than the log is dropped whole, unless it is all there is', async () => {
  const log = newLog(100_000);
  for (let piece = 0; piece < 5; piece++) write(log, 'x'.repeat(100_000), 1000);
  const mark = '[motelet: 300000 bytes of output were lost when the log was rotated';
  assert.ok((await read(log)) === `${mark}; the next line may lack its start]\n${'x'.repeat(200_000)}`);
  write(log, '\nend\n');
  assert.is(await read(log), `${mark.replace('300000', '500001')}]\nend\n`);
});

test('tail, since, the byte limit, times and the termination message show a mark only within their part', async () => {
  const log = newLog();
  write(log, 'one\ntw', 1000);
  lose(log, 'o\nthree\n');
  write(log, 'four\n', 3000);
  write(log, 'five\n', 4000);
  const mark = `[motelet: 10 bytes of output were lost ${DISK}]\n`;
  const stamp = (second: number) => `1970-01-01T00:00:0${second}.000000000Z `;
  assert.is(await read(log), `one\n${mark}four\nfive\n`);
  assert.is(await read(log, { tailLines: 1 }), 'five\n');
  assert.is(await read(log, { tailLines: 2 }), `${mark}four\nfive\n`);
  assert.is(await read(log, { since: 3500 }), 'five\n');
  assert.is(await read(log, { since: 2000 }), `${mark.replace('10', '8')}four\nfive\n`);
  assert.is(await read(log, { limitBytes: 4 }), 'one\n');
  assert.is(
    await read(log, { tailLines: 2, timestamps: true }),
    `${stamp(3)}${mark}${stamp(3)}four\n${stamp(4)}five\n`,
  );
  assert.is(logEnding(log), `one\n${mark}four\nfive\n`);
});

test('a follower hears of a loss at once, and of the rest of it when it is over', async () => {
  const log = newLog();
  const following = reader(log, { follow: true });
  const first = following.next();
  lose(log, 'one\n');
  assert.is(String((await first).value), `[motelet: 4 bytes of output were lost ${DISK}]\n`);
  const rest = text(following);
  for (const line of ['two\n', 'three\n']) await setImmediate(lose(log, line));
  write(log, 'four\n');
  log.finish();
  assert.is(await rest, `[motelet: 10 bytes of output were lost ${DISK}]\nfour\n`);
});

test('a log in memory marks the lines that it has dropped', async () => {
  const log = new MemoryLog(10);
  for (const line of ['one\n', 'two\n', 'three\n']) log.append(line);
  assert.is(await read(log), '[motelet: 4 bytes of output were lost when the log was rotated]\ntwo\nthree\n');
  assert.is(await read(log, { tailLines: 1 }), 'three\n');
});

test("a caller that has stalled keeps none of a process's output from its log, at an agent's death or at the end", async ({
  defer,
}) => {
  const directory = scratchDirectory();
  const plumbing = await plumbToConsole(directory, 'pod', {});
  defer(() => Object.values(plumbing.helpers).forEach(killHelper));
  const all = numberedLines(30, 1000);
  const print = (from: number, to: number) => writeSync(plumbing.stdout as number, all.slice(from, to));
  const stalled: any = { signal: NEVER, start() {}, write: () => new Promise(() => {}) };
  async function startAgent(from: number) {
    const output = new ConsoleOutput(directory, plumbing.helpers, false);
    defer(() => output.release());
    void output.attach({ stdin: false, stdout: true, stderr: true }, stalled);
    print(from, from + 5000);
    await until('it to log', () => output.log.end === from + 5000);
    print(from + 5000, from + 15_000);
    // Two turns of the event loop, in which it could read ahead.
    await setImmediate(await setImmediate());
    return output;
  }
  (await startAgent(0)).release();
  const output = await startAgent(15_000);
  plumbing.close();
  await output.drain();
  assert.ok((await read(output.log)) === all);
});

/** A disk with room for 64 KiB, and for more once `makeRoom` is called. */
function smallDisk({ defer }: Context) {
  const directory = scratchDirectory();
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=1088k', 'small', directory]).status !== 0)
    throw new MissingProgramError('it takes root to mount a small disk');
  defer(() => execFileSync('umount', ['-l', directory]));
  writeFileSync(join(directory, 'ballast'), Buffer.alloc(1024 * 1024));
  return { directory, makeRoom: () => rmSync(join(directory, 'ballast')) };
}

test('what a full disk does not take is marked, also if the run ends while it is full', async (context) => {
  const { directory, makeRoom } = smallDisk(context);
  const log = newLog(Infinity, directory);
  const all = numberedLines(2001, 100);
  for (let at = 0; at < 200_000; at += 1250) {
    try {
      write(log, all.slice(at, at + 1250));
    } catch (error) {
      assert.match((error as Error).message, 'ENOSPC');
    }
  }
  assert.equal(accountFor(await read(new LogFile(log.path)), 100), { bytes: 200_000, marks: 1 });
  makeRoom();
  write(log, all.slice(200_000));
  const shown = await read(new LogFile(log.path));
  assert.equal(accountFor(shown, 100), { bytes: 200_100, marks: 1 });
  assert.ok(shown.endsWith(`${DISK}]\n${all.slice(200_000)}`));
});

for (const shell of [['sh'], ['busybox', 'sh']]) {
  test(`a process's logger in ${shell.join(' ')} marks what a full disk does not take, and goes on`, async (context) => {
    requirePrograms(shell[0]!);
    const { directory, makeRoom } = smallDisk(context);
    const log = newLog(Infinity, directory);
    const logger = spawn(shell[0]!, [...shell.slice(1), '-c', LOGGER, 'logger', log.path], {
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    context.defer(() => logger.kill());
    const all = numberedLines(3001, 100);
    logger.stdin.write(all.slice(0, 300_000));
    // Only the size of the first read that failed is not known.
    await until('all of it to be read', () => {
      log.refresh();
      return log.end + (log.gaps[0]?.bytes ?? 0) >= 300_000 - 4096 && log.gaps[0]?.endsLine;
    });
    makeRoom();
    logger.stdin.end(all.slice(300_000));
    await once(logger, 'exit');
    const [before, after] = (await read(new LogFile(log.path))).split(/^\[motelet: at least \d+ bytes.*\n/m);
    assert.ok(before!.length > 50_000 && before!.endsWith('\n') && all.startsWith(before!));
    assert.is(after, all.slice(300_000));
  });
}

test.run();
