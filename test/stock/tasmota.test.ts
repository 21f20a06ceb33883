import * as assert from 'uvu/assert';
import type { FirmwareOptions } from '../../devices/simulator/tasmota/options.ts';
import { TasmotaPlug } from '../../devices/simulator/tasmota/plug.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { desire } from '../support/stock/fleet.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('Tasmota plugs on a gateway');
const NAMES = ['plug-1', 'plug-2', 'plug-3'];
let fleet: Fleet;
let plugs: Awaited<ReturnType<typeof startPlug>>[];

async function startPlug({ defer }: Context, name: string, kind: string, options: Partial<FirmwareOptions>) {
  const { url, username, password } = await fleet.addDevice(name, { node: { labels: { kind } } });
  const commands: string[] = [];
  const onCommand = (command: string, payload: string) => commands.push(`${command} ${payload}`);
  const plug = new TasmotaPlug({ url, username, password, topic: 'socket', onCommand, ...options });
  const power = new AbortController();
  const running = plug.run(power.signal);
  defer(() => (power.abort(), running));
  await peripheralsOf(fleet).reports(`${name}.socket`, 'power', 'false');
  const count = (command: string) => commands.filter((each) => each === command).length;
  return { firmware: plug.firmware, count };
}

/** With `--wait`, as on a slow machine a restart may take the canary offline. */
const run = (...command: string[]) => asOperator(fleet, 'run', '--wait', '-l', 'kind=plug', '--', ...command);

async function succeeds(...command: string[]) {
  const { code, stdout, stderr } = await run(...command);
  assert.is(code, 0, stdout + stderr);
  return stdout;
}

const total = (command: string) => plugs.reduce((sum, { count }) => sum + count(command), 0);

test.before(async (context) => {
  fleet = await startFleet(context);
  const kinds = [
    {},
    { repliesByName: true, hasDiscovery: false },
    { prefixes: ['do', 'done', 'news'] as const },
  ];
  plugs = await Promise.all(
    NAMES.map((name, at) => startPlug(context, name, 'plug', { secondMs: 40, ...kinds[at] })),
  );
});

test('a plug is a Node with its model and version, and a Peripheral that takes a desired value', async () => {
  const node = await fleet.when(
    'nodes',
    'plug-1',
    ({ status }) => status.nodeInfo.kernelVersion === '14.3.0',
  );
  assert.is(node.status.nodeInfo.osImage, 'Simulated plug');
  const voltageOf = ({ status }: any) => status.properties.find(({ name }: any) => name === 'energy-voltage');
  assert.is(voltageOf(await fleet.when('peripherals', 'plug-1.socket', voltageOf)).unit, 'V');
  await desire(fleet, 'plug-1.socket', 'power', 'true');
  await peripheralsOf(fleet).reports('plug-1.socket', 'power', 'true');
  assert.equal(
    plugs.map(({ firmware }) => firmware.state.power[0]),
    [true, false, false],
  );
});

test('set, get and a command of its own run on each plug', async () => {
  await succeeds('set', 'power', 'true');
  assert.match(await succeeds('get', 'power'), /Succeeded on 3 devices.*\n +true\n/);
  assert.match(await succeeds('Status', '0'), /"StatusFWR"[^]*"StatusSTS"/);
  assert.is(total('Status 0'), 3);
});

test('a restart and an update are each sent once, and proved', async () => {
  await succeeds('restart');
  assert.ok(plugs.every(({ firmware }) => firmware.state.bootReason === 'Software/System restart'));
  await succeeds('update', '--url', 'http://ota.example/release-15.0.1/tasmota.bin.gz');
  assert.ok(plugs.every(({ firmware }) => firmware.state.version === '15.0.1(release-tasmota)'));
  assert.equal([total('Restart 1'), total('Upgrade 1')], [3, 3]);
  await fleet.when('nodes', 'plug-3', ({ status }) => status.nodeInfo.kernelVersion === '15.0.1');
});

test('an update that fails on the canary reaches no other plug', async () => {
  const before = total('Upgrade 1');
  const { code, stdout, stderr } = await run('update', '--url', 'http://ota.example/none');
  assert.is.not(code, 0);
  assert.match(stdout + stderr, 'Failed File Not Found (404)');
  assert.is(total('Upgrade 1'), before + 1);
});

test('in deep sleep its Node stays Ready, and a desired value and a job wait for its wake', async (context) => {
  // Its own clock all but stands, so the test says when it sleeps and wakes.
  const { firmware } = await startPlug(context, 'sensor', 'sleeper', {
    deepSleepSeconds: 600,
    secondMs: 600_000,
  });
  await fleet.when('nodes', 'sensor', ({ status }) => status.nodeInfo.osImage === 'Simulated plug');
  firmware.sleep();
  await fleet.when('edgedevices', 'sensor', ({ status }) => status.phase === 'Sleeping');
  await desire(fleet, 'sensor.socket', 'power', 'true');
  await fleet.runPod('ask', 'sensor', '', { containers: [hostContainer('', { command: ['Status', '2'] })] });
  await fleet.when('pods', 'ask', ({ status }) => JSON.stringify(status).includes('DeviceSleeping'));
  assert.ok(isReady(await fleet.get('nodes', 'sensor')));
  firmware.wake();
  await fleet.podPhase('ask', 'Succeeded');
  await peripheralsOf(fleet).reports('sensor.socket', 'power', 'true');
});

test.run();
