import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { reassignTree } from '../../devices/agent/process-runtime/file-owners.ts';
import { workloadOf } from '../../devices/agent/process-runtime/leftovers.ts';
import { PodUsers, processesOfUser } from '../../devices/agent/process-runtime/pod-users.ts';
import { readProcess } from '../../devices/system/process-table.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("the record of pods' users");
const FIRST = 2_100_000_000;

function open(stateDirectory: string, size?: number) {
  return new PodUsers({
    stateDirectory,
    workDirectory: stateDirectory,
    runs: { ofPod: (uid) => join(stateDirectory, uid) },
    range: size ? { first: FIRST, end: FIRST + 1 + size } : undefined,
  });
}

const idsOf = async (users: PodUsers, pods: string[]) =>
  (await Promise.all(pods.map((pod) => users.userOf(pod, 'app')))).map(({ id }) => id);
const many = (count: number) => Array.from({ length: count }, (_, index) => `pod${index}`);

test('pods that start at once get different users, and the next agent finds the same', async () => {
  const state = scratchDirectory();
  const users = open(state);
  const [a, b, again] = await idsOf(users, ['a', 'b', 'a']);
  assert.equal([a === b, a === again], [false, true]);
  users.save();
  const [next, ...known] = await idsOf(open(state), ['c', 'a', 'b']);
  assert.equal(known, [a, b]);
  assert.not(known.includes(next!));
});

test('the record stays small, keeps a pod that is still there, and repeats no id that it has forgotten', async () => {
  const state = scratchDirectory();
  fs.mkdirSync(join(state, 'pod0'));
  const users = open(state);
  const ids = await idsOf(users, many(100));
  assert.is(new Set(ids).size, 100);
  assert.equal([users.all.length, users.find('pod0')?.id, users.find('pod1')], [66, ids[0], undefined]);
  assert.not(users.isForeign(ids[1]!));
});

test("after the record is damaged a pod keeps the user that its files show, and other pods' ids are foreign", async () => {
  const state = scratchDirectory();
  const [mine, other] = await idsOf(open(state), ['a', 'b']);
  fs.writeFileSync(join(state, 'users.json'), '{"vers');
  const users = open(state);
  assert.is((await users.userOf('a', 'app', mine)).id, mine);
  assert.equal(
    [mine!, other!, 1000].map((id) => users.isForeign(id)),
    [false, true, false],
  );
});

test('a range that is used up is an error', async () => {
  const users = open(scratchDirectory(), 2);
  await idsOf(users, ['a', 'b']);
  assert.match(await users.userOf('c', 'app').catch(String), 'no user is free');
});

test("a pod's workload is its namespace and its name, less what a controller has added", () => {
  const of = (name: string, more = {}) => workloadOf(new wire.PodSpec({ namespace: 'edge', name, ...more }));
  assert.equal(
    ['web-5d8f7c9b64-x2x4z', 'web-29453760-k8q7w', 'web-x2x4z', 'web-0', 'web-cache'].map((name) => of(name)),
    ['edge/web', 'edge/web', 'edge/web', 'edge/web-0', 'edge/web-cache'],
  );
  assert.is(of('run-1', { onceByName: true }), 'edge/');
});

if (process.getuid?.() === 0) {
  test('an id that has a process or a file is not issued again', async ({ defer }) => {
    const state = scratchDirectory();
    const stored = { version: 1, offset: 0, issued: 2, users: [] };
    fs.writeFileSync(join(state, 'users.json'), JSON.stringify(stored));
    fs.chownSync(join(state, 'users.json'), FIRST + 1, 0);
    const child = spawn('sleep', ['1000'], { uid: FIRST + 2, cwd: '/' });
    defer(() => child.kill());
    await once(child, 'spawn');
    assert.match(await open(state, 2).userOf('a', 'app').catch(String), 'no user is free');
  });

  test("a process still counts as its user's when its first thread has ended", async ({ defer }) => {
    requirePrograms('cc');
    const program = join(sharedDirectory(), 'program');
    const input = `#include <pthread.h>
      #include <unistd.h>
      static void *rest(void *none) { pause(); return none; }
      int main(void) { pthread_t other; pthread_create(&other, 0, rest, 0); pthread_exit(0); }`;
    execFileSync('cc', ['-pthread', '-xc', '-o', program, '-'], { input });
    const child = spawn(program, { uid: FIRST + 3, cwd: '/' });
    defer(() => child.kill('SIGKILL'));
    await until('its first thread to end', () => readProcess(child.pid!)?.state === 'Z');
    assert.equal(processesOfUser(FIRST + 3), [{ pid: child.pid, uid: FIRST + 3 }]);
  });

  test('changing owners follows no link, and leaves no program to run as the new owner', async () => {
    const root = scratchDirectory();
    const outside = scratchDirectory();
    fs.writeFileSync(join(outside, 'file'), '');
    fs.writeFileSync(join(root, 'program'), '');
    fs.chmodSync(join(root, 'program'), 0o4755);
    fs.symlinkSync(outside, join(root, 'link'));
    for (const start of [root, join(root, 'link/file')])
      await reassignTree(start, ({ mode }) => ({ uid: FIRST, gid: FIRST, mode }));
    const paths = [join(root, 'program'), join(root, 'link'), outside, join(outside, 'file')];
    assert.equal(
      paths.map((path) => fs.lstatSync(path).uid),
      [FIRST, FIRST, 0, 0],
    );
    assert.is(fs.statSync(paths[0]!).mode & 0o7777, 0o755);
  });
} else {
  test.skip('ids that are in use, and changing owners', 'the tests do not run as root');
}

test.run();
