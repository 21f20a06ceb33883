import { readFileSync } from 'node:fs';
import mqtt from 'mqtt';
import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import type { Login } from '../support/fleet.ts';
import { scraperFor } from '../support/idle-link.ts';
import { gitOf, manifest } from '../support/manifests.ts';
import { commandsOf, example } from '../support/manual.ts';
import { run } from '../support/motelet.ts';
import { condition, ending, isReady } from '../support/objects.ts';
import { operatorOf } from '../support/operator.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { requirePrograms } from '../support/programs.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('small devices');
const SCRIPT = 'deploy/examples/shell-device.sh';
const OWN = { connector: { method: 'my-own' } };
let fleet: SecureFleet;
let peripherals: ReturnType<typeof peripheralsOf>;

test.before(async (context) => {
  requirePrograms('mosquitto_sub', 'mosquitto_pub', 'jq');
  fleet = await startSecureFleet(context, { gateway: ['--tls-name=127.0.0.1'] });
  peripherals = peripheralsOf(fleet);
});

/** Runs every job at once, and reports each desired value as reached. */
async function jsonDevice(
  { defer }: Context,
  { url, username, password, topicNamespace }: Login,
  status: object = {},
) {
  const client = await mqtt.connectAsync(url, { username, password, reconnectPeriod: 0 });
  const commands: any[] = [];
  const send = (message: object | string) =>
    client.publish(
      `${topicNamespace}/json/msg`,
      typeof message === 'string' ? message : JSON.stringify(message),
    );
  defer(() => client.end(true));
  client
    .on('error', () => {})
    .on('message', (_, bytes) => {
      const command = JSON.parse(String(bytes));
      const { kind, sid, body } = command;
      commands.push(command);
      if (kind === 'NODE_INFO_GET') send({ kind: 'NODE_STATUS', sid, body: status });
      if (kind === 'EXEC') send({ kind: 'DATA', sid, text: body.command.at(-1) });
      if (kind === 'PERIPHERAL_LIST') send({ kind: 'PERIPHERAL_STATUS_LIST', sid });
      const properties = Object.fromEntries(
        body?.properties?.map(({ name, desired }: any) => [name, desired]) ?? [],
      );
      if (kind === 'PERIPHERAL_ENSURE')
        send({ kind: 'PERIPHERAL_STATUS', sid, body: { name: body.name, state: 'connected', properties } });
    });
  await client.subscribeAsync(`${topicNamespace}/json/cmd`);
  return {
    client,
    send,
    commands,
    got: (kind: string) => until(`a ${kind}`, () => commands.find((each) => each.kind === kind)),
  };
}

test("the manual's shell script is a device that runs a Job and has a sensor", async (context) => {
  assert.is(example('shell-device', '#!/bin/sh'), readFileSync(SCRIPT, 'utf8'));
  const { shell, start } = operatorOf(fleet);
  const ourGateway = { 'gateway.example.com': '127.0.0.1', '8883': new URL(fleet.urls.mqtts).port };
  const linesWith = (more = {}) =>
    commandsOf(example('shell-device', 'device add', { ...ourGateway, ...more }));
  const [add, showCa] = linesWith();
  const [, password] = /^ +password +(\S+)/m.exec(await shell(`${add}; ${showCa}; cp ${SCRIPT} .`))!;
  await fleet.when('edgedevices', 'shell-1', ({ status }) => status);
  const [, , storePassword, script] = linesWith({ PASSWORD: password });
  await shell(storePassword!);
  const device = start(context, script!);
  await fleet.nodeReady('shell-1');
  assert.match(
    await shell(example('shell-device', 'hello-job')),
    /^Hello from shell-1,[^]*Connected +load=\d+\.\d+/m,
  );
  await fleet.runPod('failing', 'shell-1', 'printf "%s\\n" "a \\"b\\" \\\\c"; exit 3');
  assert.is(ending(await fleet.podPhase('failing', 'Failed')).exitCode, 3);
  assert.is((await fleet.kubectl(['logs', 'failing'])).stdout, 'a "b" \\c\n');
  await peripherals.add('second-cpu', 'shell-1', OWN);
  assert.match((await peripherals.inState('second-cpu', 'Errored')).status.message, 'only sensor');
  await fleet.kubectl(['delete', 'peripherals', 'shell-1-load']);
  await peripherals.inState('second-cpu', 'Connected');
  assert.is(device.logTail(), '');
});

test('JSON is read as people write it, and what cannot be read is answered with its field', async (context) => {
  const status = {
    system_info: { OS: 'zephyr', arch: 'armv7' },
    capacity: { cpuCount: '1', memory_bytes: 65536 },
    conditions: { ready: 1, disk: 'healthy' },
  };
  const device = await jsonDevice(context, await fleet.addDevice('tiny'), status);
  const node = await fleet.nodeReady('tiny');
  assert.equal([node.status.nodeInfo.operatingSystem, node.status.capacity.memory], ['zephyr', '64Ki']);
  assert.equal(device.commands[0].body, { kind: 'ALL' });
  device.send('\uFEFF{"kind":11,"body":{"extInfo":{"target":"label","target_key":"floor","value":3}}}\r\n');
  await fleet.when('nodes', 'tiny', ({ metadata }) => metadata.labels.floor === '3');
  device.send({ kind: 'NODE_STATUS', body: { capacity: { cpuCount: 'four' } } });
  assert.equal((await device.got('BAD_MESSAGE')).body, {
    field: 'body.capacity.cpuCount',
    message: 'body.capacity.cpuCount: expected a whole number from 0 to 18446744073709551615',
  });
  assert.ok(device.client.connected);
});

test('a JSON device has the same permissions and limits: its own topics, its own login, and no flood', async (context) => {
  const login = await fleet.addDevice('bounded');
  const other = await fleet.addDevice('neighbour');
  const device = await jsonDevice(context, login);
  await fleet.nodeReady('bounded');
  const flags = [
    '-h',
    '127.0.0.1',
    '-p',
    String(fleet.ports.mqtt),
    '-q',
    '1',
    '-u',
    other.username,
    '-P',
    other.password,
  ];
  const report = JSON.stringify({ kind: 'NODE_STATUS', body: { noSuchField: 1 } });
  await run('mosquitto_pub', [...flags, '-t', `${login.topicNamespace}/json/msg`, '-m', report]);
  await fleet.when(
    'edgedevices',
    'neighbour',
    ({ status }) => status.connection.lastRefusal.reason === 'WrongTopic',
  );
  const publisher = await mqtt.connectAsync(login.url, {
    username: login.username,
    password: login.password,
    reconnectPeriod: 0,
  });
  context.defer(() => publisher.end(true));
  publisher.on('error', () => {}).publish(`${login.topicNamespace}/json/msg`, '{"kind":"nonsense"}');
  assert.is((await device.got('BAD_MESSAGE')).body.field, 'kind');
  for (let count = 0; count < 5000; count++) device.send('not JSON');
  await fleet.when(
    'edgedevices',
    'bounded',
    ({ status }) => status.connection.lastRefusal?.reason === 'MessageRate',
  );
  await until('both its connections to end', () => !device.client.connected && !publisher.connected);
});

test('values that a device sends a hundred times a second cost no write before the interval, and are all in its metrics', async (context) => {
  const device = await jsonDevice(context, await fleet.addDevice('chatty'));
  await peripherals.add('gyro', 'chatty', {
    ...OWN,
    reportInterval: '1h',
    properties: [
      { name: 'x', desired: '0' },
      { name: 'y', desired: '0' },
    ],
  });
  const { metadata } = await peripherals.reports('gyro', 'y', '0');
  await fleet.patch('peripherals', 'gyro', { spec: { properties: [{ name: 'x' }] } });
  const before = await fleet.when(
    'peripherals',
    'gyro',
    ({ status }) => status.observedGeneration > metadata.generation && status.properties.length === 1,
  );
  for (let x = 1; x <= 3000; x++)
    device.send({ kind: 'PERIPHERAL_STATUS', body: { name: 'gyro', properties: { x } } });
  const scrape = await scraperFor(fleet);
  await until('the last value', async () =>
    (await scrape('/metrics/nodes/chatty/device')).includes('{peripheral="gyro",property="x"} 3000\n'),
  );
  assert.is(
    (await fleet.get('peripherals', 'gyro')).metadata.resourceVersion,
    before.metadata.resourceVersion,
  );
  device.send({
    kind: 'PERIPHERAL_STATUS',
    body: { name: 'gyro', state: 'ERRORED', message: 'bus\u001b[2J fault' },
  });
  assert.not.match((await peripherals.inState('gyro', 'Errored')).status.message, '\u001b');
});

test('a device can report only its own peripherals, and what it discovers adds up', async (context) => {
  const device = await jsonDevice(context, await fleet.addDevice('greedy'));
  await peripherals.add('anothers', 'elsewhere', OWN);
  await peripherals.add('own', 'greedy', OWN);
  await peripherals.inState('own', 'Connected');
  const found = (from: number) =>
    Array.from({ length: 30 }, (_, index) => ({
      id: `tty-${from + index}`,
      class: 'tty',
      connector: { method: 'my-own' },
    }));
  const count = async () =>
    (
      await fleet.admin.get<any>(
        '/apis/motelet.dev/v1alpha1/peripherals?labelSelector=motelet.dev/discovered',
      )
    ).items.length;
  device.send({
    kind: 'PERIPHERAL_STATUS_LIST',
    body: { peripherals: [{ name: 'anothers', state: 'CONNECTED' }], discovered: found(0) },
  });
  await until('the first thirty', async () => (await count()) === 30);
  device.send({ kind: 'PERIPHERAL_STATUS_LIST', body: { discovered: found(30) } });
  await until('the next thirty', async () => (await count()) === 60);
  assert.is((await fleet.get('peripherals', 'anothers')).status.state, 'Pending');
});

test('a list that fails is asked for again, and so is a peripheral that fails later', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('fickle'));
  const count = (kind: number) => device.commands.filter((each) => each.kind === kind).length;
  const report = (sid: number, state: number) =>
    device.send({
      kind: Msg.PERIPHERAL_STATUS,
      sid,
      complete: true,
      payload: wire.PeripheralStatusMsg.encode({ name: 'valve', state }).finish(),
    });
  const { CONNECTED, ERRORED } = wire.PeripheralStatusMsg.State;
  device.onCommand = ({ kind, sid }) => {
    if (kind === Cmd.PERIPHERAL_ENSURE) report(sid, CONNECTED);
    if (kind === Cmd.PERIPHERAL_DELETE)
      device.send({ kind: Msg.PERIPHERAL_STATUS_LIST, sid, complete: true });
    if (kind !== Cmd.PERIPHERAL_LIST) return;
    if (count(kind) > 1) device.send({ kind: Msg.PERIPHERAL_STATUS_LIST, sid, complete: true });
    else device.fail(sid, { description: 'busy' });
  };
  await device.connect();
  await peripherals.add('valve', 'fickle', OWN);
  await peripherals.inState('valve', 'Connected');
  report(0, ERRORED);
  await until('another ensure', () => count(Cmd.PERIPHERAL_ENSURE) === 2);
  assert.is(count(Cmd.PERIPHERAL_LIST), 2);
});

test('a discovered peripheral follows its device file, until an operator changes its target', async (context) => {
  const device = await jsonDevice(context, await fleet.addDevice('hub'));
  const plugIn = (target: string) =>
    device.send({
      kind: 'PERIPHERAL_STATUS_LIST',
      body: {
        discovered: ['edited', 'applied', 'left'].map((id) => ({
          id,
          connector: { method: 'device', target },
          class: 'tty',
        })),
      },
    });
  const hasTarget = (name: string, target: string) =>
    fleet.when('peripherals', name, ({ spec }) => spec.connector.target === target);
  await peripherals.add('hub-own', 'hub', OWN);
  await peripherals.inState('hub-own', 'Connected');
  plugIn('/dev/ttyUSB0');
  await hasTarget('hub.left', '/dev/ttyUSB0');
  await fleet.patch('peripherals', 'hub.edited', { spec: { connector: { target: '/dev/mine' } } });
  await fleet.when('peripherals', 'hub.edited', ({ status }) => status?.observedGeneration === 2);
  const { spec } = await fleet.get('peripherals', 'hub.applied');
  const inGit = manifest('Peripheral', 'hub.applied', { ...spec, class: 'serial' });
  await gitOf(fleet).apply([], inGit);
  await fleet.when('peripherals', 'hub.applied', ({ status }) => status?.observedGeneration === 2);
  plugIn('/dev/ttyUSB1');
  await hasTarget('hub.left', '/dev/ttyUSB1');
  assert.is((await fleet.get('peripherals', 'hub.edited')).spec.connector.target, '/dev/mine');
  await gitOf(fleet).assertInSync([], inGit);
});

test('an arhat with extensions on, which crashes at an ensure, is sent none', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('fragile'));
  device.onCommand = ({ kind, sid }) => {
    if (kind === Cmd.PERIPHERAL_LIST) device.send({ kind: Msg.PERIPHERAL_STATUS_LIST, sid, complete: true });
    if (kind === Cmd.PERIPHERAL_DELETE) device.fail(sid, { description: 'no names' });
    if (kind === Cmd.EXEC) device.send({ kind: Msg.DATA, sid, complete: true });
  };
  for (const name of ['poison', 'after-reconnect']) {
    await device.connect();
    await peripherals.add(name, 'fragile', OWN);
    assert.match((await peripherals.inState(name, 'Errored')).status.message, 'arhat');
  }
  await fleet.runPod('survivor', 'fragile', 'true');
  await fleet.podPhase('survivor', 'Succeeded');
  assert.not(device.commands.some(({ kind }) => kind === Cmd.PERIPHERAL_ENSURE));
});

test('a device that sleeps stays Ready, also through a new gateway; its job and desired value wait for the wake', async (context) => {
  const login = await fleet.addDevice('battery', { connectivity: { offlineAfter: '100ms' } });
  async function wakeAndSleep() {
    const device = await jsonDevice(context, login, { wakeIntervalSeconds: 3600 });
    await device.got('NODE_INFO_GET');
    device.send({ kind: 'STATE', body: { kind: 'SLEEPY' } });
    await device.got('SLEEP');
    await fleet.when('edgedevices', 'battery', ({ status }) => status.phase === 'Sleeping');
    return device.commands.map(({ kind }) => kind);
  }
  await wakeAndSleep();
  const ready = condition(await fleet.nodeReady('battery'), 'Ready');
  await fleet.gateway.stop();
  await fleet.startGateway(['--restart-grace=0s']);
  await fleet.runPod('overnight', 'battery', 'output');
  await peripherals.add('sprinkler', 'battery', { ...OWN, properties: [{ name: 'on', desired: 'true' }] });
  await fleet.when('pods', 'overnight', ({ status }) => status.reason === 'DeviceSleeping');
  assert.match((await fleet.kubectl(['exec', 'battery', '--', 'true'])).stderr, 'is asleep');
  const kinds = await wakeAndSleep();
  assert.equal(
    [kinds.includes('EXEC'), kinds.includes('PERIPHERAL_ENSURE'), kinds.at(-1)],
    [true, true, 'SLEEP'],
  );
  await fleet.podPhase('overnight', 'Succeeded');
  assert.is((await peripherals.reports('sprinkler', 'on', 'true')).status.state, 'Connected');
  assert.equal(condition(await fleet.get('nodes', 'battery'), 'Ready'), ready);
});

test('a wake that is missed is reported', async (context) => {
  const device = await jsonDevice(
    context,
    await fleet.addDevice('flat', { connectivity: { offlineAfter: '100ms', wakeInterval: '1s' } }),
  );
  await fleet.nodeReady('flat');
  device.client.end();
  assert.match(
    condition(await fleet.when('nodes', 'flat', (node) => !isReady(node)), 'Ready').message,
    /did not wake by 20/,
  );
  await fleet.event('flat', 'MissedWake');
  await fleet.when(
    'edgedevices',
    'flat',
    ({ status }) => status.phase === 'Unknown' && status.connection.lastDisconnect.reason === 'MissedWake',
  );
});

test.run();
