import * as assert from 'uvu/assert';
import { asOperator } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { desire, runOn } from '../support/stock/fleet.ts';
import { shellyClient } from '../support/stock/shelly-client.ts';
import { relay, thermometer } from '../support/stock/shelly-models.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('Shelly devices');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

async function run(...command: string[]) {
  const { code, stdout, stderr } = await runOn(fleet, 'kubernetes.io/hostname=freezer', ...command);
  assert.is(code, 0, stdout + stderr);
  return stdout;
}

test('a relay joins, takes a desired value, and runs each job', async (context) => {
  const plug = shellyClient(context, await fleet.addDevice('freezer'), relay(), 'shops/17/freezer');
  const key = `freezer.${plug.model.id}`;
  Object.assign(plug.timing, { rebootDelayMs: 50, bootMs: 300, stepMs: 50 });
  plug.offers = { stable: { version: '1.5.0' } };
  plug.connect();
  const hasVersion = (version: string) =>
    fleet.when('nodes', 'freezer', ({ status }) => status.nodeInfo.kernelVersion === version);
  assert.is((await hasVersion('1.4.4')).status.nodeInfo.osImage, 'Shelly Plus1PM SNSW-001P16EU');
  const { status } = await peripheralsOf(fleet).reports(key, 'switch-0-voltage', '231.4');
  assert.is(status.properties.find(({ name }: any) => name === 'switch-0-voltage').unit, 'V');

  assert.match(await run('set', 'switch-0-output', 'true'), 'switch-0-output=true');
  assert.match(await run('Switch.Toggle', '{"id":0}'), '{"was_on":true}');
  await desire(fleet, key, 'switch-0-output', 'true');
  await until('the relay to switch', () => plug.statusOf('switch:0')!.output);
  plug.statusOf('switch:0')!.apower = 87.5;
  assert.match(await run('get', 'switch-0-apower'), '87.5');

  assert.match(await run('restart'), 'restarted: its uptime is');
  assert.match(await run('update'), 'updated from 1.4.4 to 1.5.0');
  await hasVersion('1.5.0');
  assert.equal(
    plug.methods.filter((each) => /Toggle|Reboot|\.Update/.test(each)),
    ['Switch.Toggle', 'Shelly.Reboot', 'Shelly.Update'],
  );
});

test('a battery device stays Ready between its wakes, and a job waits for the next', async (context) => {
  const login = await fleet.addDevice('cellar', { connectivity: { offlineAfter: '200ms' } });
  const sensor = shellyClient(context, login, thermometer());
  // So that only EndOfQueue ends a wake, however slow the machine is.
  sensor.timing.awakeMs = 600_000;
  sensor.connect();
  await peripheralsOf(fleet).reports(`cellar.${sensor.model.id}`, 'temperature-0-tc', '4.5');
  await fleet.when('edgedevices', 'cellar', ({ status }) => status.phase === 'Sleeping');

  const waiting = await runOn(fleet, 'kubernetes.io/hostname=cellar', 'get', 'temperature-0-tc');
  assert.match(waiting.stdout, 'it goes on when a device wakes');
  const [, job] = /Created FleetJob default\/(\S+)/.exec(waiting.stderr)!;
  assert.is(condition(await fleet.when('nodes', 'cellar', () => true), 'Ready').status, 'True');
  sensor.statusOf('temperature:0')!.tC = 5.5;
  sensor.wake();
  assert.match((await asOperator(fleet, 'job', 'follow', job!, '--wait')).stdout, /Succeeded[^]*5\.5/);
  await until('it to sleep again', () => !sensor.isConnected);
  assert.equal(sensor.methods, ['Shelly.GetDeviceInfo', 'Mqtt.EndOfQueue', 'Mqtt.EndOfQueue']);
});

test.run();
