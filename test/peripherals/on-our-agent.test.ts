import { spawn } from 'node:child_process';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { scraperFor } from '../support/idle-link.ts';
import { example } from '../support/manual.ts';
import { requireModbusServer, startModbusServer } from '../support/modbus.ts';
import { motelet } from '../support/motelet.ts';
import { condition, isReady } from '../support/objects.ts';
import { operatorOf } from '../support/operator.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite('peripherals on our agent');
const files = scratchDirectory();
let fleet: Fleet;
let peripherals: ReturnType<typeof peripheralsOf>;

async function startDevice(context: Context, name: string) {
  const login = await fleet.addDevice(name, { connectivity: { offlineAfter: '100ms' } });
  const link = await startProxy(context, fleet.ports.mqtt);
  const flags = [
    '--allow=peripherals',
    '--peripheral-host=127.0.0.1',
    `--peripheral-path=${files}`,
    `--peripheral-program=mute=sleep 600`,
  ];
  const agent = fleet.startAgent(context, { ...login, url: `mqtt://127.0.0.1:${link.port}` }, flags);
  await fleet.nodeReady(name);
  return Object.assign(agent, { link });
}

test.before(async (context) => {
  requireModbusServer();
  requirePrograms('mosquitto', 'mosquitto_sub');
  fleet = await startFleet(context);
  peripherals = peripheralsOf(fleet);
  await startDevice(context, 'pi');
});

function put(name: string, text: string) {
  writeFileSync(join(files, `${name}.new`), text);
  renameSync(join(files, `${name}.new`), join(files, name));
  return { method: 'file', target: join(files, name) };
}

const setpoint = (desired: string) => ({
  properties: [{ name: 'setpoint', params: { address: '7', scale: '0.1' }, desired }],
});
const run = (kubeconfig: string, ...args: string[]) =>
  motelet(['peripheral', 'run', `--kubeconfig=${kubeconfig}`, ...args]);

test('a desired value reaches a Modbus register; of three that are set while the device is away, the last does', async (context) => {
  const server = await startModbusServer(context);
  const { link } = await startDevice(context, 'plc');
  const connector = { method: 'modbus', target: `tcp://127.0.0.1:${server.port}` };
  await peripherals.add('kettle', 'plc', { class: 'boiler', connector, ...setpoint('21.5') });
  await peripherals.reports('kettle', 'setpoint', '21.5');
  assert.is(await server.holding(7), 215);
  assert.match(
    (await fleet.kubectl(['get', 'peripherals', 'kettle'])).stdout,
    /kettle +plc +boiler +modbus +Connected +setpoint=21.5/,
  );
  link.cut();
  await peripherals.inState('kettle', 'Unknown');
  for (const value of ['1', '2', '3']) await fleet.patch('peripherals', 'kettle', { spec: setpoint(value) });
  await fleet.when('peripherals', 'kettle', (each) => condition(each, 'Applied').status === 'False');
  assert.is(await server.holding(7), 215);
  link.restore();
  await fleet.when('peripherals', 'kettle', (each) => condition(each, 'Applied').status === 'True');
  assert.is(await server.holding(7), 30);
});

test("a desired value is written again when its property's params are corrected", async (context) => {
  const server = await startModbusServer(context);
  const at = (address: string) => ({ properties: [{ name: 'level', params: { address }, desired: '9' }] });
  await peripherals.add('cistern', 'pi', {
    connector: { method: 'modbus', target: `tcp://127.0.0.1:${server.port}` },
    ...at('2'),
  });
  await peripherals.reports('cistern', 'level', '9');
  await fleet.patch('peripherals', 'cistern', { spec: at('3') });
  await until('the right register', async () => (await server.holding(3)) === 9);
  await fleet.kubectl(['delete', 'peripherals', 'cistern']);
});

test('a peripheral that goes away is Errored with the cause, and is given its value again when it returns, link or none', async (context) => {
  const server = await startModbusServer(context);
  const agent = await startDevice(context, 'cabinet');
  await peripherals.add('valve', 'cabinet', {
    connector: { method: 'modbus', target: `tcp://127.0.0.1:${server.port}` },
    ...setpoint('5'),
  });
  await peripherals.reports('valve', 'setpoint', '5');
  await server.stop();
  assert.match((await peripherals.inState('valve', 'Errored')).status.message, `127.0.0.1`);
  agent.link.cut();
  await agent.kill();
  await server.start();
  agent.start();
  await until('the register', async () => (await server.holding(7)) === 50);
  agent.link.restore();
  await peripherals.inState('valve', 'Connected');
});

test('one that hangs, one that talks nonsense and one that the owner forbids each say why, and hold no other up', async () => {
  const number = {
    sampleInterval: '20ms',
    reportInterval: '100ms',
    properties: [{ name: 'value', params: { type: 'number' } }],
  };
  await peripherals.add('hung', 'pi', {
    connector: { method: 'program', target: 'mute' },
    timeout: '200ms',
    properties: [{ name: 'value' }],
  });
  await peripherals.add('garbled', 'pi', { connector: put('garbled', 'n/a'), ...number });
  await peripherals.add('forbidden', 'pi', {
    connector: { method: 'file', target: join(scratchDirectory(), 'secret') },
    ...number,
  });
  await peripherals.add('sound', 'pi', { connector: put('sound', '1'), ...number });
  const causes = { hung: /answer/, garbled: /value: .*n\/a/, forbidden: /--peripheral-path/ };
  for (const [name, cause] of Object.entries(causes))
    assert.match((await peripherals.inState(name, 'Errored')).status.message, cause);
  put('sound', '2');
  await peripherals.reports('sound', 'value', '2');
  put('garbled', '3');
  await peripherals.reports('garbled', 'value', '3');
  await peripherals.inState('garbled', 'Connected');
});

test('a move within the dead band is in the metrics, and not in the status', async () => {
  const properties = [{ name: 'level', deadBand: 0.5 }];
  const spec = {
    sampleInterval: '20ms',
    reportInterval: '100ms',
    properties,
    metrics: [{ name: 'level', type: 'counter' }],
  };
  await peripherals.add('tank', 'pi', { connector: put('tank', '10'), ...spec });
  await peripherals.reports('tank', 'level', '10');
  put('tank', '10.4');
  const scrape = await scraperFor(fleet);
  const text = await until(
    'the reading',
    async () =>
      /.*property\{peripheral="tank",property="level"\} 10.4\n[^]*/.exec(
        await scrape('/metrics/nodes/pi/device'),
      )?.[0],
  );
  assert.match(
    text,
    '# TYPE motelet_peripheral_level counter\nmotelet_peripheral_level{peripheral="tank"} 10.4\n',
  );
  assert.is(reported(await fleet.get('peripherals', 'tank'), 'level'), '10');
  put('tank', '10.6');
  await peripherals.reports('tank', 'level', '10.6');
});

test("a 100 Hz sensor's readings go to a reporter on the site's broker, and cost the link and the API server next to nothing", async (context) => {
  const port = await freePort();
  const { link } = await startDevice(context, 'mill');
  const config = join(files, 'mosquitto.conf');
  writeFileSync(config, `listener ${port} 127.0.0.1\nallow_anonymous true\n`);
  const broker = startChild({
    name: 'mosquitto',
    command: 'mosquitto',
    args: ['-c', config],
    logFile: `${config}.log`,
  });
  context.defer(() => broker.stop());
  await peripherals.add('site', 'mill', {
    type: 'MetricsReporter',
    connector: { method: 'mqtt', target: `mqtt://127.0.0.1:${port}` },
  });
  await peripherals.inState('site', 'Connected');
  const metrics = [{ name: 'shake', reporter: { name: 'site', params: { topic: 'mill/shake' } } }];
  await peripherals.add('shaker', 'mill', {
    connector: { method: 'simulated' },
    sampleInterval: '10ms',
    reportInterval: '1h',
    properties: [{ name: 'shake' }],
    metrics,
  });
  const { metadata } = await peripherals.inState('shaker', 'Connected');
  const before = link.bytes.up;
  const values = new Set<number>();
  const subscriber = spawn('mosquitto_sub', [
    '-h',
    '127.0.0.1',
    '-p',
    String(port),
    '-t',
    'mill/#',
    '-C',
    '200',
  ]);
  context.defer(() => subscriber.kill());
  for await (const line of createInterface({ input: subscriber.stdout })) {
    const { peripheral, metric, value } = JSON.parse(line);
    assert.equal([peripheral, metric], ['shaker', 'shake']);
    values.add(value);
  }
  assert.ok(values.size > 50);
  assert.is((await fleet.get('peripherals', 'shaker')).metadata.resourceVersion, metadata.resourceVersion);
  assert.ok(link.bytes.up - before < 100);

  put('in_accel_x_raw', '-12\n');
  const ours = {
    'pi-1': 'mill',
    '192.168.1.2': `127.0.0.1:${port}`,
    '/sys/bus/iio/devices/iio:device0': files,
  };
  const input = example('peripherals', 'MetricsReporter', ours);
  assert.is((await fleet.kubectl(['apply', '-f', '-'], { input })).stderr, '');
  await peripherals.inState('shaft', 'Connected');
  const sample = await operatorOf(fleet).shell(`mosquitto_sub -h 127.0.0.1 -p ${port} -t plant/shaft -C 1`);
  assert.match(sample, '{"peripheral":"shaft","metric":"vibration","value":-12,');
});

test("the manual's boiler, and its examples of drivers, work as written", async (context) => {
  const { shell } = operatorOf(fleet);
  const modbus = await startModbusServer(context);
  const onLoopback = { '192.168.1.20': `127.0.0.1:${modbus.port}` };
  await modbus.set('input', 3, 583);
  const input = example('peripherals', 'name: boiler', { ...onLoopback, 'pi-1': 'pi' });
  assert.is((await fleet.kubectl(['apply', '-f', '-'], { input })).stderr, '');
  await peripherals.reports('boiler', 'setpoint', '21.5');
  assert.match(
    await shell(example('peripherals', 'get peripherals')),
    /^boiler +pi +boiler +modbus +Connected +celsius=58.3 setpoint=21.5 /m,
  );
  await shell(
    example('peripherals', 'kubectl patch') + example('peripherals', 'peripheral run', { ' [DATA]': '' }),
  );
  assert.equal([await modbus.holding(7), await modbus.get('coil', 0)], [190, 1]);

  put('temp1_input', '41500\n');
  await peripherals.add(
    'hwmon',
    'pi',
    parse(example('drivers', 'hwmon', { '/sys/class/hwmon/hwmon0': files })),
  );
  await peripherals.add('unit-3', 'pi', parse(example('drivers', 'modbus', onLoopback)));
  await peripherals.reports('hwmon', 'temperature', '41.5');
  await until('the setpoint', async () => (await modbus.holding(100)) === 215);
  await shell('kubectl delete peripherals boiler hwmon unit-3');
});

test('an operation prints its result, and takes the permission to exec in the host pod', async () => {
  const operations = [{ name: 'get' }, { name: 'set' }, { name: 'reset', params: { value: '0' } }];
  await peripherals.add('relay', 'pi', { connector: put('relay', '1\n'), operations });
  await peripherals.inState('relay', 'Connected');
  await fleet.when('pods', 'pi', isReady);
  const { kubeconfig } = fleet.plane;
  assert.is((await run(kubeconfig, 'relay', 'get')).stdout, '1\n');
  assert.is((await run(kubeconfig, 'relay', 'set', 'a $b')).code, 0);
  assert.is(JSON.parse((await run(kubeconfig, 'relay', 'get', '-o', 'json')).stdout).result, 'a $b');
  assert.match(
    (await run(kubeconfig, 'relay', 'explode')).stderr,
    'relay has no operation "explode"; it has get, set, reset',
  );
  assert.match((await run(kubeconfig, 'absent', 'get')).stderr, '"absent" not found');

  const account = { namespace: 'default', name: 'default', file: join(fleet.directory, 'user.kubeconfig') };
  const user = await fleet.plane.writeServiceAccountKubeconfig(account);
  const grant = async (role: string, ...rule: string[]) => {
    await fleet.kubectl(['create', 'role', role, ...rule]);
    await fleet.kubectl([
      'create',
      'rolebinding',
      role,
      `--role=${role}`,
      '--serviceaccount=default:default',
    ]);
  };
  await grant('look', '--verb=get', '--resource=peripherals');
  await until('a refusal', async () =>
    /cannot \w+ resource "pods\/exec"/.test((await run(user, 'relay', 'reset')).stderr),
  );
  assert.is(readFileSync(join(files, 'relay'), 'utf8'), 'a $b\n');
  await grant('operate', '--verb=get,create', '--resource=pods/exec', '--resource-name=pi');
  await until('it to be allowed', async () => (await run(user, 'relay', 'reset')).code === 0);
  assert.is(readFileSync(join(files, 'relay'), 'utf8'), '0\n');
  rmSync(join(files, 'relay'));
  const { code, stderr } = await run(kubeconfig, 'relay', 'get');
  assert.equal([code, /^motelet: .*relay.*\n$/.test(stderr)], [1, true], stderr);
});

test('one that is deleted while the device and the gateway are away is dropped when both are back', async (context) => {
  const agent = await startDevice(context, 'shed');
  const stored = () =>
    JSON.parse(readFileSync(join(agent.stateDirectory, 'peripherals.json'), 'utf8')).peripherals.length;
  await peripherals.add('lamp', 'shed', { connector: { method: 'simulated' } });
  await peripherals.inState('lamp', 'Connected');
  await fleet.when('edgedevices', 'shed', (device) => condition(device, 'HasPeripherals'));
  await fleet.gateway.stop();
  await fleet.remove('peripherals', 'lamp');
  assert.is(stored(), 1);
  await fleet.startGateway();
  await until('it to be dropped', () => stored() === 0);
  await fleet.when('edgedevices', 'shed', (device) => condition(device, 'HasPeripherals').status === 'False');
});

test('a Peripheral says when its device is missing, or does not allow any', async (context) => {
  await peripherals.add('orphan', 'nobody', { connector: { method: 'simulated' } });
  assert.match((await peripherals.inState('orphan', 'Pending')).status.message, 'no EdgeDevice "nobody"');
  fleet.startAgent(context, await fleet.addDevice('nobody'));
  assert.match((await peripherals.inState('orphan', 'Errored')).status.message, 'add "peripherals"');
});

test.run();
