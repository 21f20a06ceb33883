import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { addSite, asOperator, createJob, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer } from '../support/objects.ts';
import { sharedDirectory } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { taintsOf } from '../support/wire-fleet.ts';

const test = suite('install jobs');
const TAINT = 'motelet.dev/installing:NoSchedule';
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const phase = (key: string, wanted: string) =>
  fleet.when('edgedevices', key, ({ status }) => status.phase === wanted);

test('no other pod runs until it has succeeded; a failure says why, and a retry lets them in', async (context) => {
  const directory = sharedDirectory();
  const command = [
    'sh',
    '-c',
    `echo >> ${directory}/runs; test -e ${directory}/ok || { echo no licence; exit 4; }`,
  ];
  const login = await fleet.addDevice('pi', { install: { command }, node: { labels: { site: 'pi' } } });
  assert.ok(taintsOf(await fleet.get('nodes', 'pi')).includes(TAINT));
  await fleet.runPod('early', 'pi', 'true');
  await createJob(fleet, 'pi', 'true');
  fleet.startAgent(context, login);
  const { status } = await phase('pi', 'InstallFailed');
  assert.equal(status.advice[0], {
    reason: 'InstallFailed',
    problem: 'its install job failed: exit code 4: no licence',
    action: 'fix the cause, and run: motelet device retry-install pi -n default',
  });
  await fleet.event('pi', 'InstallFailed');
  assert.is((await fleet.kubectl(['logs', status.install.pod])).stdout, 'no licence\n');
  assert.is((await fleet.get('pods', 'early')).status.reason, 'DeviceInstalling');
  await jobShows(fleet, 'pi', { waitingFor: { DeviceInstalling: 1 } });

  writeFileSync(join(directory, 'ok'), '');
  assert.is((await asOperator(fleet, 'device', 'retry-install', 'pi')).code, 0);
  const { install } = (await phase('pi', 'Running')).status;
  await fleet.podPhase('early', 'Succeeded');
  await jobShows(fleet, 'pi', { phase: 'Succeeded' });
  await fleet.when('nodes', 'pi', (node) => !taintsOf(node).includes(TAINT));

  await fleet.remove('pods', install.pod);
  await fleet.gone('pods', install.pod);
  await fleet.gateway.kill();
  await fleet.startGateway();
  await fleet.runPod('later', 'pi', 'true');
  await fleet.podPhase('later', 'Succeeded');
  assert.is(readFileSync(join(directory, 'runs'), 'utf8'), '\n\n');
});

test('one that outlasts its deadline is stopped, and has failed', async (context) => {
  const { starts } = await simulate(
    context,
    fleet,
    await addSite(fleet, 'slow', 1, { install: { command: ['sleep', 'infinity'] } }),
  );
  const running = await fleet.when(
    'edgedevices',
    'slow-1',
    ({ status }) => status.install.state === 'Running',
  );
  assert.is(running.status.phase, 'Installing');
  await until('it to start', () => starts.length === 1);
  await fleet.patch('edgedevices', 'slow-1', { spec: { install: { deadline: '1s' } } });
  assert.is((await phase('slow-1', 'InstallFailed')).status.install.reason, 'DeadlineExceeded');
  await fleet.gone('pods', running.status.install.pod);
  assert.is(starts.length, 1);
});

test('it can come from a PodTemplate, which is waited for, and runs on a basic device', async (context) => {
  await simulate(context, fleet, await addSite(fleet, 'tiny', 1, { install: { podTemplate: 'setup' } }), {
    isBasic: true,
  });
  await fleet.when('edgedevices', 'tiny-1', ({ status }) =>
    status.advice[0].problem.includes('no PodTemplate "setup"'),
  );
  await fleet.create('podtemplates', 'setup', {
    template: { spec: { containers: [hostContainer('true')] } },
  });
  await phase('tiny-1', 'Running');
});

test('one that succeeded while no gateway ran has succeeded, even past its deadline; a new one runs anew', async (context) => {
  const install = { command: ['sleep', '1'], deadline: '2s' };
  const { starts } = await simulate(context, fleet, await addSite(fleet, 'unseen', 1, { install }));
  await until('it to start', () => starts.length === 1);
  const startedAt = Date.now();
  await fleet.gateway.kill();
  await until('the deadline', () => Date.now() > startedAt + 3000);
  await fleet.startGateway();
  const { pod } = (await phase('unseen-1', 'Running')).status.install;
  await fleet.patch('edgedevices', 'unseen-1', { spec: { install: null } });
  await fleet.when('edgedevices', 'unseen-1', ({ status }) => !status.install);
  await fleet.gone('pods', pod);
  await fleet.patch('edgedevices', 'unseen-1', { spec: { install: { command: ['false'] } } });
  await phase('unseen-1', 'InstallFailed');
});

test('deleting a device that is installing leaves no pod behind', async (context) => {
  await simulate(
    context,
    fleet,
    await addSite(fleet, 'gone', 1, { install: { command: ['sleep', 'infinity'] } }),
  );
  const { status } = await fleet.when('edgedevices', 'gone-1', (device) => device.status.install.pod);
  await fleet.remove('edgedevices', 'gone-1');
  await fleet.gone('pods', status.install.pod);
});

test('--spec takes a file as an editor saves it, and names what is wrong with another', async () => {
  const file = join(sharedDirectory(), 'spec.yaml');
  const add = (name: string, content: string | Buffer) => (
    writeFileSync(file, content),
    asOperator(fleet, 'device', 'add', name, `--spec=${file}`)
  );
  await add('windows', Buffer.from('\ufeffroles: [camera]\r\ninstall:\r\n  command: [setup]\r\n', 'utf16le'));
  const { roles, install } = (await fleet.get('edgedevices', 'windows')).spec;
  assert.equal([roles, install.command], [['camera'], ['setup']]);
  assert.match((await add('x', 'roles: [a\ninstall: 1')).stderr, /spec.yaml: .* at line 2/);
  assert.match((await add('x', 'auth: {}')).stderr, 'must be among roles, install, health');
  assert.match((await add('x', 'install: {command: [a], dedline: 1m}')).stderr, /unknown field.*dedline/);
  assert.is(await fleet.get('edgedevices', 'x'), undefined);
});

test.run();
