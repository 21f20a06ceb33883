import { once } from 'node:events';
import * as assert from 'uvu/assert';
import { pathOf } from '../../src/kube/paths.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition } from '../support/objects.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import { BRIDGE_STATE, bridgeConfigs } from '../support/stock/bridge.ts';
import { connectAs, desire, runOn } from '../support/stock/fleet.ts';
import { Replay } from '../support/stock/replay.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('Home Assistant discovery');
let fleet: Fleet;
let peripherals: ReturnType<typeof peripheralsOf>;

test.before(async (context) => {
  fleet = await startFleet(context);
  peripherals = peripheralsOf(fleet);
});

test('ESPHome becomes a Node and a Peripheral, takes a desired value, and proves its restart', async (context) => {
  const login = await fleet.addDevice('boiler', { node: { labels: { kind: 'boiler' } } });
  const name = 'boiler.020000abcdef';
  const replay = new Replay(context, login, 'esphome');
  await replay.play();
  const { spec, status } = await peripherals.reports(name, 'temperature', '22');
  const names = (items: any[]) => items.map((each) => each.name);
  assert.equal(names(spec.properties), ['temperature', 'door', 'pump', 'setpoint']);
  assert.equal(names(spec.operations), ['restart']);
  assert.is(status.properties[0].unit, '°C');
  await fleet.when('nodes', 'boiler', ({ status }) => status.nodeInfo.kernelVersion.startsWith('dev (Jan'));

  await desire(fleet, name, 'pump', 'true');
  await replay.receive();
  await fleet.when('peripherals', name, (each) => condition(each, 'Applied')?.status === 'True');
  // The rest of the recorded writes, and a request that we never send. Then its link is cut, and it comes back.
  for (let skipped = 0; skipped < 4; skipped++) await replay.skip();
  await peripherals.reports(name, 'setpoint', '21.5');

  const restart = runOn(fleet, 'kind=boiler', 'restart');
  await replay.receive();
  const rebooted = new Replay(context, login, 'esphome');
  await rebooted.play();
  const { code, stdout, stderr } = await restart;
  assert.is(code, 0, stdout + stderr);
  assert.match(stdout, 'It has said goodbye, and is online again.');
  const presses = [...replay.received, ...rebooted.received].filter(({ text }) => text === 'PRESS');
  assert.is(presses.length, 1);
});

test("rtl_433's discovery script hears it, and its first reading is kept", async (context) => {
  const replay = new Replay(context, await fleet.addDevice('radio'), 'rtl_433');
  await replay.play();
  await replay.receive(({ ms }) => ms > 7000);
  const peripheral = await peripherals.reports('radio.prologue-th-9-1-165', 'prologue-th-9-1-165-h', '45');
  assert.is(reported(peripheral, 'prologue-th-9-1-165-t'), '21.5');
  assert.is(reported(peripheral, 'prologue-th-9-1-165-b'), '100');
});

test(
  'a bridge describes 500 devices once, and they survive a reconnect and a restart of the gateway',
  async (context) => {
    const login = await fleet.addDevice('zigbee');
    const connect = async () => {
      const client = await connectAs(context, login);
      await client.subscribeAsync('zigbee2mqtt/+/set');
      await client.publishAsync(BRIDGE_STATE, '{"state":"online"}');
      return client;
    };
    const uids = async () => {
      const { items } = await fleet.admin.get<any>(pathOf('peripherals', { namespace: 'default' }));
      const own = items.filter(({ spec }: any) => spec.deviceName === 'zigbee');
      return own.map(({ metadata }: any) => metadata.uid);
    };

    const first = await connect();
    // Not retained, so that only the gateway's own record can bring them back.
    for (const { topic, payload } of bridgeConfigs(500)) await first.publishAsync(topic, payload);
    await fleet.when('peripherals', 'zigbee.plug-500', Boolean, 240_000);
    await until('501 Peripherals', async () => (await uids()).length === 501, { timeoutMs: 240_000 });
    const before = await uids();
    await fleet.when('nodes', 'zigbee', ({ status }) => status.nodeInfo.osImage === 'Acme Bridge');

    await first.endAsync();
    const second = await connect();
    await second.publishAsync('zigbee2mqtt/Plug 1', '{"power":7}');
    await fleet.when('peripherals', 'zigbee.plug-1', (each) => reported(each, 'power') === '7', 240_000);

    await fleet.gateway.stop();
    await fleet.startGateway();
    const third = await connect();
    const command = once(third as any, 'message');
    await third.publishAsync('zigbee2mqtt/Plug 500', '{"power":9,"state":"OFF"}');
    await fleet.when('peripherals', 'zigbee.plug-500', (each) => reported(each, 'power') === '9', 240_000);
    await desire(fleet, 'zigbee.plug-500', 'switch', 'true');
    assert.equal((await command).slice(0, 2).map(String), ['zigbee2mqtt/Plug 500/set', 'ON']);
    assert.equal(await uids(), before);
  },
  { timeoutMs: 600_000 },
);

test.run();
