import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { redacted } from '../../src/controllers/peripherals/redaction.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { operatorOf } from '../support/operator.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('params from Secrets');
const files = scratchDirectory();
const LABELS = { 'motelet.dev/peripherals': 'true' };
/** Notes each password that it is opened with, and gives it away where it can. */
const DRIVER = `
import { appendFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { createInterface } from 'node:readline';
for await (const line of createInterface({ input: process.stdin })) {
  const { op, params = {} } = JSON.parse(line);
  if (op === 'open') appendFileSync('${files}/opened', params.password + '\\n');
  const error = params.password?.startsWith('bad') ? 'refused ' + JSON.stringify(params.password) : undefined;
  console.log(JSON.stringify({ error, value: 'got ' + params.token }));
}`;
let fleet: Fleet;
let agent: ReturnType<Fleet['startAgent']>;
let peripherals: ReturnType<typeof peripheralsOf>;

const opened = () => (existsSync(`${files}/opened`) ? readFileSync(`${files}/opened`, 'utf8') : '');
const from = (name: string, secret: string, key = name) => [{ name, secretKeyRef: { name: secret, key } }];
const connector = (secret: string, key?: string) => ({
  method: 'program',
  target: 'echo',
  paramsFrom: from('password', secret, key),
});
const says = (name: string, text: string) =>
  fleet.when(
    'peripherals',
    name,
    ({ status }) => status?.state === 'Errored' && status.message.includes(text),
  );

test.before(async (context) => {
  fleet = await startFleet(context);
  peripherals = peripheralsOf(fleet);
  writeFileSync(join(files, 'driver.mjs'), DRIVER);
  const program = `--peripheral-program=echo=${process.execPath} ${files}/driver.mjs`;
  agent = fleet.startAgent(context, await fleet.addDevice('pi'), [
    '--allow=peripherals',
    '--peripheral-host=127.0.0.1',
    program,
  ]);
  await fleet.nodeReady('pi');
});

test('the device gets the value and each change of it, and nothing shows it', async () => {
  const stringData = { password: 'first-hush', token: 'token-hush' };
  await fleet.create('secrets', 'login', { metadata: { labels: LABELS }, stringData });
  const properties = [{ name: 'echo', paramsFrom: from('token', 'login') }];
  await peripherals.add('lock', 'pi', { connector: connector('login'), properties, reportInterval: '100ms' });
  await peripherals.reports('lock', 'echo', 'got [secret]');
  assert.is(opened(), 'first-hush\n');
  await fleet.patch('secrets', 'login', { stringData: { password: 'bad"hush' } });
  await says('lock', 'refused "[secret]"');
  await fleet.gateway.stop();
  await fleet.patch('secrets', 'login', { stringData: { password: 'third-hush' } });
  await fleet.startGateway();
  await until('the new password', () => opened().includes('third-hush'));
  await peripherals.inState('lock', 'Connected');
  await fleet.remove('secrets', 'login');
  await says('lock', 'no Secret "login"');
  const { stdout } = await fleet.kubectl(['get', 'peripherals,edgedevices,nodes,events', '-A', '-o', 'yaml']);
  assert.match(stdout, 'got [secret]');
  assert.not.match(stdout + fleet.gateway.logText() + agent.logText(), 'hush');
});

test("an operation's result, its error and a power switch's status hide the value too", async () => {
  const stringData = { password: 'bad-hush', token: 'töken-hush' };
  await fleet.create('secrets', 'relay', { metadata: { labels: LABELS }, stringData });
  const operations = [
    { name: 'echo', paramsFrom: from('token', 'relay') },
    { name: 'fail', paramsFrom: from('password', 'relay') },
  ];
  await peripherals.add('relay', 'pi', { connector: { method: 'program', target: 'echo' }, operations });
  await peripherals.inState('relay', 'Connected');
  const run = (operation: string) =>
    operatorOf(fleet).shell(`motelet peripheral run relay ${operation} 2>&1 || :`);
  assert.is(await run('echo'), 'got [secret]\n');
  assert.match(await run('fail'), 'refused "[secret]"');
  await fleet.addDevice('dark', { pool: { power: { peripheral: 'relay', wake: 'fail' } } });
  const off = ['--subresource=status', '--type=merge', '-p', '{"status":{"power":{"state":"Off"}}}'];
  await fleet.kubectl(['patch', 'edgedevice', 'dark', ...off]);
  const { status } = await fleet.when('edgedevices', 'dark', (each) => each.status.power?.message);
  assert.match(status.power.message, 'refused "[secret]"');
  await fleet.remove('edgedevices', 'dark');

  // The device keeps values that the next gateway cannot know.
  await fleet.gateway.stop();
  await fleet.remove('secrets', 'relay');
  await fleet.startGateway();
  await says('relay', 'no Secret "relay"');
  await until('the result', async () => (assert.is(await run('echo'), '[secret]\n'), true));
  assert.match(await run('fail'), /\[secret]\n$/);
});

test("a reporter logs in to the site's broker as the manual has it", async ({ defer }) => {
  requirePrograms('mosquitto', 'mosquitto_passwd');
  const port = await freePort();
  const config = join(files, 'mosquitto.conf');
  writeFileSync(
    config,
    `user ${userInfo().username}\nlistener ${port} 127.0.0.1\npassword_file ${files}/logins\n`,
  );
  await operatorOf(fleet).shell(`mosquitto_passwd -c -b ${files}/logins plant right; printf wrong > password
    ${example('peripherals', 'create secret')}`);
  const broker = startChild({
    name: 'mosquitto',
    command: 'mosquitto',
    args: ['-c', config],
    logFile: `${config}.log`,
  });
  defer(() => broker.stop());
  const spec = parse(
    example('peripherals', 'secretKeyRef', { 'mqtts://192.168.1.2': `mqtt://127.0.0.1:${port}` }),
  );
  await peripherals.add('site', 'pi', { ...spec, type: 'MetricsReporter', reportInterval: '100ms' });
  await says('site', 'Not authorized');
  await fleet.patch('secrets', 'broker-login', { stringData: { password: 'right' } });
  await peripherals.inState('site', 'Connected');
});

test('only a labelled Secret of its own namespace is sent', async () => {
  const stringData = { password: 'private' };
  await fleet.createNamespace('other');
  await fleet.create('secrets', 'other/db', { metadata: { labels: LABELS }, stringData });
  await fleet.create('secrets', 'db', { stringData: { password: 'private-until-labelled' } });
  await peripherals.add('door', 'pi', { connector: connector('db'), reportInterval: '100ms' });
  await says('door', 'param password: there is no Secret "db" with the label motelet.dev/peripherals=true');
  assert.not.match(opened(), 'private');
  await fleet.patch('secrets', 'db', { metadata: { labels: LABELS } });
  await peripherals.inState('door', 'Connected');
  assert.match(opened(), 'private-until-labelled');
});

test('a value that cannot be a param is refused by name', async () => {
  await fleet.create('secrets', 'odd', {
    metadata: { labels: LABELS },
    data: { binary: '/w==', long: btoa('x'.repeat(1025)) },
  });
  const cases = { constructor: 'has no key', binary: 'is not UTF-8', long: 'limit of 1024' };
  for (const [key, problem] of Object.entries(cases)) {
    await peripherals.add(key, 'pi', { connector: connector('odd', key), reportInterval: '100ms' });
    await says(key, problem);
  }
});

test('a value is hidden when it is cut or has lost its newline, and a short one spoils no reading', () => {
  const long = 'abcdefghijklmnopqrstuvwxyz';
  const values = [{ name: 'celsius', value: '21.7' }];
  const report = {
    name: 'a',
    state: 'Errored' as const,
    revision: 1,
    values,
    message: `${long.slice(0, 20)}... pw 7`,
  };
  assert.equal(redacted(report, [long, 'pw\n', '7', '']), {
    ...report,
    message: '[secret]... [secret] [secret]',
  });
});

test.run();
