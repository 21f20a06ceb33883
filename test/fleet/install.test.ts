import { mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { readUnit, SERVICE, serviceUnit } from '../../devices/agent/cli/service-unit.ts';
import { PAGES } from '../support/manual.ts';
import { BIN, motelet, run } from '../support/motelet.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite } from '../support/suite.ts';

const test = suite('installing the agent');
let fleet: SecureFleet;

test.before(async (context) => {
  requirePrograms('systemctl');
  fleet = await startSecureFleet(context);
});

function fileOf(text: string) {
  const path = join(scratchDirectory(), 'file');
  writeFileSync(path, text);
  return path;
}

function mountedDisk() {
  const root = scratchDirectory();
  const read = (path: string) => readFileSync(join(root, path), 'utf8');
  return {
    root,
    read,
    start: () => /^ExecStart=(.*)$/m.exec(read(SERVICE.unit))![1]!,
    settings: () => parse(read(SERVICE.config)),
    install: async (...flags: string[]) => {
      const { code, stdout, stderr } = await motelet(['agent', `--install-root=${root}`, ...flags]);
      assert.is(code, 0, stderr);
      return stdout + stderr;
    },
  };
}

test('a second install keeps the directories, the identity and the settings of the first', async () => {
  const { install, start, settings } = mountedDisk();
  const token = await fleet.createToken();
  const config = fileOf('stateDir: /overridden\nkeepalive: 30s\n');
  const state = '--state-dir=/data/100% "$a" b';
  await install(
    `--join=@${fileOf(token)}`,
    '--name=kept',
    '--allow=host',
    `--config=${config}`,
    state,
    '--work-dir=/w',
  );
  const first = start();
  assert.match(await install('--allow=exec'), 'It logs in as default/kept.');
  assert.is(start(), first);
  assert.equal(settings(), { stateDir: '/overridden', keepalive: '30s', allow: 'exec' });

  await install(`--config=${fileOf('allow: host\n')}`, '--work-dir=/other', `--join=@${fileOf(token)}`);
  assert.is(start(), first.replace(/\/w$/, '/other'));
  assert.equal(settings(), { allow: 'host', join: token.trim() });
});

test("a mounted disk gets no path of the preparing machine's", async () => {
  const { root, install, start, settings, read } = mountedDisk();
  const { username, password } = await fleet.addDevice('mounted');
  const file = fileOf(password);
  const login = [`--url=${fleet.url}`, `--device=${username}`, `--password-file=${file}`];
  assert.match(await install(...login, '--allow=host'), 'No Node.js was found');
  assert.match(start(), /^\/usr\/bin\/env node /);
  const { passwordFile } = settings();
  assert.equal([read(passwordFile), statSync(join(root, passwordFile)).mode & 0o777], [password, 0o600]);

  rmSync(file);
  const node = join(root, 'usr/local/bin/node');
  mkdirSync(dirname(node), { recursive: true });
  symlinkSync('/opt/only-on-the-device/node', node);
  writeFileSync(join(root, SERVICE.unit), serviceUnit({ node: '/home/preparer/node' }));
  assert.match(await install(), 'It logs in as default/mounted.');
  assert.match(start(), /^\/usr\/local\/bin\/node /);
  assert.is(settings().passwordFile, passwordFile);
});

test('a unit that was edited by hand gives its directories', () => {
  const { stateDirectory, workDirectory } = readUnit(
    "ExecStart=/bin/a --state-dir=/s \\\n --work-dir '/w w'\n",
  );
  assert.equal([stateDirectory, workDirectory], ['/s', '/w w']);
});

test('the commands that token create prints join a device, with the token in a private file', async () => {
  const home = scratchDirectory();
  const { stdout, stderr } = await fleet.command('token', 'create', `--url=${fleet.urls.mqtts}`);
  const script = stderr
    .match(/^ {2}.*/gm)!
    .join('\n')
    .replace(
      'sudo node motelet-agent.mjs',
      `"${process.execPath}" "${BIN}" agent --install-root=. --name=pasted`,
    );
  const joined = await run('sh', ['-ec', `cd "${home}"\n${script}`], { input: stdout });
  assert.match(joined.stdout + joined.stderr, 'It logs in as default/pasted.');
  assert.is(statSync(join(home, 'join-token')).mode & 0o777, 0o600);
});

test('no example has the token in a command line, and the help names the words that amount to root', async () => {
  const peer = await fleet.command('token', 'create', '--peer', `--url=${fleet.urls.mqtts}`);
  assert.match(peer.stderr, '--join @join-token');
  for (const page of PAGES)
    assert.not.match(readFileSync(page, 'utf8'), /--join[ =][^@<]|MOTELET_JOIN=/, page);
  const help = (await motelet(['agent', '--help'])).stdout.replace(/\s+/g, ' ');
  assert.match(help, 'exec, upgrade, privileged and host-path amounts to root');
});

test.run();
