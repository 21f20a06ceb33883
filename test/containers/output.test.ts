import '../support/own-network.ts';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { accountFor, numberedLines, printNumbered } from '../support/numbered-lines.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { GATEWAY_ADDRESS } from '../support/own-network.ts';
import { linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { startSlowLink } from '../support/slow-link.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { inTerminal } from '../support/terminal.ts';
import { until } from '../support/until.ts';

const test = suite('output and input that must arrive whole');
const RUNTIMES = { container: busybox, process: hostContainer };
const ALLOW = 'containers,host,host-path';
const directory = sharedDirectory();
const file = (name: string) => join(directory, name);
let fleet: ContainerFleet;
let box: Box;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  agent = await fleet.addBoxDevice(context, box, 'box', { allow: ALLOW });
});

/** The pod has `directory` at the same path. Resolves once it is Ready. */
async function run(name: string, container: object, node = 'box') {
  await fleet.runPod(name, node, '', {
    volumes: [{ name: 'shared', hostPath: { path: directory } }],
    containers: [{ ...container, volumeMounts: [{ name: 'shared', mountPath: directory }] }],
  });
  await fleet.when('pods', name, isReady);
}
const logsOf = async (...args: string[]) => (await fleet.kubectl(['logs', ...args])).stdout;

test('the log of a pod that writes faster than the link carries has whole lines, and a mark at each gap', async (context) => {
  // Four readers at 2 Mbit/s each.
  const slow = await startSlowLink(context, fleet.ports.mqtt, { bitsPerSecond: 8e6, roundTripMs: 20 });
  const url = `mqtt://${GATEWAY_ADDRESS}:${(await startProxy(context, slow, GATEWAY_ADDRESS)).port}`;
  const flags = [`--allow=${ALLOW}`, `--engine=${box.socket}`];
  fleet.startAgent(context, { ...(await fleet.addDevice('slow')), url }, flags, box.enter);
  await fleet.nodeReady('slow');
  const readings = Object.entries(RUNTIMES).map(async ([runtime, container]) => {
    const name = `${runtime}-flood`;
    const second = printNumbered('$((s * 10000))', '$((s * 10000 + 10000))', 100);
    const script = `for s in 0 1 2 3 4 5 6 7; do ${second}; touch ${file(name)}.$s; sleep 1; done`;
    await run(name, container(`${waitFor(file(name))}; ${script}`), 'slow');
    const followed = logsOf(name, '-f');
    touch(file(name));
    await until('the log to rotate', () => existsSync(file(`${name}.3`)));
    const whole = accountFor(await logsOf(name), 100);
    assert.ok(whole.bytes >= 3_000_000, `${whole.bytes} bytes`);
    assert.is(whole.marks, 1);
    const { bytes, marks } = accountFor(await followed, 100);
    assert.is(bytes, 8_000_000);
    assert.ok(marks > 0);
  });
  await Promise.all(readings);
});

test('what Podman drops while the agent is down is marked, also before a first line and between equal ones', async () => {
  const burst = printNumbered(1, 3000, 1000);
  const scripts = {
    known: [printNumbered(0, 1, 1000), burst],
    silent: ['true', burst],
    equal: ['yes tick | head -n 300', 'yes tick | head -n 50000'],
    kept: [printNumbered(0, 1, 1000), printNumbered(1, 1000, 1000)],
  };
  const names = Object.keys(scripts);
  await Promise.all(
    Object.entries(scripts).map(async ([name, [before, during]]) => {
      const end = name === 'known' ? IDLE : 'true';
      await run(name, busybox(`${before}; ${waitFor(file('down'))}; ${during}; touch ${file(name)}; ${end}`));
      if (name !== 'silent') await until('its first output', () => logsOf(name));
    }),
  );
  await agent.kill();
  touch(file('down'));
  await until('them to write', () => names.every((name) => existsSync(file(name))));
  agent.start();
  const mark = /^\[motelet: an unknown amount of output was lost while the agent was not reading.*\n/m;
  const all = numberedLines(3000, 1000);
  const known = await until('its last line', async () => {
    const log = await logsOf('known');
    return log.endsWith(all.slice(-1000)) && log;
  });
  for (const [log, before] of [
    [known, all.slice(0, 1000)],
    [await fleet.outputOf('silent'), ''],
  ]) {
    const [head, rest = ''] = log!.split(mark);
    assert.ok(head === before && rest.length > 0 && rest.length % 1000 === 0 && all.endsWith(rest));
  }
  const [head, rest] = (await fleet.outputOf('equal')).split(mark);
  assert.is(head, 'tick\n'.repeat(300));
  assert.match(rest!, /^(tick\n)+$/);
  assert.ok((await fleet.outputOf('kept')) === all.slice(0, 1_000_000));
});

/** Attaches, reads nothing, and resolves once that has held the pod's output up. */
async function stallAttach(
  context: Context,
  name: string,
  container: (script: string, more: object) => object,
) {
  const greet = `until [ -e ${file(name)} ]; do echo 0 >&2; sleep 0.1; done`;
  await run(name, container(`${greet}; ${printNumbered(0, 200_000, 100)}`, { stdin: true }));
  const child = fleet.spawnKubectl(context, ['attach', name], { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false' });
  let greeted = '';
  child.stderr.on('data', (chunk) => (greeted += chunk));
  await until('it to be attached', () => /^0$/m.test(greeted));
  touch(file(name));
  let last = '';
  await until('its log to stand still', async () => {
    const before = last;
    last = await logsOf(name, '--tail=2');
    return last.length > 100 && last === before;
  });
  return child;
}

for (const [runtime, container] of Object.entries(RUNTIMES)) {
  test(`${runtime}: an attach that falls behind holds the output up, and gets all of it`, async (context) => {
    const child = await stallAttach(context, `${runtime}-behind`, container);
    assert.ok((await text(child.stdout)) === numberedLines(200_000, 100));
  });
}

/** Prints each byte of its input as a line of the file. */
const spell = (name: string, count: number) =>
  `touch ${file(name)}; for n in $(seq ${count}); do dd bs=1 count=1 2>/dev/null | od -An -tx1 >>${file(name)}; done`;

/** Sends each key only once the one before has arrived, so that each is a write of its own. */
async function typeKeys(context: Context, name: string, args: string[], keys: string) {
  const command = [fleet.binaries.kubectl, ...fleet.kubectlFlags, ...args];
  const child = args.includes('-it') ? undefined : fleet.spawnKubectl(context, args);
  const terminal = child ? undefined : await inTerminal(context, command);
  await until('it to read', () => existsSync(file(name)));
  // Until kubectl has made it raw, the caller's own terminal would take Ctrl-Q.
  await terminal?.shows(/ready|command prompt/);
  for (const [index, key] of keys.split('').entries()) {
    if (terminal) terminal.type(key);
    else child!.stdin.write(key);
    await until(`key ${index} to arrive`, () => linesOf(file(name)).length > index);
  }
  assert.is(linesOf(file(name)).join('').replaceAll(' ', ''), Buffer.from(keys).toString('hex'));
}

for (const flags of ['-i', '-it']) {
  const keys = 'a\x10\x11b\x10\x10\x11c';
  const raw = flags === '-it' ? 'stty raw -echo; echo ready; ' : '';

  test(`Ctrl-P and Ctrl-Q reach an exec ${flags} in a container, each at once`, async (context) => {
    const name = `exec${flags}`;
    await run(name, busybox(IDLE));
    await typeKeys(
      context,
      name,
      ['exec', flags, name, '--', 'sh', '-c', raw + spell(name, keys.length)],
      keys,
    );
  });

  test(`Ctrl-P and Ctrl-Q reach a container through attach ${flags}, each at once`, async (context) => {
    const name = `attach${flags}`;
    const script = `${raw && 'stty raw -echo; (while sleep 0.2; do echo ready; done) & '}${spell(name, keys.length)}`;
    await run(name, busybox(script, { stdin: true, tty: flags === '-it' }));
    await typeKeys(context, name, ['attach', '-q', flags, name], keys);
  });
}

test('every byte, sent alone, comes back from cat in a container', async (context) => {
  await run('cat', busybox(IDLE));
  const child = fleet.spawnKubectl(context, ['exec', '-i', 'cat', '--', 'cat']);
  const sent = Buffer.from([...Array(256).keys(), 0x1e]);
  let echoed = Buffer.alloc(0);
  child.stdout.on('data', (chunk) => (echoed = Buffer.concat([echoed, chunk])));
  for (const byte of sent) {
    child.stdin.write(Buffer.of(byte));
    // The engine passes this one on with the next, or at the end.
    if (byte !== 0x1e && byte !== 0x1f) await once(child.stdout, 'data');
  }
  child.stdin.end();
  assert.equal(await once(child, 'close'), [0, null]);
  assert.equal(echoed, sent);
});

test.run();
