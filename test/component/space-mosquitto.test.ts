import * as assert from 'uvu/assert';
import { DEVICE, startSpaces } from '../support/local-spaces.ts';
import { run } from '../support/motelet.ts';
import { requirePrograms } from '../support/programs.ts';
import { suite } from '../support/suite.ts';
import { rejection } from '../support/wire-fleet.ts';

const test = suite("mosquitto's clients in a topic space");

test.before(() => requirePrograms('mosquitto_pub', 'mosquitto_sub'));

const login = (port: number) => ['-h', '127.0.0.1', '-p', String(port), '-u', DEVICE, '-P', 'secret'];

test('mosquitto_sub with a persistent session hears mosquitto_pub at each QoS, and what it retained', async (context) => {
  const { port, hears, reported } = await startSpaces(context);
  const publish = (...args: string[]) => run('mosquitto_pub', [...login(port), ...args]);
  await publish('-t', 'kept', '-m', 'old', '-r', '-q', '1', '--will-topic', 'lwt', '--will-payload', 'gone');
  const format = ['-F', '%t %p %q %r'];
  const heard = run('mosquitto_sub', [
    ...login(port),
    '-t',
    '#',
    '-q',
    '2',
    '-c',
    '-i',
    'sub',
    '-C',
    '4',
    ...format,
  ]);
  await hears('subscribed #');
  for (const qos of ['0', '1', '2']) {
    assert.is((await publish('-t', 'a', '-m', qos, '-q', qos)).code, 0);
    await hears(`a ${qos}`);
  }
  assert.equal([(await heard).stdout, reported], ['kept old 1 1\na 0 0 0\na 1 1 0\na 2 2 0\n', []]);
});

test('mosquitto_pub can send a file of 2 MiB', async (context) => {
  const { port, events } = await startSpaces(context);
  const input = Buffer.alloc(2 ** 21);
  await run('mosquitto_pub', [...login(port), '-t', 'bridge/devices', '-q', '1', '-s'], { input });
  assert.is(events[1], `bridge/devices ${input.length} bytes`);
});

test('MQTT 5 gets the CONNACK of 3.1.1 for an unacceptable version, which clients understand', async (context) => {
  const { port, connect, connectRaw, reasons } = await startSpaces(context);
  const { code, stderr } = await run('mosquitto_pub', [...login(port), '-V', '5', '-t', 'a', '-n']);
  assert.is.not(code, 0);
  assert.match(stderr, /Unsupported Protocol Version/i);
  assert.is((await rejection(connect({ protocolVersion: 5 }))).code, 1);
  const raw = await connectRaw({ protocolVersion: 5 });
  await raw.closed;
  assert.equal([raw.received[0].length, raw.received[0].returnCode], [2, 1]);
  assert.equal(reasons(), Array(3).fill('UnsupportedProtocol'));
});

test.run();
