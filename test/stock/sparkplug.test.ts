import { newClient } from 'sparkplug-client';
import * as assert from 'uvu/assert';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition } from '../support/objects.ts';
import { reported } from '../support/peripherals.ts';
import { desire, runOn } from '../support/stock/fleet.ts';
import { suite } from '../support/suite.ts';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite("Sparkplug, with Eclipse's sparkplug-client");
const OVEN = 'plc.line1-oven';
const STATE = 'spBv1.0/STATE/scada';
let fleet: Fleet;
let link: TcpProxy;
let plc: ReturnType<typeof startPlc>;

/** The program of a PLC that waits for its primary host, around the library. */
function startPlc(login: { serverUrl: string; username: string; password: string }) {
  const state = { client: undefined as any, boots: 0, rebirths: 0, temp: 21.1, setpoint: 180 };
  const setpoint = () => ({ alias: 2, type: 'Float', value: state.setpoint });
  const publish = (verb: string, metrics: object[], options?: object) =>
    state.client[`publishDevice${verb}`]('Oven', { timestamp: Date.now(), metrics }, options);

  function births() {
    const metrics = [
      { name: 'Node Control/Rebirth', type: 'Boolean', value: false },
      { name: 'Node Control/Reboot', type: 'Boolean', value: false },
      { name: 'Properties/Hardware Model', type: 'String', value: 'PLC 5' },
      { name: 'Properties/FW', type: 'String', value: '2.1' },
    ];
    state.client.publishNodeBirth({ timestamp: Date.now(), metrics });
    const properties = { engUnit: { type: 'String', value: '°C' } };
    publish('Birth', [
      { name: 'Inputs/Temp', alias: 1, type: 'Float', value: state.temp, properties },
      { name: 'Outputs/Setpoint', ...setpoint() },
      { name: 'Offset', alias: 3, type: 'Int8', value: -5 },
      { name: 'Count', alias: 4, type: 'UInt32', value: 4_000_000_000 },
    ]);
  }

  function boot() {
    const client: any = newClient({
      ...login,
      groupId: 'Plant',
      edgeNode: 'Line1',
      clientId: 'line1',
      keepalive: 60,
    });
    Object.assign(state, { client, boots: state.boots + 1, setpoint: 180 });
    client.on('error', () => {});
    client.on('birth', () => {
      client.removeAllListeners('hostOnline').once('hostOnline', births);
      client.subscribeTopic(STATE);
    });
    // The library takes every payload for protobuf, so STATE is read before it.
    const [dispatch] = client.client.listeners('message');
    client.client.removeAllListeners('message').on('message', (topic: string, payload: Buffer) => {
      if (topic !== STATE) dispatch(topic, payload);
      else if (JSON.parse(String(payload)).online) client.emit('hostOnline');
    });
    client.on('dcmd', (_: string, { metrics: [{ alias, value }] }: any) => {
      if (Number(alias) === 2) state.setpoint = value;
      publish('Data', [setpoint()]);
    });
    client.on('ncmd', ({ metrics: [{ name, value }] }: any) => {
      if (value && name === 'Node Control/Reboot') return client.client.end(true, boot);
      if (value && name === 'Node Control/Rebirth') state.rebirths++;
      births();
    });
  }

  boot();
  return Object.assign(state, { publish, births });
}

const reports = (property: string, value: string) =>
  fleet.when(
    'peripherals',
    OVEN,
    (oven) => oven.status?.state === 'Connected' && reported(oven, property) === value,
  );

test.before(async (context) => {
  fleet = await startFleet(context);
  link = await startProxy(context, fleet.ports.mqtt);
  const { username, password } = await fleet.addDevice('plc', { node: { labels: { kind: 'plc' } } });
  plc = startPlc({ serverUrl: `mqtt://127.0.0.1:${link.port}`, username, password });
  context.defer(() => plc.client.client.end(true));
});

test('after STATE it is a Node with its model, and its device a Peripheral with values', async () => {
  const { status } = await fleet.when('nodes', 'plc', (node) => node.status.nodeInfo.kernelVersion === '2.1');
  assert.is(status.nodeInfo.osImage, 'PLC 5');
  const { spec } = await fleet.when('peripherals', 'plc.line1', (each) => each.spec.operations.length > 0);
  assert.equal(spec.operations.map(({ name }: any) => name).sort(), [
    'node-control-rebirth',
    'node-control-reboot',
  ]);
  const oven = await reports('inputs-temp', '21.1');
  assert.equal(
    [oven.metadata.labels['motelet.dev/discovered'], oven.status.properties[0].unit],
    ['true', '°C'],
  );
  assert.equal([reported(oven, 'offset'), reported(oven, 'count')], ['-5', '4000000000']);
  await fleet.patch('peripherals', OVEN, { spec: { reportInterval: '1s' } });
  plc.publish('Data', [{ alias: 1, type: 'Float', value: 22.5 }], { compress: true, algorithm: 'GZIP' });
  await reports('inputs-temp', '22.5');
  assert.is(plc.rebirths, 0);
});

test('a desired value is written, and is applied although a Float rounds it', async () => {
  await desire(fleet, OVEN, 'outputs-setpoint', '200.123456789');
  const oven = await reports('outputs-setpoint', '200.123456789');
  assert.equal([plc.setpoint, condition(oven, 'Applied').status], [Math.fround(200.123456789), 'True']);
});

test('a gap in seq gives a rebirth, which brings the lost value', async () => {
  plc.temp = 23;
  plc.client.incrementSeqNum();
  plc.publish('Data', [{ alias: 3, type: 'Int8', value: -5 }]);
  await reports('inputs-temp', '23');
  assert.is(plc.rebirths, 1);
});

test('after a cut link the same Peripheral has the new value', async () => {
  const { metadata } = await fleet.get('peripherals', OVEN);
  link.cut();
  await until('the client to notice', () => !plc.client.connected);
  plc.temp = 24;
  link.restore();
  assert.is((await reports('inputs-temp', '24')).metadata.uid, metadata.uid);
});

test('a DDEATH makes its Peripheral Errored until the next birth', async () => {
  plc.publish('Death', []);
  const { status } = await fleet.when('peripherals', OVEN, (oven) => oven.status.state === 'Errored');
  assert.is(status.message, 'its edge node says that it is offline');
  plc.births();
  await reports('inputs-temp', '24');
});

test('motelet run restarts it once, the desired value returns, and an update is refused', async () => {
  const restart = await runOn(fleet, 'kind=plc', 'restart');
  assert.is(restart.code, 0, restart.stdout + restart.stderr);
  assert.match(restart.stdout, 'a link that dropped after the command would look the same');
  assert.is(plc.boots, 2);
  await until('the setpoint to be written again', () => plc.setpoint > 200);
  const update = await runOn(fleet, 'kind=plc', 'update');
  assert.is.not(update.code, 0);
  assert.match(update.stdout + update.stderr, 'the dialect sparkplug has no update');
});

test.run();
