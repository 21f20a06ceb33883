import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import mqttPacket from 'mqtt-packet';
import * as assert from 'uvu/assert';
import { Endpoint } from '../../devices/client/endpoint.ts';
import { runUplink } from '../../devices/client/uplink.ts';
import { simulatedDevice } from '../../devices/simulator/simulated-device.ts';
import { CmdKind, decodeBody, encodeBody, wire } from '../../src/protocol/envelope.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { startMosquitto, type Mosquitto } from '../support/mosquitto.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { seededBytes } from '../support/seeded-bytes.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('large pods and floods, through Mosquitto');
const SIZE = 600_000;
let fleet: Fleet;
let broker: Mosquitto;
let logins: Record<string, Login>;
/** What has passed between the gateway and the broker. */
const seen = { connections: 0, largestPacket: 0, unsubscribed: [] as string[] };

async function startTap({ defer }: Context, port: number) {
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port, noDelay: true });
    seen.connections++;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      const parser = mqttPacket.parser().on('packet', (packet) => {
        seen.largestPacket = Math.max(seen.largestPacket, packet.length!);
        if (packet.cmd === 'unsubscribe') seen.unsubscribed.push(...packet.unsubscriptions);
      });
      from
        .on('data', (bytes) => parser.parse(bytes))
        .on('error', () => to.destroy())
        .pipe(to);
      defer(() => from.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return (server.address() as AddressInfo).port;
}

const content = (name: string) => seededBytes(SIZE, name);

function runWith(name: string, nodeName: string, script: string) {
  const volumeMounts = ['one', 'two'].map((each) => ({ name: each, mountPath: `/config/${each}` }));
  const volumes = ['one', 'two'].map((each) => ({ name: each, configMap: { name: each } }));
  return fleet.runPod(name, nodeName, '', { containers: [hostContainer(script, { volumeMounts })], volumes });
}

async function through(context: Context, login: Login) {
  const link = await startProxy(context, broker.ports.plain);
  return { link, login: { ...login, url: `mqtt://127.0.0.1:${link.port}` } };
}

test.before(async (context) => {
  broker = await startMosquitto(context);
  fleet = await startFleet(context);
  const all = await Promise.all(['agent', 'whole', 'flooder', 'quiet'].map((name) => fleet.addDevice(name)));
  logins = Object.fromEntries((await broker.admit(all)).map((login) => [login.name, login]));
  await fleet.gateway.stop();
  const port = await startTap(context, broker.ports.plain);
  const flags = broker.gatewayFlags
    .join(' ')
    .replace(/mqtts:\S+/, `mqtt://127.0.0.1:${port}`)
    .replace(/--broker-ca\S* \S+/, '');
  await fleet.startGateway([...flags.split(' ').filter(Boolean), '--broker-protocol=3.1.1']);
  for (const name of ['one', 'two'])
    await fleet.create('configmaps', name, { binaryData: { file: content(name).toString('base64') } });
  await until('its connection', () => fleet.gateway.logText().includes('connected to the broker'));
  seen.connections = 0;
});

test('a pod with two 600 kB ConfigMaps runs, in small packets, and a second one sends neither again', async (context) => {
  const { link, login } = await through(context, logins.agent!);
  fleet.startAgent(context, login, ['--allow=host,exec']);
  await fleet.when('pods', 'agent', isReady);
  const sum = createHash('sha256').update(content('one')).update(content('two')).digest('hex');
  for (const name of ['first', 'second']) {
    await runWith(
      name,
      'agent',
      'cd $MOTELET_VOLUMES/config; cat one/file two/file | sha256sum; exec sleep 1000',
    );
    await until('its sum', async () => (await fleet.kubectl(['logs', name])).stdout.startsWith(sum));
  }
  assert.ok(link.bytes.down < 1.1 * 2 * SIZE, `${link.bytes.down} bytes`);
  const copied = await fleet.kubectl(['exec', '-i', 'agent', '--', 'cat'], { input: 'x'.repeat(5_000_000) });
  assert.is(copied.stdout.length, 5_000_000);
  assert.ok(seen.largestPacket <= 65_536, `${seen.largestPacket} bytes`);
  assert.is(seen.connections, 0);
});

test('an agent that takes no slices gets such a pod in small packets too, and not twice after a cut', async (context) => {
  const { link, login } = await through(context, logins.whole!);
  const log = { info() {}, warn() {} };
  const started: string[] = [];
  const device = simulatedDevice({
    version: '0',
    isBasic: false,
    log,
    report: (message) => endpoint.report(message),
    onStart: (command) => started.push(command.at(-1)!),
  });
  const {
    [CmdKind.NODE_INFO_GET]: status,
    [CmdKind.POD_PUT]: put,
    [CmdKind.POD_LIST]: list,
  } = device.calls as any;
  let puts = 0;
  Object.assign(device.calls, {
    [CmdKind.NODE_INFO_GET]() {
      const message = decodeBody(wire.NodeStatusMsg, status().payload);
      message.agent!.capabilities = ['kill', 'credit', 'pods'];
      return { kind: Msg.NODE_STATUS, payload: encodeBody(wire.NodeStatusMsg, message) };
    },
    [CmdKind.POD_PUT](body: Uint8Array) {
      if (link.bytes.down > SIZE && link.connections === 1) link.reset();
      puts++;
      return put(body);
    },
  });
  const endpoint: Endpoint = new Endpoint(device, log);
  const stopping = new AbortController();
  const credentials = { login: () => ({ ...login, device: login.username }) };
  const running = runUplink(endpoint, { credentials, keepaliveSeconds: 60, log }, stopping.signal);
  context.defer(() => (stopping.abort(), running.then(() => device.close())));
  await fleet.when('pods', 'whole', isReady);
  await runWith('carried', 'whole', 'true');
  await fleet.podPhase('carried', 'Succeeded');
  assert.equal([started, link.connections, puts > 15], [['true'], 2, true]);
  assert.ok(link.bytes.down < 1.1 * 2 * SIZE, `${link.bytes.down} bytes`);
  assert.ok(seen.largestPacket <= 65_536, `${seen.largestPacket} bytes`);
  await until(
    'the staging pod to go',
    () => decodeBody(wire.PodReportsMsg, list(Buffer.alloc(0)).payload).reports.length === 1,
  );
  assert.is(seen.connections, 0);
});

test('a device that floods is not listened to for a while, and the others keep their links', async (context) => {
  const flooder = new WireDevice(context, logins.flooder!);
  const quiet = new WireDevice(context, logins.quiet!);
  for (const device of [flooder, quiet]) {
    (await device.connect()).report({});
    await fleet.nodeReady(device.login.name);
  }
  for (let count = 0; count < 5000; count++) flooder.send({ kind: Msg.NODE_STATUS, complete: true }, 0);
  await until('the gateway to stop listening', () =>
    seen.unsubscribed.includes('motelet/default/flooder/msg'),
  );
  quiet.report({ capacity: { cpuCount: 7 } });
  await fleet.when('nodes', 'quiet', ({ status }) => status.capacity.cpu === '7');
  flooder.status.capacity = { cpuCount: 9 };
  await fleet.when('nodes', 'flooder', ({ status }) => status.capacity.cpu === '9');
  assert.is(seen.connections, 0);
});

test.run();
