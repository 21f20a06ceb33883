import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import mqtt from 'mqtt';
import { startChild } from '../../src/dev/child.ts';
import { OPERATION_COMMAND } from '../../src/resources/names.ts';
import { buildExample } from '../devices/c-build.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { BIN, motelet } from '../support/motelet.ts';
import { isReady } from '../support/objects.ts';
import { operatorOf } from '../support/operator.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import { poolsOf } from '../support/pools.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("operations' outcomes, and limits");
const files = scratchDirectory();
const PUMP = join(files, 'pump.sh');
let fleet: Fleet;
let peripherals: ReturnType<typeof peripheralsOf>;

test.before(async (context) => {
  requirePrograms('mosquitto_sub', 'mosquitto_pub', 'jq');
  writeFileSync(
    PUMP,
    `while read -r line; do case $line in
      *hang*) echo hang >>"$1"; sleep 60 ;;
      *jam*) echo '{"error":"it is jammed"}' ;;
      *operate*) echo dose >>"$1"; echo "{\\"value\\":\${#line}}" ;;
      *) echo {} ;;
    esac; done`,
  );
  fleet = await startFleet(context);
  peripherals = peripheralsOf(fleet);
});

/** A link that can hold back all that goes to the device, from the first bytes that have some text. */
async function stallingLink({ defer }: Context) {
  const sockets = new Set<Socket>();
  let held: (() => void)[] = [];
  let trigger: string | undefined;
  const server = createServer((near) => {
    const far = connect(fleet.ports.mqtt, '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => {}));
    near.pipe(far);
    far.on('data', (chunk: Buffer) => {
      if (held.length > 0 || (trigger !== undefined && chunk.includes(trigger)))
        held.push(() => near.write(chunk));
      else near.write(chunk);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  defer(() => (cut(), server.close()));
  return {
    port: (server.address() as AddressInfo).port,
    cut,
    stall: (from = '') => void (trigger = from),
    isHolding: () => held.length > 0,
    move() {
      for (const release of held) release();
      held = [];
      trigger = undefined;
    },
  };
}

const cli = (...args: string[]) => ['peripheral', 'run', `--kubeconfig=${fleet.plane.kubeconfig}`, ...args];
const run = (...args: string[]) => motelet(cli(...args));
const linesOf = (file: string) => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []);

async function fails(running: ReturnType<typeof run>, message: RegExp) {
  const { code, stderr } = await running;
  assert.match(stderr, message);
  assert.equal(code, 1);
}

async function attach(name: string, spec: object) {
  await peripherals.add(name, name, spec);
  await peripherals.inState(name, 'Connected');
  await fleet.when('pods', name, isReady);
}

/** Each of these is a device with a Peripheral of its own name. `doses` goes over the link, after all that waited there. */
async function agentPump(context: Context, name: string) {
  const link = await stallingLink(context);
  const log = join(files, name);
  const login = { ...(await fleet.addDevice(name)), url: `mqtt://127.0.0.1:${link.port}` };
  fleet.startAgent(context, login, ['--allow=peripherals', `--peripheral-program=pump=sh ${PUMP} ${log}`]);
  const operations = [{ name: 'dose' }, { name: 'look', params: { fault: 'jam' } }];
  await attach(name, { connector: { method: 'program', target: 'pump' }, operations });
  async function doses() {
    await fails(run(name, 'look'), /^motelet: the device answered: it is jammed\n$/);
    return linesOf(log).length;
  }
  return { link, log, operation: 'dose', doses };
}

async function cPump(context: Context, name: string) {
  const link = await stallingLink(context);
  const { username, password } = await fleet.addDevice(name);
  const board = startChild({
    name,
    command: 'env',
    args: [`MOTELET_PASSWORD=${password}`, await buildExample(), '127.0.0.1', String(link.port), username],
    logFile: join(files, `${name}.log`),
  });
  context.defer(() => board.stop());
  const spec = (desired: string) => ({
    properties: [{ name: 'temperature' }, { name: 'setpoint', desired }],
  });
  await attach(name, {
    connector: { method: 'firmware', target: 'heater' },
    operations: [{ name: 'heat' }],
    ...spec('40'),
  });
  async function doses() {
    await fleet.patch('peripherals', name, { spec: spec('41') });
    return Number(reported(await peripherals.reports(name, 'setpoint', '41'), 'temperature') !== '18.5');
  }
  return { link, operation: 'heat', doses };
}

/** It gives no uptime, as a device that follows the last release's manual. */
async function jsonPump(context: Context, name: string, properties: object = {}) {
  const link = await stallingLink(context);
  const { username, password, topicNamespace } = await fleet.addDevice(name);
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${link.port}`, {
    username,
    password,
    reconnectPeriod: 0,
  });
  const send = (message: object) => client.publish(`${topicNamespace}/json/msg`, JSON.stringify(message));
  const operated: string[] = [];
  context.defer(() => client.end(true));
  client.on('error', () => {});
  client.on('message', (_, bytes) => {
    const { kind, sid, body } = JSON.parse(String(bytes));
    if (kind === 'PERIPHERAL_OPERATE') operated.push(body.operationId);
    const answers: Record<string, object> = {
      NODE_INFO_GET: { kind: 'NODE_STATUS' },
      PERIPHERAL_LIST: { kind: 'PERIPHERAL_STATUS_LIST' },
      PERIPHERAL_ENSURE: { kind: 'PERIPHERAL_STATUS', body: { name, state: 'CONNECTED', properties } },
      PERIPHERAL_OPERATE: { kind: 'PERIPHERAL_OPERATION_RESULT' },
    };
    if (answers[kind]) send({ sid, ...answers[kind] });
  });
  await client.subscribeAsync(`${topicNamespace}/json/cmd`);
  const operations = ['dose', 'look', 'on', 'off'].map((name) => ({ name }));
  await attach(name, { connector: { method: 'own' }, operations, reportInterval: '100ms' });
  async function doses() {
    assert.equal((await run(name, 'look')).code, 0);
    return operated.filter((each) => each === 'dose').length;
  }
  return { link, operation: 'dose', doses, send, operated };
}

async function shellDevice(context: Context, name: string) {
  const link = await stallingLink(context);
  const { username, password } = await fleet.addDevice(name);
  const script = join(process.cwd(), 'deploy/examples/shell-device.sh');
  operatorOf(fleet).start(context, `${script} ${username} -h 127.0.0.1 -p ${link.port} -P ${password}`);
  await fleet.nodeReady(name);
  return link;
}

test('a command that was reported as failed over a stalled link never acts', async (context) => {
  type Pump = (context: Context, name: string) => Promise<Omit<Awaited<ReturnType<typeof agentPump>>, 'log'>>;
  async function stalledBefore(start: Pump, name: string) {
    const { link, operation, doses } = await start(context, name);
    link.stall();
    await Promise.all([1, 2].map(() => fails(run(name, operation), /^motelet: it did not run: /)));
    link.move();
    assert.equal(await doses(), 0, name);
  }
  async function stalledOnItsWay(start: Pump, name: string) {
    const { link, operation, doses } = await start(context, name);
    link.stall(operation);
    await fails(run(name, operation), /^motelet: outcome unknown: /);
    link.move();
    assert.equal(await doses(), 0, name);
  }
  async function onTheShellDevice() {
    const link = await shellDevice(context, 'shell');
    const log = join(files, 'shell');
    link.stall('deleted');
    await fleet.runPod('deleted', 'shell', `echo deleted >>${log}`);
    await until('the job to be on its way', link.isHolding);
    await fleet.kubectl(['delete', 'pod', 'deleted', '--force']);
    return async () => {
      link.move();
      await fleet.runPod('next', 'shell', `echo next >>${log}`);
      await fleet.podPhase('next', 'Succeeded');
      assert.deepEqual(linesOf(log), ['next']);
    };
  }
  // All at once, since each waits out the gateway's deadline.
  const checkShellDevice = await onTheShellDevice();
  await Promise.all([
    stalledBefore(agentPump, 'agent-before'),
    stalledBefore(cPump, 'c-before'),
    stalledBefore(jsonPump, 'json-before'),
    stalledOnItsWay(agentPump, 'agent-midway'),
    stalledOnItsWay(cPump, 'c-midway'),
  ]);
  await checkShellDevice();
});

test("a driver's timeout, Ctrl-C and a lost link leave the outcome unknown; with no link it did not run", async (context) => {
  const { link, log } = await agentPump(context, 'unsure');
  const hangs = (count: number) => until('the driver to have it', () => linesOf(log).length === count);
  await fleet.patch('peripherals', 'unsure', { spec: { timeout: '2s' } });
  await fleet.when(
    'peripherals',
    'unsure',
    ({ status }) => status.observedGeneration === 2 && status.state === 'Connected',
  );
  await fails(run('unsure', 'dose', 'hang'), /^motelet: outcome unknown: no answer from the driver program/);

  const child = spawn(process.execPath, [BIN, ...cli('unsure', 'dose', 'hang')]);
  const stderr = text(child.stderr);
  await hangs(2);
  child.kill('SIGINT');
  assert.equal((await once(child, 'close'))[0], 1);
  assert.match(await stderr, /^motelet: outcome unknown: interrupted/);

  link.stall('dose');
  const lost = fails(run('unsure', 'dose'), /^motelet: outcome unknown: the link to the device was lost/);
  await until('it to be on its way', link.isHolding);
  link.cut();
  await lost;
  await fails(run('unsure', 'dose'), /^motelet: it did not run: .*not connected/);
});

test('an order to switch off that waits for a stalled link is taken back when the device is wanted again', async (context) => {
  const { link, operated } = await jsonPump(context, 'relay');
  await poolsOf(fleet).create('rack');
  link.stall();
  const power = { peripheral: 'relay', wake: 'on', park: 'off', parkDelay: '0s' };
  await fleet.addDevice('server', { node: { labels: { site: 'rack' } }, pool: { power } });
  await until('the order to wait', link.isHolding);
  await fleet.patch('edgedevices', 'server', { spec: { node: { labels: { site: 'elsewhere' } } } });
  await fleet.when('edgedevices', 'server', ({ status }) => !status.pool);
  link.move();
  await fleet.when('edgedevices', 'server', ({ status }) => status.power.state === 'On');
  assert.deepEqual([...new Set(operated)], ['on']);
});

test("an operation's data may have 16 KiB, and more is refused with that limit", async (context) => {
  const { log } = await agentPump(context, 'bulk');
  const { stdout, stderr } = await run('bulk', 'dose', '%'.repeat(16_384));
  assert.ok(Number(stdout) > 16_384, stderr);
  const tooMuch = 'x'.repeat(100_000);
  await fails(
    run('bulk', 'dose', tooMuch),
    /did not run: the data has 100000 bytes, over the limit of 16384/,
  );
  const direct = await fleet.kubectl(['exec', 'bulk', '--', OPERATION_COMMAND, 'bulk', 'dose', tooMuch]);
  assert.match(direct.stderr, /over the limit of 16384/);
  assert.deepEqual(linesOf(log), ['dose']);
});

test("what is over a limit in a device's report is named, and never cut", async (context) => {
  const { send } = await jsonPump(context, 'wordy', { text: 'short', level: '1' });
  const report = (properties: object) =>
    send({ kind: 'PERIPHERAL_STATUS', body: { name: 'wordy', properties } });
  const says = (words: string) =>
    fleet.when('peripherals', 'wordy', ({ status }) => status.message?.includes(words));
  report({ text: 'x'.repeat(3000) });
  report({ level: '2' });
  const { status } = await peripherals.reports('wordy', 'level', '2');
  assert.deepEqual(
    [status.state, status.message, status.readings],
    ['Errored', 'text: the value has 3000 characters, over the limit of 1024', 'text=short level=2'],
  );
  report({ text: 'x'.repeat(47), level: '21.5' });
  assert.equal(
    (await peripherals.inState('wordy', 'Connected')).status.readings,
    `text=${'x'.repeat(47)} ...`,
  );
  report({ ['n'.repeat(64)]: '1' });
  await says('limit of 63 characters');
  report(Object.fromEntries(Array.from({ length: 513 }, (_, index) => [`p${index}`, '1'])));
  await says('limit of 512 properties');

  const discovered = [{ id: 'far', class: 'tty', connector: { method: 'device', target: '/'.repeat(2000) } }];
  send({ kind: 'PERIPHERAL_STATUS_LIST', body: { discovered } });
  await fleet.when('edgedevices', 'wordy', ({ status }) =>
    /"far".*target.*1024/.test(status.connection.lastRefusal?.message),
  );
});

test('an interval that is out of range is refused with its range', async () => {
  const add = (name: string, spec: object) =>
    peripherals.add(name, 'none', { connector: { method: 'own' }, ...spec });
  const cases: [string, string[], string][] = [
    ['sampleInterval', ['0', '9ms', '577h'], 'from 10ms to 576h'],
    ['reportInterval', ['99ms', '577h'], 'from 100ms to 576h'],
    ['timeout', ['1ms', '21s'], 'from 10ms to 20s'],
  ];
  for (const [field, values, range] of cases)
    for (const value of values)
      await assert.rejects(add('odd', { [field]: value }), new RegExp(`${field}.*${range}`));
  await add('extreme', { sampleInterval: '10ms', reportInterval: '576h', timeout: '20s' });
});

test.run();
