import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { HOST_IMAGE } from '../../src/resources/names.ts';
import { ARHAT } from '../support/arhat.ts';
import type { BasicDevice } from '../support/basic-device.ts';
import { DEVICE_KINDS, NO_ARHAT, startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, sharedDirectory } from '../support/processes.ts';
import { suite } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { inTerminal } from '../support/terminal.ts';
import { until } from '../support/until.ts';

const test = suite('exec, attach and cp');
const TRANSPORTS = { WebSocket: 'true', SPDY: 'false' };
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
let fleet: Fleet;
let basic: BasicDevice;

test.before(async (context) => {
  fleet = await startFleet(context);
  for (const kind of DEVICE_KINDS)
    basic = (await startDevice(context, fleet, kind, await fleet.addDevice(kind))) ?? basic;
});
test.afterEach(() => assert.equal(basic.crashes, []));
if (!ARHAT) test.optional('the same on the real arhat', NO_ARHAT);

const kubectlCommand = (...args: string[]) => [fleet.binaries.kubectl, ...fleet.kubectlFlags, ...args];

for (const node of DEVICE_KINDS) {
  for (const [transport, flag] of Object.entries(TRANSPORTS)) {
    const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: flag };

    test(`${node}, ${transport}: input, its end, both outputs and the exit code arrive`, async () => {
      const args = ['exec', '-i', node, '--', 'sh', '-c', 'cat; echo oops >&2; exit 7'];
      const { code, stdout, stderr } = await fleet.kubectl(args, { env, input: 'typed\nno newline' });
      assert.equal(
        [code, stdout, stderr],
        [7, 'typed\nno newline', 'oops\ncommand terminated with exit code 7\n'],
      );
    });

    test(`${node}, ${transport}: megabytes pass both ways at once, unchanged`, async () => {
      const input = randomBytes(6 * 2 ** 20);
      const { code, bytes } = await fleet.kubectl(['exec', '-i', node, '--', 'cat'], { env, input });
      assert.equal([code, sha256(bytes)], [0, sha256(input)]);
    });

    test(`${node}, ${transport}: a caller that goes away ends its process, and the children`, async (context) => {
      const caller = fleet.spawnKubectl(
        context,
        ['exec', node, '--', 'sh', '-c', 'sleep 600 & echo $$ $!; wait'],
        env,
      );
      const pids = String(await once(caller.stdout, 'data'))
        .split(' ')
        .map(Number);
      assert.equal(pids.map(isAlive), [true, true]);
      caller.kill('SIGKILL');
      await until('both to end', () => !pids.some(isAlive));
    });
  }

  test(`${node}: a signal and a missing program are no success`, async () => {
    assert.is((await fleet.kubectl(['exec', node, '--', 'sh', '-c', 'kill -9 $$'])).code, 137);
    const missing = await fleet.kubectl(['exec', node, '--', 'no-such-program']);
    assert.is(missing.code, 1);
    assert.match(missing.stderr, /no-such-program.*not found/);
  });

  test(`${node}: cp copies files and directories both ways, also to a new name`, async () => {
    const here = sharedDirectory();
    const there = sharedDirectory();
    const content = randomBytes(300_000);
    mkdirSync(join(here, 'tree', 'deep'), { recursive: true });
    writeFileSync(join(here, 'tree', 'deep', 'a b'), content, { mode: 0o755 });
    const copy = async (from: string, to: string) =>
      assert.is((await fleet.kubectl(['cp', from, to])).code, 0);
    await copy(join(here, 'tree'), `${node}:${there}/renamed`);
    await copy(join(here, 'tree', 'deep', 'a b'), `${node}:${there}/file`);
    await copy(`${node}:${there}/renamed`, join(here, 'back'));
    await copy(`${node}:${there}/file`, join(here, 'file'));
    for (const file of [join(here, 'back', 'deep', 'a b'), join(here, 'file')])
      assert.ok(readFileSync(file).equals(content));
    assert.is(statSync(join(there, 'file')).mode & 0o100, 0o100);
    assert.is.not((await fleet.kubectl(['cp', join(here, 'file'), `${node}:${there}/absent/file`])).code, 0);
  });

  test(`${node}: a device that goes away fails the call with the reason, and its process ends`, async (context) => {
    const link = await startProxy(context, fleet.ports.mqtt);
    const login = { ...(await fleet.addDevice(`${node}-leaving`)), url: `mqtt://127.0.0.1:${link.port}` };
    const device = await startDevice(context, fleet, node, login);
    const caller = fleet.spawnKubectl(context, ['exec', login.name, '--', 'sh', '-c', 'echo $$; sleep 600']);
    const pid = Number(await once(caller.stdout, 'data'));
    link.cut();
    const [stderr, [code]] = await Promise.all([text(caller.stderr), once(caller, 'close')]);
    assert.is(code, 1);
    assert.match(stderr, /the link to the device was lost/);
    assert.match(
      (await fleet.kubectl(['exec', login.name, '--', 'true'])).stderr,
      /device default\/.* is not connected/,
    );
    link.restore();
    await device?.connect();
    await until('the process to end', () => !isAlive(pid));
  });

  test(`${node}: exec reaches a running pod with its environment, and attach joins its process`, async () => {
    const name = `${node}-interactive`;
    const script = 'read first; echo "got $first"; echo note >&2; cat; exit 3';
    const container = hostContainer(script, {
      stdin: true,
      stdinOnce: true,
      env: [{ name: 'A', value: 'set' }],
    });
    await fleet.runPod(name, node, '', { containers: [container] });
    await fleet.when('pods', name, isReady);
    assert.is((await fleet.kubectl(['exec', name, '--', 'sh', '-c', 'echo $A'])).stdout, 'set\n');
    const { stdout, stderr } = await fleet.kubectl(['attach', '-iq', name], { input: 'one\ntwo\n' });
    assert.is(stdout, 'got one\ntwo\n');
    assert.match(stderr, /^note\n/);
    assert.is(ending(await fleet.podPhase(name, 'Failed')).exitCode, 3);
  });

  test(`${node}: kubectl debug runs a command on the node`, async () => {
    const args = ['debug', `node/${node}`, `--image=${HOST_IMAGE}`, '--profile=general', '-iq', '--', 'sh'];
    const { code, stdout } = await fleet.kubectl(args, { input: 'ls -d /etc; exit\n' });
    assert.equal([code, stdout], [0, '/etc\n']);
  });

  test(`${node}: arhat's built-in commands are never sent as such`, async (context) => {
    const terminal = await inTerminal(
      context,
      kubectlCommand('exec', '-it', node, '--', '/usr/bin/test', '-d', '/absent'),
    );
    assert.is(await terminal.exitCode, 1);
    assert.is((await fleet.kubectl(['exec', node, '--', 'test', '-d', '/'])).code, 0);
  });

  // The basic test device has no terminals.
  if (node === 'basic') continue;

  for (const [what, args] of Object.entries({
    exec: ['exec', '-it', node, '--', 'sh'],
    'attach to the host pod': ['attach', '-it', node],
    'kubectl debug': ['debug', `node/${node}`, `--image=${HOST_IMAGE}`, '--profile=general', '-it'],
  })) {
    test(`${node}: ${what} gives a terminal with its size, resizing and Ctrl-C`, async (context) => {
      const terminal = await inTerminal(context, kubectlCommand(...args));
      const showsSize = async (size: string) => {
        terminal.type(
          `until [ "$(stty size)" = "${size}" ]; do sleep 0.05; done; echo "size $(stty size)"\r`,
        );
        await terminal.shows(new RegExp(`size ${size}`));
      };
      await terminal.shows(/[$#] |pressing enter/);
      await showsSize('30 100');
      terminal.resize(120, 40);
      await showsSize('40 120');
      terminal.type("sh -c 'echo sleep$((1+1)); exec sleep 600'\r");
      await terminal.shows(/sleep2/);
      terminal.type('\x03');
      await terminal.shows(/\^C[^]*[$#] /);
      terminal.type('echo "code $?"; exit 5\r');
      await terminal.shows(/code 130/);
      if (what !== 'kubectl debug') assert.is(await terminal.exitCode, 5);
    });
  }
}

test('a terminal loses none of its last output', async (context) => {
  const terminal = await inTerminal(context, kubectlCommand('exec', '-it', 'agent', '--', 'seq', '100000'));
  assert.is(await terminal.exitCode, 0);
  await terminal.shows(/\n99999\r+\n100000\r+\n/);
});

test('a command on our agent can open /dev/stdin and /dev/stderr', async () => {
  const { stderr } = await fleet.kubectl(
    ['exec', '-i', 'agent', '--', 'sh', '-c', 'cat /dev/stdin > /dev/stderr'],
    { input: 'through' },
  );
  assert.is(stderr, 'through');
});

test('each exec is logged with its caller, pod and device', async () => {
  await fleet.kubectl(['exec', 'agent', '--', 'true']);
  const entry = fleet.gateway.logged().findLast(({ device }) => device === 'default/agent');
  assert.match(JSON.stringify(entry), /exec/);
  assert.equal([entry.caller, entry.pod], ['kube-apiserver-kubelet-client', 'default/agent']);
});

test('what --allow lacks is refused by name, and nothing runs', async (context) => {
  fleet.startAgent(context, await fleet.addDevice('closed'), ['--allow=host']);
  await fleet.when('pods', 'closed', isReady);
  const mark = join(sharedDirectory(), 'mark');
  assert.match(
    (await fleet.kubectl(['exec', 'closed', '--', 'touch', mark])).stderr,
    /add "exec" to the agent's --allow/,
  );
  assert.match((await fleet.kubectl(['attach', 'closed'])).stderr, /add "exec"/);
  assert.match((await fleet.kubectl(['port-forward', 'closed', ':80'])).stderr, /add "port-forward"/);
  assert.not.ok(existsSync(mark));
});

test('a pod that the device does not run is no way onto it', async () => {
  await fleet.createNamespace('stranger');
  await fleet.runPod('stranger/door', 'agent', 'sleep 600');
  await fleet.when('pods', 'stranger/door', ({ status }) => status.reason);
  const { code, stderr } = await fleet.kubectl(['exec', '-n', 'stranger', 'door', '--', 'true']);
  assert.is(code, 1);
  assert.match(stderr, /allowedNamespaces/);
});

test.run();
