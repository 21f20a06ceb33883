import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { TasmotaPlug } from '../../devices/simulator/tasmota/plug.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { condition, isReady } from '../support/objects.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import { desire } from '../support/stock/fleet.ts';
import { SITE_LOGIN, startSiteBroker, type SiteBroker } from '../support/stock/site-broker.ts';
import { suite } from '../support/suite.ts';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite("stock devices on a site's broker, through our agent");
const PLUG = 'box.tasmota-c0ffee';
let fleet: Fleet;
let peripherals: ReturnType<typeof peripheralsOf>;
let broker: SiteBroker;
let tank: Awaited<ReturnType<SiteBroker['tank']>>;
let plug: TasmotaPlug;
let link: TcpProxy;
let agent: ReturnType<Fleet['startAgent']>;

const run = (...args: string[]) =>
  motelet(['peripheral', 'run', `--kubeconfig=${fleet.plane.kubeconfig}`, ...args]);

async function apply(words: string, replacements?: Record<string, string>) {
  const manifest = parse(example('site-broker', words, replacements));
  await fleet.create('peripherals', manifest.metadata.name, manifest);
}

test.before(async (context) => {
  broker = await startSiteBroker(context);
  fleet = await startFleet(context);
  peripherals = peripheralsOf(fleet);
  tank = await broker.tank();
  plug = new TasmotaPlug({ url: broker.url, ...SITE_LOGIN, secondMs: 50 });
  plug.firmware.powerOn();
  context.defer(() => plug.firmware.powerOff());
  const login = await fleet.addDevice('box', { connectivity: { offlineAfter: '200ms' } });
  link = await startProxy(context, fleet.ports.mqtt);
  agent = fleet.startAgent(context, { ...login, url: `mqtt://127.0.0.1:${link.port}` }, [
    '--allow=peripherals',
    `--peripheral-host=127.0.0.1:${broker.port}`,
  ]);
  const metadata = { labels: { 'motelet.dev/peripherals': 'true' } };
  await fleet.create('secrets', 'broker-login', { metadata, stringData: { password: SITE_LOGIN.password } });
  await apply('method: mqtt', { 'mqtt://192.168.1.2': broker.url });
  await fleet.when('pods', 'box', isReady);
});

test('a plug, a Home Assistant device and a plain topic become Peripherals of the box', async () => {
  await tank.say('shop/freezer/state', { temp: -18.5 }, true);
  await apply('method: plain');
  await peripherals.reports('freezer', 'celsius', '-18.5');
  const { metadata, spec } = await fleet.when('peripherals', PLUG, (each) => reported(each, 'power'));
  assert.is(metadata.labels['motelet.dev/discovered'], 'true');
  assert.equal([spec.connector.method, spec.connector.params], ['tasmota', { broker: 'shop-broker' }]);
  await peripherals.inState('box.tank', 'Connected');
  await tank.say('tank/level', '31');
  const { status } = await peripherals.reports('box.tank', 'level', '31');
  assert.is(status.properties.find(({ name }: any) => name === 'level').unit, 'cm');
});

test('a press says that it was sent, and a restart is proved', async () => {
  assert.match((await run('box.tank', 'flush')).stdout, /^sent;/);
  await until('the press', () => tank.heard.includes('tank/flush/set PRESS'));
  const { bootedAt } = plug.firmware.state;
  const { code, stderr } = await run(PLUG, 'restart');
  assert.is(code, 0, stderr);
  assert.is.not(plug.firmware.state.bootedAt, bootedAt);
});

test('a desired value is restored without the link, after the plug has restarted and after the agent has', async () => {
  const { firmware } = plug;
  const isOn = () => firmware.state.power[0];
  function powerCut() {
    firmware.powerOff();
    firmware.state.power[0] = false;
  }
  await desire(fleet, PLUG, 'power', 'true');
  await peripherals.reports(PLUG, 'power', 'true');
  assert.ok(isOn());
  link.cut();
  await peripherals.inState(PLUG, 'Unknown');
  const watcher = await broker.client(['tele/+/LWT']);
  powerCut();
  await until('its will', () => watcher.heard.at(-1)?.endsWith('Offline'));
  firmware.powerOn();
  await until('the plug to be on again', isOn);
  await agent.kill();
  powerCut();
  firmware.powerOn();
  agent.start();
  await until('the plug to be on once more', isOn);
  link.restore();
  await fleet.when(
    'peripherals',
    PLUG,
    (each) => each.status.state === 'Connected' && condition(each, 'Applied').status === 'True',
  );
});

test('a broker that the owner has not allowed is not dialled, and a deleted one is named', async (context) => {
  const other = await startProxy(context, broker.port);
  await peripherals.add('annex', 'box', {
    connector: { method: 'mqtt', target: `mqtt://127.0.0.1:${other.port}` },
  });
  assert.match((await peripherals.inState('annex', 'Errored')).status.message, '--peripheral-host');
  assert.is(other.connections, 0);
  await fleet.remove('peripherals', 'shop-broker');
  await fleet.when('peripherals', 'box.tank', ({ status }) =>
    /there is no Peripheral "shop-broker"/.test(status.message),
  );
});

test.run();
