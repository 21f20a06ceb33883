import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startChild } from '../../src/dev/child.ts';
import { encodeBody, wire } from '../../src/protocol/envelope.ts';
import { API_VERSION } from '../../src/resources/names.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { commandsOf, example, wordsOf } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { condition, ending, hostContainer } from '../support/objects.ts';
import { linesOf } from '../support/processes.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { buildExample, buildImage, buildSmallBufferHost, output } from './c-build.ts';
import { imageSize } from './image-size.ts';

const CPUS = ['cortex-m0plus', 'cortex-m4'];
const sizeTest = suite("the C client's size");
const images = new Map<string, string>();

sizeTest.before(async () => {
  for (const cpu of CPUS) images.set(cpu, await buildImage(cpu));
});

for (const cpu of CPUS) {
  sizeTest(`${cpu}: it fits in 16 KiB of flash and 4 KiB of RAM, with no heap`, async () => {
    const { flash, statics, stack, disassembly } = await imageSize(images.get(cpu)!);
    console.log(`${cpu}: flash ${flash} B; RAM ${statics + stack} B (${statics} static, ${stack} stack)`);
    assert.ok(flash < 16 * 1024, `${flash} bytes of flash`);
    assert.ok(statics + stack < 4 * 1024, `${statics} + ${stack} bytes of RAM`);
    assert.not.match(disassembly, /malloc|sbrk/);
    const linked = [
      'pb_decode_varint',
      'pb_encode_varint',
      'motelet_write',
      'motelet_getenv',
      'motelet_update',
    ];
    for (const name of [...linked, 'mtl_on_ensure', 'mtl_has_moved']) assert.match(disassembly, `<${name}>:`);
  });
}

sizeTest.run();

const test = suite('the C client over libmosquitto');
let fleet: Fleet;
let program: string;
let smallProgram: Promise<string> | undefined;
let link: TcpProxy;

/** It must also end cleanly: a sanitizer's report, a leak included, gives another exit code. */
async function startBoard({ defer }: Context, name: string, port: number, more: string[] = []) {
  const { username, password } = await fleet.addDevice(name, { pod: { allocatable: 20 } });
  const ours = {
    '...': password,
    'devices/c/build/example': program,
    'default/heater': username,
    ' 1883': ` ${port}`,
  };
  const board = startChild({
    name,
    command: 'env',
    args: [...wordsOf(commandsOf(example('c-client', 'build/example', ours)).at(-1)!), ...more],
    logFile: join(fleet.directory, `${name}.log`),
  });
  defer(async () => assert.is((await board.stop()).code, 0, board.logTail()));
}

test.before(async (context) => {
  program = await buildExample();
  fleet = await startFleet(context);
  link = await startProxy(context, fleet.ports.mqtt);
  await startBoard(context, 'heater', link.port);
  await fleet.nodeReady('heater');
});

const logsOf = async (name: string) => (await fleet.kubectl(['logs', name])).stdout;
const runPod = (name: string, command: string[], node = 'heater') =>
  fleet.runPod(name, node, '', { containers: [hostContainer('', { command })] });
const untilLogged = (name: string) => until(`output of ${name}`, () => logsOf(name));
const reported = (peripheral: any, name: string) =>
  peripheral.status?.properties?.find((each: any) => each.name === name)?.reported;
const heaterSpec = (deviceName: string, desired: string) => ({
  deviceName,
  class: 'heater',
  connector: { method: 'firmware', target: 'heater' },
  operations: [{ name: 'heat' }],
  properties: [{ name: 'temperature' }, { name: 'setpoint', desired }],
  sampleInterval: '50ms',
  reportInterval: '100ms',
});
const createPeripheral = (name: string, spec: object) =>
  fleet.create('peripherals', name, { apiVersion: API_VERSION, kind: 'Peripheral', spec });

test("the manual's command compiles against the header, and blinks ten times", async () => {
  const file = join(scratchDirectory(), 'blink');
  writeFileSync(
    `${file}.c`,
    `#include <stdio.h>
    #include "motelet.h"
    static void toggle_led(void) { putchar('*'); }
    static bool publish(void *context, const uint8_t *payload, size_t size) { return true; }
    ${example('c-client', 'toggle_led')}
    int main(void) {
      motelet_job job = {0};
      while (config.commands[0].step(&job) == MOTELET_RUNNING) {}
    }`,
  );
  await output('cc', ['-std=c99', '-Werror', '-Idevices/c/include', `${file}.c`, '-o', file]);
  assert.is(await output(file, []), '*'.repeat(10));
});

test('it is a Ready Node with its info, label and annotation', async () => {
  const { stdout } = await fleet.kubectl(['get', 'nodes', '-l', 'example.com/board=heater', '-o', 'json']);
  const { metadata, status } = JSON.parse(stdout).items[0];
  assert.is(metadata.annotations['example.com/note'], 'Its readings are simulated');
  assert.equal(
    [status.nodeInfo.osImage, status.capacity.cpu, status.capacity.memory],
    ['Simulated heater', '1', '64Ki'],
  );
});

test('a Job is scheduled there, completes and has logs, despite a large environment', async () => {
  const env = [
    { name: 'GREETING', value: 'Good day' },
    { name: 'UNUSED', value: 'x'.repeat(50_000) },
  ];
  const containers = [hostContainer('', { command: ['greet'], args: ['Ada'], env })];
  const template = { spec: { runtimeClassName: 'motelet-default', restartPolicy: 'Never', containers } };
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'greet' }, spec: { template } };
  assert.is((await fleet.kubectl(['create', '-f', '-'], { input: JSON.stringify(job) })).stderr, '');
  await fleet.plane.kubectl(['wait', '--for=condition=Complete', 'job/greet']);
  assert.is(await logsOf('job/greet'), 'Good day, Ada\n');
});

test('an exit code and an unknown command are told truly', async () => {
  await runPod('seven', ['count', '2', '0', '7']);
  assert.is(ending(await fleet.podPhase('seven', 'Failed')).exitCode, 7);
  assert.is(await logsOf('seven'), '1\n2\n');
  await runPod('shell', ['sh', '-c', 'true']);
  const { exitCode, reason, message } = ending(await fleet.podPhase('shell', 'Failed'));
  assert.equal([exitCode, reason], [128, 'StartError']);
  assert.match(message, 'sh: command not found');
});

test('deleting a pod cancels its job', async () => {
  await runPod('endless', ['count', '2', '999999']);
  await untilLogged('endless');
  await fleet.patch('pods', 'endless', { metadata: { finalizers: ['example.com/test'] } });
  await fleet.kubectl(['delete', 'pod', 'endless', '--wait=false']);
  assert.is(ending(await fleet.podPhase('endless', 'Failed')).exitCode, 143);
});

/** The link dies as the board sends these bytes, and stays down until the board has dialled in vain. */
async function outageAt(bytes: Buffer, pod: string, command: string[]) {
  const losses = () => linesOf(join(fleet.directory, 'heater.log')).length;
  const earlierLosses = losses();
  await Promise.all([
    link.freezeAt((chunk) => chunk.includes(bytes)).then(() => link.cut()),
    runPod(pod, command),
  ]);
  await until('the board to dial in vain', () => losses() >= earlierLosses + 2);
  assert.is(ending(await fleet.get('pods', pod)), undefined);
  link.restore();
}

test('a job goes on across a lost link, runs once, and keeps its exit code', async () => {
  await outageAt(Buffer.from('2\n'), 'outage', ['count', '5', '1000', '3']);
  assert.is(ending(await fleet.podPhase('outage', 'Failed')).exitCode, 3);
  // The third line is lost too, if the board was slow to learn of the cut.
  assert.match(await logsOf('outage'), /^1\n\[motelet: [^\n]*\n(3\n)?4\n5\n$/);
});

test('an exit code that was sent into a dead link still arrives', async () => {
  const exitCode = Buffer.from(encodeBody(wire.ErrorMsg, { code: 204 }));
  await outageAt(exitCode, 'unheard', ['count', '1', '1000', '204']);
  assert.is(ending(await fleet.podPhase('unheard', 'Failed')).exitCode, 204);
});

test('a Peripheral gets its desired values, performs an operation and reports unasked', async () => {
  await createPeripheral('boiler', heaterSpec('heater', '40'));
  const boiler = await fleet.when('peripherals', 'boiler', (each) => reported(each, 'setpoint') === '40');
  assert.equal([boiler.status.state, reported(boiler, 'temperature')], ['Connected', '18.5']);
  await fleet.patch('peripherals', 'boiler', { spec: heaterSpec('heater', '65') });
  await fleet.when('peripherals', 'boiler', (each) => reported(each, 'setpoint') === '65');
  const ran = await motelet([
    'peripheral',
    'run',
    'boiler',
    'heat',
    `--kubeconfig=${fleet.plane.kubeconfig}`,
  ]);
  assert.equal([ran.stdout, ran.stderr], ['65.0\n', '']);
  await fleet.when('peripherals', 'boiler', (each) => reported(each, 'temperature') === '65.0');
  await fleet.patch('peripherals', 'boiler', { spec: heaterSpec('heater', 'hot') });
  const { status } = await fleet.when('peripherals', 'boiler', (each) => each.status.state === 'Errored');
  assert.match(status.message, 'setpoint: it must be from 0 to 90');
});

test('a change of conditions reaches the Node', async () => {
  await runPod('pressure', ['problems', '2']);
  await fleet.when('nodes', 'heater', (node) => condition(node, 'MemoryPressure').status === 'True');
});

test('a sleeping board gets its job and its desired value when it wakes', async (context) => {
  await startBoard(context, 'battery', fleet.ports.mqtt, ['3']);
  const untilAsleep = () => fleet.when('edgedevices', 'battery', ({ status }) => status.phase === 'Sleeping');
  await untilAsleep();
  await runPod('waiting', ['count', '2', '200'], 'battery');
  await createPeripheral('stove', heaterSpec('battery', '33'));
  await fleet.podPhase('waiting', 'Succeeded');
  await fleet.when('peripherals', 'stove', (each) => reported(each, 'setpoint') === '33');
  await untilAsleep();
  assert.is(await logsOf('waiting'), '1\n2\n');
});

/** With a name this long, its node info needs slices. */
async function startSmallBoard({ defer }: Context, label: string, more: string[] = []) {
  const name = `${label}-${'x'.repeat(30)}`;
  const { username, password } = await fleet.addDevice(name);
  const board = startChild({
    name,
    command: await (smallProgram ??= buildSmallBufferHost()),
    args: [String(fleet.ports.mqtt), username, password, ...more],
    logFile: join(fleet.directory, `${name}.log`),
  });
  defer(() => board.stop());
  await fleet.nodeReady(name);
  return name;
}

test('with one buffer of 256 bytes, a job or a Peripheral that does not fit is refused with that limit', async (context) => {
  const name = await startSmallBoard(context, 'small', ['announce']);
  await runPod('wide', ['greet', 'x'.repeat(170)], name);
  assert.match(
    ending(await fleet.podPhase('wide', 'Failed')).message,
    /over the 256 that the device can take/,
  );
  await runPod('narrow', ['greet', 'Ada'], name);
  await fleet.podPhase('narrow', 'Succeeded');

  await createPeripheral('urn', heaterSpec(name, '40'));
  await fleet.when('peripherals', 'urn', (each) => reported(each, 'setpoint') === '40');
  await fleet.patch('peripherals', 'urn', { spec: { connector: { params: { note: 'x'.repeat(200) } } } });
  await fleet.when('peripherals', 'urn', ({ status }) => status.state === 'Errored');
  await motelet(['peripheral', 'run', 'urn', 'heat', `--kubeconfig=${fleet.plane.kubeconfig}`]);
  const { status } = await fleet.when(
    'peripherals',
    'urn',
    (each) => reported(each, 'temperature') === '40.0',
  );
  assert.is(status.state, 'Errored');
  assert.match(status.message, /over the 256 /);
});

test('with one buffer of 256 bytes and no word of it, a dropped job is not Running, and deleted Peripherals all go', async (context) => {
  const name = await startSmallBoard(context, 'quiet');
  await runPod('dropped', ['greet', 'x'.repeat(170)], name);
  const connector = { method: 'firmware', target: 'heater' };
  // It has room for four, so the second four show that the first have gone.
  for (const round of ['first', 'second']) {
    const names = [1, 2, 3, 4].map((index) => `${round}-${index}-${'x'.repeat(50)}`);
    for (const each of names) await createPeripheral(each, { deviceName: name, connector });
    for (const each of names)
      await fleet.when('peripherals', each, ({ status }) => status?.state === 'Connected');
    await fleet.kubectl(['delete', 'peripherals', ...names]);
  }
  assert.is.not((await fleet.get('pods', 'dropped')).status.phase, 'Running');
});

test.run();
