// What a root agent does to the files of a host volume, judged by what each pod's user can then do.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { reassignTree } from '../../devices/agent/process-runtime/file-owners.ts';
import { Identities } from '../../devices/agent/process-runtime/identities.ts';
import { Workspace } from '../../devices/agent/process-runtime/workspace.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite("the files on process pods' host volumes");
const NOBODY = 65534;
const OTHER = 4500;

test.before(() => {
  requirePrograms('setpriv');
  if (process.getuid?.() !== 0) throw new MissingProgramError('it takes root');
});

interface Wish {
  readOnly?: boolean;
  uid?: number;
}

function specOf(key: string, path: string, { readOnly, uid }: Wish = {}) {
  const [namespace, name] = key.split('/');
  return wire.PodSpec.fromObject({
    uid: `${namespace}-${name}`,
    namespace,
    name,
    volumes: [{ name: 'data', hostPath: { path } }],
    containers: [{ name: 'main', uid, mounts: [{ volume: 'data', readOnly }] }],
  });
}

function agent({ allow = ['host'], passwd = [] as string[], state = scratchDirectory() } = {}) {
  const held = new Set<string>();
  const identities = new Identities({
    stateDirectory: state,
    workDirectory: state,
    runs: { ofPod: (uid) => join(state, uid) },
    rules: { allow: allow as any, accounts: { passwd, group: [] } },
    hasPod: (uid) => held.has(uid),
    pathsOfSharedUsers: () => [],
  });
  async function start(...pod: Parameters<typeof specOf>) {
    const spec = specOf(...pod);
    const warnings: string[] = [];
    held.add(spec.uid);
    const workspace = Workspace.create(join(state, spec.uid), state);
    const container = spec.containers[0] as wire.ContainerSpec;
    const user = await identities.ofContainer(spec, container, workspace, (text) => warnings.push(text));
    const ids = [`--reuid=${user.uid}`, `--regid=${user.gid}`, `--groups=${user.groups?.join() || user.gid}`];
    const can = (script: string) => spawnSync('setpriv', [...ids, 'sh', '-ec', script]).status === 0;
    return { ...user, warnings, can, end: () => held.delete(spec.uid) };
  }
  return { identities, start, state };
}

function privateData(uid: number, path = scratchDirectory()) {
  fs.mkdirSync(path, { recursive: true, mode: 0o700 });
  fs.writeFileSync(join(path, 'key'), 'private', { mode: 0o600 });
  for (const each of [path, join(path, 'key')]) fs.chownSync(each, uid, uid);
  return path;
}

const listing = (path: string) => spawnSync('find', [path, '-printf', '%p %U %G %m\n']).stdout.toString();

test("a daemon's files stay as they are whatever a pod names, and the pod says who can give them", async () => {
  const { start } = agent();
  for (const uid of [NOBODY, 4321]) {
    const path = privateData(uid);
    const before = listing(path);
    for (const readOnly of [true, false]) {
      const pod = await start(`a/${uid}-${readOnly}`, path, { readOnly, uid: 4321 });
      assert.not(pod.can(`cat ${path}/key`));
      assert.match(pod.warnings.join(), `--allow-user ${uid === NOBODY ? 'nobody' : uid}`);
    }
    await start(`a/${uid}-maker`, join(path, 'planted'), { uid: 4321 });
    assert.is(listing(path), before);
  }
});

test("the owner's word gives them: a flag, or the command in the warning", async () => {
  for (const word of [{ passwd: ['nobody'] }, { passwd: ['65534'] }, { allow: ['host', 'host-path'] }]) {
    const path = privateData(NOBODY);
    assert.ok((await agent(word).start('a/one', path)).can(`echo >>${path}/key`));
  }
  const { start } = agent();
  const path = privateData(NOBODY);
  const [warning] = (await start('a/one', path)).warnings;
  spawnSync('sh', ['-c', /find .* \+/.exec(warning!)![0]]);
  const next = await start('a/two', path);
  assert.equal([next.can(`echo >>${path}/key`), next.warnings], [true, []]);
});

test('what a pod without a user of its own wrote goes to its namespace only, also under the next agent', async () => {
  const parent = sharedDirectory();
  const [own, read, daemons] = ['own', 'read', 'daemons'].map((name) =>
    privateData(NOBODY, join(parent, name)),
  );
  const { identities, state } = agent();
  identities.noteSharedUser(specOf('a/old', own!));
  identities.noteSharedUser(specOf('a/reader', read!, { readOnly: true }));
  const { start } = agent({ state });
  assert.not((await start('b/new', own!)).can(`cat ${own}/key`));
  const pod = await start('a/new', parent);
  assert.equal(
    [own, read, daemons].map((path) => pod.can(`cat ${path}/key`)),
    [true, false, false],
  );
});

test("another namespace gets nothing of a pod's, while it runs, shares its files or has ended", async () => {
  const { start } = agent({ allow: ['host', 'host-path'] });
  const path = sharedDirectory();
  const first = await start('a/one', path);
  assert.ok(first.can(`umask 077; echo >${path}/key`));
  const second = await start('a/two', path);
  assert.ok(second.can(`echo >>${path}/key`));
  const before = listing(path);
  assert.not((await start('b/elsewhere', sharedDirectory())).can(`cat ${path}/key`));
  for (const when of ['running', 'ended']) {
    for (const readOnly of [true, false]) {
      const pod = await start(`b/${when}-${readOnly}`, path, { readOnly });
      assert.equal([pod.can(`cat ${path}/key`), pod.warnings.length], [false, 1]);
    }
    for (const pod of [first, second]) pod.end();
  }
  assert.is(listing(path), before);
  assert.ok((await start('a/three', path)).can(`echo >>${path}/key`));
});

test("a directory that was made on the way serves any namespace, and none can take it from under another's", async () => {
  const { start } = agent();
  const parent = join(sharedDirectory(), 'made');
  for (const namespace of ['a', 'b'])
    assert.ok(
      (await start(`${namespace}/app`, `${parent}/${namespace}`)).can(`touch ${parent}/${namespace}/file`),
    );
  assert.not((await start('c/app', parent)).can(`mv ${parent}/a ${parent}/moved`));
});

test('no file changes hands before the new user is on the disk', async () => {
  const { start, state } = agent({ passwd: ['nobody'] });
  const path = privateData(NOBODY);
  const before = listing(path);
  fs.symlinkSync('/dev/full', join(state, 'users.json.new'));
  assert.match(await start('a/one', path).catch(String), 'ENOSPC');
  assert.is(listing(path), before);
});

test('a change that is cut short is finished by the next agent', async () => {
  const path = privateData(NOBODY);
  privateData(NOBODY, join(path, 'deep'));
  privateData(NOBODY, join(path, 'deep/deeper'));
  fs.rmSync(join(path, 'key'));
  const last = fs.statSync(join(path, 'deep/deeper/key')).ino;
  await reassignTree(path, ({ ino, mode }) => {
    if (ino === last) throw new Error('the power fails');
    return { uid: OTHER, gid: OTHER, mode };
  }).catch(() => {});
  assert.ok((await agent({ passwd: ['nobody'] }).start('a/one', path)).can(`cat ${path}/deep/deeper/key`));
});

test('a file changes hands only if all its names are on the volume', async () => {
  const root = scratchDirectory();
  const outside = scratchDirectory();
  for (const directory of [root, outside]) {
    fs.writeFileSync(join(directory, 'file'), '');
    fs.linkSync(
      join(directory, 'file'),
      Buffer.concat([Buffer.from(`${root}/`), Buffer.of(directory === root ? 0xfe : 0xff)]),
    );
  }
  await reassignTree(root, ({ mode }) => ({ uid: OTHER, gid: OTHER, mode }));
  assert.equal(
    [root, outside].map((directory) => fs.statSync(join(directory, 'file')).uid),
    [OTHER, 0],
  );
});

test('a large volume holds up neither the agent nor a pod with another volume', async () => {
  const { start } = agent({ passwd: ['nobody'] });
  const small = sharedDirectory();
  await start('a/first', small);
  const large = privateData(NOBODY);
  // Each directory takes the event loop at least one turn.
  for (let index = 0; index < 3000; index++) fs.mkdirSync(join(large, String(index)));
  const order: string[] = [];
  await Promise.all(
    Object.entries({ large, small }).map(([name, path]) =>
      start(`a/${name}`, path).then(() => order.push(name)),
    ),
  );
  assert.equal(order, ['small', 'large']);
});

test.run();
