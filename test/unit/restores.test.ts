import * as assert from 'uvu/assert';
import { RestoreDetector } from '../../src/kube/restores.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('noticing a restore');

test('a revision that falls has every watch list again, and recovery lasts until the last has', async (context) => {
  const time = virtualTime(context);
  const detector = new RestoreDetector(5);
  const { log, lines } = recordingLog();
  const revisions = [100n, 100n, 2100n];
  const lists: (() => void)[] = [];
  // Their kinds are quiet, so their own versions are from before the backup.
  const subjects = [1, 2].map(() => ({
    log,
    highestVersion: () => 50n,
    latestVersion: async () => revisions.shift() ?? 120n,
    listAgain: () => new Promise<void>((resolve) => lists.push(resolve)),
  }));
  for (const subject of subjects) detector.add(subject);
  context.defer(() => subjects.forEach((subject) => detector.delete(subject)));
  let recoveries = 0;
  detector.onRecovered(() => recoveries++, new AbortController().signal);
  await time.pass(100);
  assert.equal([lists.length, revisions.length], [2, 0]);
  lists[0]!();
  await time.pass(0);
  assert.equal([detector.isRecovering, recoveries], [true, 0]);
  lists[1]!();
  await time.pass(100);
  assert.not(detector.isRecovering);
  revisions.push(120n, 120n);
  await time.pass(100);
  assert.is(revisions.length, 0);
  assert.equal([recoveries, lists.length, lines.length], [1, 2, 1]);
});

test.run();
