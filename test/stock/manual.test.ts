import * as assert from 'uvu/assert';
import { TasmotaPlug } from '../../devices/simulator/tasmota/plug.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { commandsOf, example } from '../support/manual.ts';
import { run } from '../support/motelet.ts';
import { condition, hostContainer } from '../support/objects.ts';
import { operatorOf, type Operator } from '../support/operator.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import { requirePrograms } from '../support/programs.ts';
import { desire, runOn } from '../support/stock/fleet.ts';
import { Replay } from '../support/stock/replay.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('stock devices, as the manual has them');
let fleet: Fleet;
let operator: Operator;

test.before(async (context) => {
  requirePrograms('mosquitto_pub', 'mosquitto_sub');
  fleet = await startFleet(context);
  operator = operatorOf(fleet);
});

async function mosquitto(program: 'pub' | 'sub', { username, password }: Login, ...args: string[]) {
  const login = ['-h', '127.0.0.1', '-p', String(fleet.ports.mqtt), '-u', username, '-P', password];
  const { code, stdout, stderr } = await run(`mosquitto_${program}`, [...login, ...args]);
  assert.is(code, 0, stderr);
  return stdout;
}

test('a plug needs only a login, runs its jobs in a restricted namespace too, and says why it runs no others', async ({
  defer,
}) => {
  const [add, ...afterwards] = commandsOf(example('README', 'device add plug-1'));
  assert.equal(commandsOf(example('stock-devices', 'device add plug-1')), [add]);
  const [, username, password] = /username +(\S+)\s+password +(\S+)/.exec(await operator.shell(add))!;
  const power = new AbortController();
  const plug = new TasmotaPlug({ url: fleet.url, username, password, secondMs: 20 });
  const running = plug.run(power.signal);
  defer(() => (power.abort(), running));
  const { metadata, spec } = await fleet.when(
    'nodes',
    'plug-1',
    ({ status }) => status.nodeInfo.kernelVersion,
  );
  assert.is(metadata.labels['motelet.dev/dialect'], 'tasmota');
  assert.ok(spec.taints.some(({ effect }: any) => effect === 'PreferNoSchedule'));
  await operator.shell(afterwards.join('\n'));

  await operator.shell('kubectl label namespace default pod-security.kubernetes.io/enforce=restricted');
  assert.match(await operator.shell(example('stock-devices', '-- get power')), /power=true[^]*\btrue/);
  await operator.shell('kubectl label namespace default pod-security.kubernetes.io/enforce-');

  const { code, stdout, stderr } = await runOn(fleet, 'kind=plug', 'uptime');
  assert.is.not(code, 0);
  assert.match(stdout + stderr, 'a stock device runs no programs, such as "uptime"');
  await fleet.runPod('service', 'plug-1', '', { restartPolicy: 'Always' });
  await fleet.when('pods', 'service', ({ status }) => /runs only jobs/.test(status.message));
  await fleet.runPod('image', 'plug-1', '', { containers: [{ ...hostContainer(''), image: 'nginx' }] });
  await fleet.when('pods', 'image', ({ status }) => /restart, update, get or set/.test(status.message));
});

test("mosquitto_pub's one value reaches its Peripheral, and mosquitto_sub gets a desired value and an operation", async () => {
  const login = await fleet.addDevice('shed', { connectivity: { offlineAfter: '200ms' } });
  const peripherals = peripheralsOf(fleet);
  await peripherals.add('air', 'shed', {
    connector: { method: 'plain' },
    properties: [
      { name: 'celsius', params: { topic: 'air', path: '$.t' } },
      { name: 'fan', params: { commandTopic: 'do/fan', whenTrue: 'ON' } },
    ],
    operations: [{ name: 'beep', params: { commandTopic: 'do/beep' } }],
  });
  await fleet.when('peripherals', 'air', ({ status }) => status);
  await mosquitto('pub', login, '-t', 'air', '-m', '{"t":4.5}');
  await peripherals.reports('air', 'celsius', '4.5');
  await mosquitto('pub', login, '-t', 'air', '-m', '{"t":5}', '-q', '2', '-c', '-i', 'shed');
  await peripherals.reports('air', 'celsius', '5');

  const heard = mosquitto('sub', login, '-t', 'do/#', '-v', '-C', '2');
  await peripherals.inState('air', 'Connected');
  await until('the operation to be sent', () => operator.shell('motelet peripheral run air beep twice'));
  await desire(fleet, 'air', 'fan', 'true');
  assert.is(await heard, 'do/beep twice\ndo/fan ON\n');
});

test('the recording of Homie 5 works from what motelet status shows', async (context) => {
  const replay = new Replay(context, await fleet.addDevice('greenhouse'), 'homie5');
  await replay.play();
  // A retained message of an earlier run, and then its own three.
  await replay.skip();
  for (let echoes = 0; echoes < 3; echoes++) await replay.receive();
  await fleet.when('edgedevices', 'greenhouse', ({ status }) => status.mqtt?.topics?.length === 4);
  const shown = await operator.shell(example('stock-devices', 'motelet status greenhouse'));
  assert.match(shown, /climate\/temperature +21\.4\n\nSUBSCRIBES TO\n\S+\n\S+setpoint\/set/);

  await fleet.kubectl(['apply', '-f', '-'], { input: example('stock-devices', 'kind: Peripheral') });
  await replay.receive();
  const peripheral = await fleet.when(
    'peripherals',
    'climate',
    (each) => condition(each, 'Applied')?.status === 'True',
  );
  assert.equal([reported(peripheral, 'temperature'), peripheral.status.properties[0].unit], ['21.4', '°C']);

  // Its link is cut, and when it is back it gets its desired value again.
  await desire(fleet, 'climate', 'setpoint', '99');
  await replay.receive();
  const isRewritten = ({ connection, text }: Replay['received'][number]) => connection === 2 && text === '99';
  await until('the desired value', () => replay.received.some(isRewritten));
});

test('the recording of Homie 3 takes a desired value, and says goodbye', async (context) => {
  const replay = new Replay(context, await fleet.addDevice('barn'), 'homie3');
  const peripherals = peripheralsOf(fleet);
  await replay.play();
  await peripherals.add('light', 'barn', {
    connector: { method: 'plain', target: 'homie/shed' },
    properties: [
      { name: 'state', params: { topic: '$state' } },
      {
        name: 'on',
        desired: 'true',
        params: { topic: 'light/on', commandTopic: 'light/on/set', type: 'boolean' },
      },
    ],
  });
  await peripherals.reports('light', 'state', 'ready');
  await replay.receive();
  await peripherals.reports('light', 'on', 'true');
  await peripherals.reports('light', 'state', 'disconnected');
});

test.run();
