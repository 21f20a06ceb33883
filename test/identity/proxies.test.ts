import '../support/own-network.ts';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { startChild } from '../../src/dev/child.ts';
import { CLUSTER_ADDRESS, GATEWAY_ADDRESS, hasOwnNetwork } from '../support/own-network.ts';
import { requirePrograms } from '../support/programs.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('proxies and balancers');
const BALANCER = '127.0.0.7';
const PROXY = 'gate:se%40same@127.0.0.1:3128';
let fleet: SecureFleet;

async function serve(
  { defer }: Context,
  [command = '', ...flags]: string[],
  config: string,
  [host, port]: [string, number],
) {
  const file = join(fleet.directory, `${command}.conf`);
  writeFileSync(file, `${config}\n`);
  const child = startChild({ name: command, command, args: [...flags, file], logFile: `${file}.log` });
  defer(() => child.stop(500));
  await until(`${command} to listen`, async () => {
    const socket = connect(port, host);
    return once(socket, 'connect').finally(() => socket.destroy());
  });
  return () => readFileSync(`${file}.log`, 'utf8');
}

test.before(async (context) => {
  requirePrograms('haproxy', 'tinyproxy');
  if (!hasOwnNetwork)
    throw new MissingProgramError('it takes root, unshare and ip to have a port 443 of our own');
  const listen = [`--listen=wss://${GATEWAY_ADDRESS}:443`, '--listen=ws://127.0.0.1:80'];
  fleet = await startSecureFleet(context, { gateway: [...listen, `--proxy-protocol-from=${BALANCER}/32`] });
});

test('the agent joins and works over wss on port 443 and over mqtts, through an HTTP proxy with a password', async (context) => {
  const proxyLog = await serve(
    context,
    ['tinyproxy', '-d', '-c'],
    'Port 3128\nListen 127.0.0.1\nBasicAuth gate sesame',
    ['127.0.0.1', 3128],
  );
  const token = await fleet.createToken(`--url=wss://${GATEWAY_ADDRESS}`);
  const refused = fleet.agentNamed(context, 'refused');
  refused.start([`--join=${token}`, `--proxy=http://${PROXY}`]);
  await refused.logs(/the proxy 127.0.0.1:3128 does not connect us to 10.200.0.1:443: status 40[17]/);
  assert.not.match(refused.logText(), /se(%40|@)same/);
  const proxy = 'gate:sesame@127.0.0.1:3128';
  fleet
    .agentNamed(context, 'office', { through: ['env', `https_proxy=${proxy}`, 'no_proxy=.example'] })
    .start([`--join=${token}`, '--name=office']);
  fleet
    .agentNamed(context, 'plant')
    .start([`--join=${await fleet.createToken()}`, '--name=plant', `--proxy=http://${proxy}`]);
  for (const node of ['office', 'plant'])
    await until(
      'exec to work',
      async () => (await fleet.kubectl(['exec', node, '--', 'echo', 'hi'])).stdout === 'hi\n',
    );
  assert.match(proxyLog(), /Established connection to host "10.200.0.1"/);
  assert.match(proxyLog(), /Established connection to host "127.0.0.1"/);
});

test("behind a listed balancer the gateway knows each device's own address, on every kind of listener", async (context) => {
  const portOf = (url: string) => new URL(url).port;
  const backends = {
    mqtts: portOf(fleet.urls.mqtts),
    wss: portOf(fleet.urls.wss),
    mqtt: fleet.ports.mqtt,
    ws: 80,
  };
  const routes = Object.entries(backends).flatMap(([scheme, port]) =>
    ['send-proxy', 'send-proxy-v2'].map((option) => ({ scheme, port, option, name: `${scheme}-${option}` })),
  );
  const sections = routes.map(
    ({ name, port, option }, index) =>
      `listen ${name}\n bind ${CLUSTER_ADDRESS}:${9000 + index}\n server gateway 127.0.0.1:${port} ${option} source ${BALANCER} check`,
  );
  await serve(
    context,
    ['haproxy', '-db', '-f'],
    [
      'global\n maxconn 100\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 5m\n timeout server 5m',
      ...sections,
    ].join('\n'),
    [CLUSTER_ADDRESS, 9000],
  );
  for (const [index, { scheme, name }] of routes.entries()) {
    const url = `${scheme}://${CLUSTER_ADDRESS}:${9000 + index}`;
    if (/^(mqtts|wss)/.test(scheme)) await fleet.join(context, name, await fleet.createToken(`--url=${url}`));
    else await new WireDevice(context, { ...(await fleet.addDevice(name)), url }).connect();
    const { status } = await fleet.when('edgedevices', name, (device) => device.status?.connection.address);
    assert.is(status.connection.address, CLUSTER_ADDRESS);
  }
  assert.is(await fleet.metric('motelet_bad_input_total', /BadProxyHeader/), 0);
});

test('nobody else is believed about an address, and a listed balancer must say one', async () => {
  async function send(localAddress: string, text: string) {
    const socket = connect({ host: '127.0.0.1', port: fleet.ports.mqtt, localAddress }).on('error', () => {});
    socket.resume().write(text);
    await new Promise((resolve) => socket.once('close', resolve));
  }
  await send('127.0.0.8', 'PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n');
  await send(BALANCER, '\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00');
  const senderOf = (kind: string) => fleet.gateway.logged().find((line) => line.kind === kind)?.sender;
  await until(
    'both in the log',
    () => senderOf('MalformedPacket') === '127.0.0.8' && senderOf('BadProxyHeader') === BALANCER,
  );
});

test.run();
