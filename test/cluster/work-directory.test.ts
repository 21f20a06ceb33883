import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { defaultWorkDirectory } from '../../devices/agent/process-runtime/work-directory.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { startFleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { sharedDirectory } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("pods' working directories");

test('another user than root keeps them with its state', ({ defer }) => {
  const getuid = process.getuid;
  defer(() => (process.getuid = getuid));
  process.getuid = () => 1000;
  assert.is(defaultWorkDirectory('/home/pi/state'), '/home/pi/state/work');
});

test('root keeps them in /var/lib, and those of an earlier --work-dir outlast systemd-tmpfiles', async (context) => {
  requirePrograms('systemd-tmpfiles', 'flock', 'unshare');
  if (process.getuid?.() !== 0) throw new MissingProgramError('it takes root to have a /var/lib of its own');
  const fleet = await startFleet(context);
  const varLib = sharedDirectory();
  const temporary = sharedDirectory();
  const script = `umask 077; mount --bind ${varLib} /var/lib && exec "$@"`;
  const through = ['unshare', '--mount', 'sh', '-c', script, 'sh'];
  const flags = ['--allow=host', `--work-dir=${temporary}`];
  const agent = fleet.startAgent(context, await fleet.addDevice('box'), flags, through);
  const run = async (name: string) => {
    await fleet.runPod(name, 'box', 'echo kept > file; exec sleep 1000');
    await fleet.when('pods', name, isReady);
  };
  const inPod = (name: string, command: string) =>
    until(
      `${name} to answer`,
      async () => (await fleet.kubectl(['exec', name, '--', 'sh', '-c', command])).stdout,
    );
  await run('earlier');
  await agent.stop();
  agent.start(['--work-dir=']);
  await run('later');
  assert.match(await inPod('later', 'cat $HOME/file && pwd'), /^kept\n\/var\/lib\/motelet-pods\//);
  assert.is(readdirSync(join(varLib, 'motelet-pods')).length, 1);

  const litter = join(temporary, 'litter');
  const rules = join(sharedDirectory(), 'clean.conf');
  mkdirSync(litter);
  writeFileSync(rules, `d ${temporary} - - - 0\n`);
  execFileSync('systemd-tmpfiles', ['--clean', rules]);
  assert.equal(
    [existsSync(litter), await inPod('earlier', 'cat $HOME/file || echo gone')],
    [false, 'kept\n'],
  );
});

test.run();
