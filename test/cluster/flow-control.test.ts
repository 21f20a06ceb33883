import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { LINK_LIMITS } from '../../src/dialects/motelet/channel/limits.ts';
import { startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('flow control');
const MIB = 2 ** 20;
const SPDY = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false' };
let fleet: Fleet;
let link: TcpProxy;

test.before(async (context) => {
  fleet = await startFleet(context);
  link = await startProxy(context, fleet.ports.mqtt);
  await startDevice(context, fleet, 'agent', {
    ...(await fleet.addDevice('agent')),
    url: `mqtt://127.0.0.1:${link.port}`,
  });
  await startDevice(context, fleet, 'basic', await fleet.addDevice('basic'));
});

/** Resolves to the count once it is past `least` and has stopped growing. */
function settled(count: () => number, least: number) {
  return until('the flow to stop', async () => {
    const before = count();
    await sleep(300);
    return before > least && count() === before && before;
  });
}

async function assertAnswers(pod: string) {
  assert.is((await fleet.kubectl(['exec', pod, '--', 'echo', 'alive'])).stdout, 'alive\n');
}

async function scriptedDevice(context: Context, name: string, capabilities: string[] = []) {
  const device = new WireDevice(context, await fleet.addDevice(name));
  if (capabilities.length > 0) device.status.agent = { capabilities, allow: ['exec'] };
  await device.connect();
  await fleet.when('pods', name, isReady);
  return device;
}

test('a reader that stalls stops the process, while other streams go on and no byte is lost', async (context) => {
  const before = link.bytes.up;
  const caller = fleet.spawnKubectl(
    context,
    ['exec', 'agent', '--', 'head', '-c', '200M', '/dev/zero'],
    SPDY,
  );
  assert.ok((await settled(() => link.bytes.up - before, MIB)) < 100 * MIB);
  await assertAnswers('agent');
  await assertAnswers('basic');
  let received = 0;
  for await (const chunk of caller.stdout) received += chunk.length;
  assert.is(received, 200 * MIB);
});

test('a process that does not read stops the caller, and then gets every byte', async (context) => {
  const before = link.bytes.down;
  const go = join(sharedDirectory(), 'go');
  const caller = fleet.spawnKubectl(context, [
    'exec',
    '-i',
    'agent',
    '--',
    'sh',
    '-c',
    `${waitFor(go)}; wc -c`,
  ]);
  caller.stdin.end(Buffer.alloc(64 * MIB));
  assert.ok((await settled(() => link.bytes.down - before, MIB / 2)) < 2 * MIB);
  await assertAnswers('agent');
  touch(go);
  assert.is(Number(await text(caller.stdout)), 64 * MIB);
});

test('a basic device is slowed by not reading from it, and loses nothing', async (context) => {
  const caller = fleet.spawnKubectl(context, ['exec', 'basic', '--', 'head', '-c', '60M', '/dev/zero'], SPDY);
  const read = () =>
    Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${fleet.gateway.child.pid}/io`, 'utf8'))![1]);
  const before = read();
  assert.ok((await settled(() => Math.floor((read() - before) / MIB), 8)) < 50);
  await assertAnswers('agent');
  assert.is((await buffer(caller.stdout)).length, 60 * MIB);
  await assertAnswers('basic');
});

test('a reader that holds up a basic device for long fails with the reason, and the device goes on', async (context) => {
  const caller = fleet.spawnKubectl(context, ['exec', 'basic', '--', 'head', '-c', '80M', '/dev/zero'], SPDY);
  await once(caller.stdout, 'readable');
  await until(
    'an exec that the stalled reader holds up',
    async () => {
      const startedAt = performance.now();
      await assertAnswers('basic');
      return performance.now() - startedAt > LINK_LIMITS.stallMs * 0.6;
    },
    { timeoutMs: 60_000 },
  );
  const [stderr, [code]] = await Promise.all([
    text(caller.stderr),
    once(caller, 'close'),
    buffer(caller.stdout),
  ]);
  assert.is(code, 1);
  assert.match(stderr, /the output was not read for 10 s/, stderr);
});

for (const node of ['agent', 'basic']) {
  test(`${node}: an attach that is not read holds up nothing else on the device`, async (context) => {
    const name = `${node}-chatty`;
    const go = join(sharedDirectory(), 'go');
    const container = hostContainer(`read _; head -c 60M /dev/zero; touch ${go}`, { stdin: true });
    await fleet.runPod(name, node, '', { containers: [container] });
    await fleet.when('pods', name, isReady);
    const caller = fleet.spawnKubectl(context, ['attach', '-iq', name], SPDY);
    caller.stdin.write('go\n');
    await once(caller.stdout, 'readable');
    // Our agent slows the process; on a basic device it runs on, and the caller is dropped.
    if (node === 'basic') await until('the process to end', () => existsSync(go));
    await assertAnswers(node);
    const [bytes, stderr] = await Promise.all([buffer(caller.stdout), text(caller.stderr)]);
    if (node === 'basic') assert.match(stderr, /faster than it was read/);
    else assert.is(bytes.length, 60 * MIB);
  });
}

test('a device that stalls during a copy holds up no other', async (context) => {
  const stalling = await startProxy(context, fleet.ports.mqtt);
  await startDevice(context, fleet, 'agent', {
    ...(await fleet.addDevice('stalled')),
    url: `mqtt://127.0.0.1:${stalling.port}`,
  });
  const caller = fleet.spawnKubectl(
    context,
    ['exec', '-i', 'stalled', '--', 'sh', '-c', 'echo up; cat > /dev/null'],
    SPDY,
  );
  await once(caller.stdout, 'data');
  stalling.freeze();
  caller.stdin.write(Buffer.alloc(64 * MIB));
  const { bytes } = await fleet.kubectl(['exec', '-i', 'agent', '--', 'cat'], {
    input: Buffer.alloc(8 * MIB),
  });
  assert.is(bytes.length, 8 * MIB);
});

test('output in a mix of QoS levels and out of order arrives whole and in order', async (context) => {
  const device = await scriptedDevice(context, 'mixed');
  device.onCommand = ({ sid }) => {
    for (let index = 0; index < 300; index++) {
      const seq = index ^ 1;
      device.send(
        { kind: Msg.DATA, sid, seq, payload: Buffer.from(`${seq},`) },
        ([2, 0, 1] as const)[index % 3],
      );
    }
    device.send({ kind: Msg.DATA, sid, seq: 300, complete: true }, 0);
  };
  const { code, stdout } = await fleet.kubectl(['exec', 'mixed', '--', 'count']);
  assert.equal([code, stdout], [0, Array.from({ length: 300 }, (_, seq) => `${seq},`).join('')]);
});

test('a gap in the output fails the call rather than passing for success', async (context) => {
  const device = await scriptedDevice(context, 'gappy');
  device.onCommand = ({ kind, sid }) => {
    if (kind === Cmd.EXEC)
      for (const seq of [0, 2]) device.send({ kind: Msg.DATA, sid, seq, complete: seq === 2 });
  };
  const { code, stderr } = await fleet.kubectl(['exec', 'gappy', '--', 'true']);
  assert.is(code, 1);
  assert.match(stderr, /envelope 1 from the device was lost/);
});

test('a device that overdraws its credit loses that stream', async (context) => {
  const device = await scriptedDevice(context, 'greedy', ['credit', 'kill']);
  device.onCommand = ({ kind, sid }) => {
    if (kind !== Cmd.EXEC) return;
    // Out of order, so that all arrive before any can be read and earn more credit.
    for (const seq of [1, 2, 3, 4, 5, 6, 0])
      device.send({ kind: Msg.DATA, sid, seq, payload: Buffer.alloc(MIB / 2) });
  };
  const { code, stderr } = await fleet.kubectl(['exec', 'greedy', '--', 'flood']);
  assert.is(code, 1);
  assert.match(stderr, /more was sent than the credit allows/);
  await until('the device to be told', () => device.commands.some(({ kind }) => kind === Cmd.SESSION_CLOSE));
});

test('two devices that report the same machine and address each get their own calls', async (context) => {
  for (const name of ['twin-a', 'twin-b']) {
    const device = await scriptedDevice(context, name);
    device.onCommand = ({ sid }) =>
      device.send({ kind: Msg.DATA, sid, complete: true, payload: Buffer.from(name) });
  }
  for (const name of ['twin-a', 'twin-b', 'twin-a']) {
    assert.is((await fleet.kubectl(['logs', name])).stdout, name);
    assert.is((await fleet.kubectl(['exec', name, '--', 'hostname'])).stdout, name);
  }
});

test.run();
