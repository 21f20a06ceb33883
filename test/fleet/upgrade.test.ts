import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { VERSION } from '../../src/package/version.ts';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { example, wordsOf } from '../support/manual.ts';
import { motelet, run } from '../support/motelet.ts';
import { isReady } from '../support/objects.ts';
import { linesOf, sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('installing and upgrading the agent');
const OURS = readFileSync(packageFile('dist/motelet-agent.mjs'), 'utf8');
let fleet: SecureFleet;

test.before(async (context) => {
  fleet = await startSecureFleet(context);
});

function bundleOf(text: string) {
  const file = join(scratchDirectory(), 'motelet-agent.mjs');
  writeFileSync(file, text);
  return `--bundle=${file}`;
}

const release = (version: string) => OURS.replaceAll(`"${VERSION}"`, `"${version}"`);
const versionOf = async (name: string) => (await fleet.get('edgedevices', name)).status.agent.version;
const answers = (name: string) =>
  until(`${name} to answer`, async () => (await fleet.kubectl(['exec', name, '--', 'true'])).code === 0);

/** With a pod that notes each of its starts. */
async function busyDevice(context: Context, name: string, site: string, allow = 'host,exec,upgrade') {
  const agent = fleet.startAgent(context, await fleet.addDevice(name, { node: { labels: { site } } }), [
    `--allow=${allow}`,
  ]);
  const starts = join(sharedDirectory(), 'starts');
  await fleet.nodeReady(name);
  await fleet.runPod(`on-${name}`, name, `echo $$$$ >> ${starts}; exec sleep 1000`);
  await fleet.when('pods', `on-${name}`, isReady);
  await answers(name);
  const isUndisturbed = async () => {
    await until(
      'its pod to answer',
      async () => (await fleet.kubectl(['exec', `on-${name}`, '--', 'true'])).code === 0,
    );
    assert.is(linesOf(starts).length, 1);
  };
  return Object.assign(agent, { isUndisturbed });
}

test('agents are replaced with their pods running, stay so after a restart, and can go back', async (context) => {
  const [a, b] = await Promise.all([
    busyDevice(context, 'a', 'north'),
    busyDevice(context, 'b', 'north', 'host,exec,upgrade'),
    busyDevice(context, 'shy', 'north', 'host,exec'),
  ]);
  await fleet.addDevice('away', { node: { labels: { site: 'north' } } });
  const next = bundleOf(release('9.0.0'));
  const checksum = createHash('sha256').update(release('9.0.0')).digest('hex');
  assert.match(
    (await fleet.command('upgrade', '-l', 'site=north', next, `--sha256=${'0'.repeat(64)}`)).stderr,
    `has the SHA-256 ${checksum}`,
  );
  assert.match(
    (await fleet.command('upgrade', '-l', 'site=north', next, '--dry-run')).stdout,
    /dry run\n.*2 devices: a, b/,
  );

  const { code, stdout, stderr } = await fleet.command(
    ...wordsOf(example('installing', 'motelet upgrade')).slice(1),
    next,
    `--sha256=${checksum}`,
  );
  assert.is(code, 2, stdout + stderr);
  assert.match(stderr, '0 upgraded, 0 failed, 1 under way, 1 waiting');
  for (const line of [
    /it runs 9.0.0\n.*2 devices: a, b/,
    /not connected\n.*: away/,
    /add "upgrade".*\n.*: shy/,
  ])
    assert.match(stdout, line);
  await Promise.all([a.isUndisturbed(), b.isUndisturbed()]);
  assert.match(
    (await fleet.command('upgrade', '-l', 'site=north', next)).stdout,
    /Had it already\n.*2 devices/,
  );

  const { instance } = (await fleet.get('edgedevices', 'a')).status.connection;
  await a.kill();
  a.start();
  assert.is(
    (await fleet.when('edgedevices', 'a', ({ status }) => status.connection.instance !== instance)).status
      .agent.version,
    '9.0.0',
  );
  assert.is((await fleet.command('upgrade', '-l', 'kubernetes.io/hostname=a')).code, 0);
  assert.equal([await versionOf('a'), await versionOf('b')], [VERSION, '9.0.0']);
  await a.isUndisturbed();
  await b.stop();
  assert.is((await b.child.exited).code, 0);
});

test('an agent that crashes, hangs or never connects is rolled back, and the rest are not tried', async (context) => {
  const [first] = await Promise.all([
    busyDevice(context, 'first', 'south'),
    busyDevice(context, 'second', 'south'),
  ]);
  for (const [text, reason] of [
    ['missing();', String.raw`it exited with 1 \(ReferenceError: missing is not defined\)`],
    ['process.on("SIGTERM", () => {}); for (;;);', 'it did not reach the gateway within 1 s'],
  ] as const) {
    const { code, stdout } = await fleet.command(
      'upgrade',
      '-l',
      'site=south',
      bundleOf(text),
      '--rollback-after=1s',
    );
    assert.is(code, 1);
    assert.match(stdout, new RegExp(`rolled back.*${reason}\n.*: first\n\nNot started.*\n.*: second`));
    await first.isUndisturbed();
  }
  assert.equal(
    [
      await versionOf('first'),
      readdirSync(join(first.stateDirectory, 'bundles')).filter((name) => name.includes('.mjs')),
    ],
    [VERSION, []],
  );

  assert.match(
    (await fleet.command('status', 'first')).stdout,
    /Last upgrade +rolled back: it did not reach/,
  );
  for (const text of ['<html>Not found</html>', OURS.slice(0, OURS.indexOf('{') + 1)]) {
    const { code, stderr } = await fleet.command('upgrade', '--all', bundleOf(text));
    assert.is(code, 1);
    assert.match(stderr, 'is not JavaScript, or is cut short');
  }

  const input = gzipSync(OURS);
  const words = ['motelet.internal/upgrade', '0'.repeat(64), String(input.length), '60', 'by-hand'];
  assert.match(
    (await fleet.kubectl(['exec', '-i', 'first', '--', ...words], { input })).stderr,
    'does not match its checksum',
  );
});

test('one command joins the device and installs the service, which then connects', async ({ defer }) => {
  requirePrograms('systemctl', 'systemd-analyze');
  const root = scratchDirectory();
  const install = (...flags: string[]) => motelet(['agent', `--install-root=${root}`, ...flags]);
  const spent = await fleet.createToken();
  await fleet.kubectl(['delete', 'jointokens', '--all']);
  assert.match((await install(`--join=${spent}`, '--allow=exec')).stderr, 'nothing was installed');
  assert.not(readdirSync(root).includes('etc'));

  const token = join(scratchDirectory(), 'token');
  writeFileSync(token, await fleet.createToken());
  const flags = ['--name=shelf', '--park-command', 'echo "a: b" # c', `--work-dir=${sharedDirectory()}`];
  const written = { 'sudo node ': '', 'motelet-agent.mjs': 'dist/motelet-agent.mjs', 'join-token': token };
  const words = wordsOf(example('installing', '--install', written));
  assert.match(
    (await run(process.execPath, [...words, `--install-root=${root}`, ...flags])).stdout,
    'It logs in as default/shelf.',
  );
  assert.is((await install('--allow=exec')).code, 0);
  const config = join(root, 'etc/motelet/agent.yaml');
  assert.equal(
    [linesOf(config), statSync(config).mode & 0o777],
    [[`parkCommand: 'echo "a: b" # c'`, 'allow: exec'], 0o600],
  );
  const unit = join(root, 'etc/systemd/system/motelet-agent.service');
  assert.is((await run('systemctl', [`--root=${root}`, 'is-enabled', 'motelet-agent'])).stdout, 'enabled\n');
  assert.not.match((await run('systemd-analyze', ['verify', unit])).stderr, 'motelet-agent');

  const [command, ...args] = /^ExecStart=(.*)$/m.exec(readFileSync(unit, 'utf8'))![1]!.split(' ');
  const agent = startChild({
    name: 'service',
    command: command!,
    args: args.map((word) => word.replace(/^\//, `${root}/`)),
    logFile: join(root, 'log'),
  });
  defer(() => agent.stop());
  await answers('shelf');
});

test('a wrong password or peripheral rule installs nothing; a gateway out of reach is only reported', async () => {
  requirePrograms('systemctl');
  const root = scratchDirectory();
  const { username, password } = await fleet.addDevice('typed');
  const file = join(root, 'password');
  const login = [`--device=${username}`, `--password-file=${file}`, '--allow=exec'];
  const install = (url: string, ...flags: string[]) =>
    motelet(['agent', `--install-root=${root}`, `--url=${url}`, ...login, ...flags]);
  writeFileSync(file, 'not the password');
  assert.match((await install(fleet.url)).stderr, /login was refused.*nothing was installed/);
  writeFileSync(file, password);
  assert.match((await install(fleet.url, '--peripheral-host=a b')).stderr, 'a name, an address or a CIDR');
  assert.match((await install(fleet.url, '--peripheral-path=/dev/../etc')).stderr, 'without ".."');
  assert.match((await install(fleet.url, '--allow-user=root')).stderr, '--allow privileged');
  assert.not(readdirSync(root).includes('etc'));
  const groups = ['--allow-group=dialout', '--allow-group=44'];
  assert.match((await install(fleet.url, ...groups)).stdout, 'It logs in as default/typed.');
  assert.ok(linesOf(join(root, 'etc/motelet/agent.yaml')).includes('allowGroup: dialout,44'));
  assert.is(await fleet.get('nodes', 'typed').then(isReady), false);
  assert.match((await install(`mqtt://127.0.0.1:${await freePort()}`)).stdout, 'could not be tried');
});

test.run();
