import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { readLog } from '../../src/logs/read-log.ts';
import { InheritedStream } from '../../src/controllers/pods/basic/inherited-stream.ts';
import { JobLogs } from '../../src/controllers/pods/basic/job-logs.ts';
import { packParcel, unpackParcel } from '../../src/controllers/pods/basic/log-copy.ts';
import { StoredTails, TAIL_WRITES } from '../../src/controllers/pods/basic/stored-tails.ts';
import { recordingLog } from '../support/recording-log.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite("copies of basic devices' job logs");
const ID = { podUid: 'pod', container: 'main', run: 0 };
const lines = (from: number, to: number) =>
  Array.from({ length: to - from }, (_, index) => `line ${from + index}\n`).join('');

function gateway(totalBytes = Infinity) {
  const directory = scratchDirectory();
  const logs = new JobLogs(directory, recordingLog().log, { segmentBytes: 20_000, totalBytes });
  return {
    logs,
    directory,
    shown: (id = ID) =>
      text(Readable.from(readLog(logs.open(id), { follow: false, timestamps: false }, AbortSignal.any([])))),
    write: (output: string, id = ID) => {
      const recording = logs.record(id);
      for (const line of output.match(/[^]{1,700}/g) ?? []) recording.write(Buffer.from(line));
      recording.note({});
      recording.finish();
      return {
        tail: recording.tailCopy,
        whole: { id, bookmark: recording.log.bookmark, files: recording.log.files() },
      };
    },
  };
}

test('a copy reads as its original, rotation and all, and an older one changes nothing', async () => {
  const first = gateway();
  const second = gateway();
  const older = first.write(lines(0, 100));
  const [copy] = await unpackParcel(await packParcel([first.write(lines(100, 9000)).whole]));
  for (const each of [copy!, older.whole, older.tail]) second.logs.adopt(each);
  assert.match(await first.shown(), /^\[motelet: \d+ bytes .* rotated\]\nline/);
  assert.is(await second.shown(), await first.shown());
});

test('a tail adds just what a log lacks, and marks exactly what neither has', async () => {
  const first = gateway();
  const second = gateway();
  second.logs.adopt(first.write('line 0\nli').whole);
  second.logs.adopt(first.write(`ne 1\n${lines(2, 50)}`).tail);
  assert.is(await second.shown(), lines(0, 50));
  const { tail, whole } = first.write(lines(50, 1500));
  for (let turn = 0; turn < 2; turn++) second.logs.adopt(tail);
  const [, before, missing, after] = /^([^[]*)\[motelet: (\d+) bytes .*\]\n(line [^]*)$/.exec(
    await second.shown(),
  )!;
  assert.equal([before, after], [lines(0, 50), lines(0, 1500).slice(before!.length + Number(missing))]);
  second.logs.adopt(whole);
  assert.is(await second.shown(), lines(0, 1500));
});

test('a line that a gap cuts is not shown, in the log or in one that is fixed from its tail', async () => {
  const first = gateway();
  const moved = gateway();
  const mended = gateway();
  const output = first.logs.record(ID);
  const write = (text: string) => output.write(Buffer.from(text));
  const lose = (messages: number, next: string) => (
    output.markLoss(messages, Buffer.from(next)),
    write(next)
  );
  write('one\n');
  lose(1, 'three\n');
  write('fo');
  lose(2, 'x\nseven\n');
  // It has split a line before, so this may be the end of one.
  lose(1, 'ne\nten\n');
  output.finish();
  const mark = (count: string) =>
    `[motelet: an unknown amount of output was lost with the link (${count})]\n`;
  const wanted = `one\n${mark('1 message')}three\n${mark('2 messages')}seven\n${mark('1 message')}ten\n`;
  moved.logs.adopt({ id: ID, bookmark: output.log.bookmark, files: output.log.files() });
  const [tail] = await unpackParcel(await packParcel([moved.logs.record(ID).tailCopy]));
  mended.logs.adopt(tail!);
  for (const each of [first, moved, mended]) assert.is(await each.shown(), wanted);
});

test('a device that leaves a gap before every message costs a bounded number of files', async () => {
  const { logs, directory, shown } = gateway();
  const output = logs.record(ID);
  for (let line = 0; line < 1000; line++) {
    output.markLoss(1);
    output.write(Buffer.from(lines(line, line + 1)));
  }
  output.finish();
  assert.ok(readdirSync(join(directory, 'logs/v1/pod')).length < 530);
  assert.match(await shown(), /^\[motelet: at least \d+ bytes .* rotated[^]*\nline 999\n$/);
});

test('a log that ends within a line, and lacks more than a tail has, shows no part of that line', async () => {
  const first = gateway();
  const second = gateway();
  second.logs.adopt(first.write('line 0\nli').whole);
  second.logs.adopt(first.write(`ne 1\n${lines(2, 1500)}`).tail);
  const [, missing, after] = /^line 0\n\[motelet: (\d+) bytes .*\]\n(line [^]*)$/.exec(await second.shown())!;
  assert.is(after, lines(1, 1500).slice(Number(missing)));
});

test('of one long line the end remains, and the mark says so', async () => {
  const second = gateway();
  second.logs.adopt(gateway().write('x'.repeat(10_000)).tail);
  assert.match(await second.shown(), /^\[motelet: 5903 bytes .* may lack its start\]\nx{4097}$/);
});

test("a device's highest seq does not keep a parcel from being opened", async () => {
  const { whole } = gateway().write('one\n');
  const copy = { ...whole, bookmark: { ...whole.bookmark, nextSeq: Number.MAX_SAFE_INTEGER + 1 } };
  assert.is((await unpackParcel(await packParcel([copy, whole]))).length, 2);
});

test('a copy whose names would lead out of the directory is refused', async () => {
  const { whole } = gateway().write('one\n');
  for (const bad of [{ files: { '/../../x': '' } }, { id: { ...ID, podUid: '..' } }]) {
    const parcel = await packParcel([{ ...whole, ...bad }]);
    assert.is(await unpackParcel(parcel).catch((error) => error.name), 'ZodError');
  }
});

test('a log that went to make room, and output for which no directory could be made, leave marks', async () => {
  const { write, shown } = gateway(1500);
  write('x'.repeat(1000));
  write('y'.repeat(1000), { ...ID, podUid: 'later' });
  assert.is(await shown(), '[motelet: 1000 bytes of output were lost when the gateway had no room for it]\n');
  const blocked = gateway();
  const output = blocked.logs.record(ID);
  output.begin();
  writeFileSync(join(blocked.directory, 'logs'), 'a file in the way');
  output.write(Buffer.from('one\ntw'));
  rmSync(join(blocked.directory, 'logs'));
  output.write(Buffer.from('o\nthree\n'));
  output.finish();
  assert.match(await blocked.shown(), /^\[motelet: 8 bytes .* disk .*\]\nthree\n$/);
});

test('a job that never stops writing costs its burst of writes, and one more at its end', async ({
  defer,
}) => {
  const usual = { ...TAIL_WRITES };
  defer(() => Object.assign(TAIL_WRITES, usual));
  Object.assign(TAIL_WRITES, { delayMs: 0, ofRun: { burst: 3, perSecond: 0.001 } });
  const stored: any[] = [];
  const client: any = {
    create: async (_: string, object: object) => stored.push(object),
    patch: async (_: string, __: string, object: object) => stored.push(object),
  };
  const output = gateway().logs.record(ID);
  const pod: any = { metadata: { namespace: 'default', name: 'pod', uid: 'pod' } };
  const tail = new StoredTails(client, recordingLog().log).follow(pod, output);
  for (let line = 0; line < 200; line++) {
    output.write(Buffer.from(lines(line, line + 1)));
    do await new Promise(setImmediate);
    while (line < 3 && output.log.bookmark.saved !== output.log.bookmark.written);
  }
  await Promise.all([tail.flush(), tail.flush()]);
  const second = gateway();
  second.logs.adopt((await unpackParcel(Buffer.from(stored.at(-1).spec.data, 'base64')))[0]!);
  assert.equal([stored.length, await second.shown()], [4, lines(0, 200)]);
});

test('of unnumbered messages, only those that the last gateway can have heard too are taken for repeats', () => {
  const { logs, write } = gateway();
  const { bookmark } = write('tock\ntick\n').whole;
  const next = (
    handover: 'overlap' | 'gap',
    isBeforeLog: boolean,
    isBrokered: boolean,
    notedAt = Date.now(),
  ) => {
    const stream = new InheritedStream();
    for (const [seq, line] of ['tick\n', 'tock\n'].entries())
      stream.keep({ seq, output: Buffer.from(line), size: line.length, isLast: false } as any, isBeforeLog);
    return stream.nextUnnumbered({ ...bookmark, handover, notedAt }, logs.open(ID), isBrokered);
  };
  assert.equal(
    [
      next('overlap', true, true),
      next('overlap', false, true),
      next('gap', true, false),
      next('gap', true, true, 0),
    ],
    [1, 0, 0, 0],
  );
});

test.run();
