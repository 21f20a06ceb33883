import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { WebSocket } from 'ws';
import { freePort } from '../../src/dev/ports.ts';
import type { Fleet } from './fleet.ts';

const MIB = 2 ** 20;
/** Node.js lists only the timers that keep it alive, so all are counted as they come and go. */
const COUNT_TIMERS = `globalThis.timers = new Set();
  process.getBuiltinModule('async_hooks').createHook({
    init: (id, type) => type === 'Timeout' && timers.add(id),
    destroy: (id) => timers.delete(id),
  }).enable()`;

/** Restarts the gateway with its inspector on loopback. The result makes one call of the inspector's protocol. */
async function openInspector(fleet: Fleet, preload?: string) {
  const address = `127.0.0.1:${await freePort()}`;
  const { NODE_OPTIONS = '' } = process.env;
  const imports = preload ? `--import=data:text/javascript,${encodeURIComponent(preload)}` : '';
  await fleet.gateway.stop();
  process.env.NODE_OPTIONS = `${NODE_OPTIONS} --inspect=${address} ${imports}`;
  await fleet.startGateway().finally(() => (process.env.NODE_OPTIONS = NODE_OPTIONS));
  const [{ webSocketDebuggerUrl }] = (await (await fetch(`http://${address}/json/list`)).json()) as [any];
  return async function ask(method: string, params = {}) {
    const socket = new WebSocket(webSocketDebuggerUrl);
    await once(socket, 'open');
    socket.send(JSON.stringify({ id: 1, method, params }));
    const [answer] = await once(socket, 'message');
    socket.close();
    await once(socket, 'close');
    return JSON.parse(String(answer)).result;
  };
}

/** Restarts the gateway. The result runs a step while its steady clock stands still, so that no budget refills. */
export async function clockStopper(fleet: Fleet) {
  const ask = await openInspector(fleet);
  const evaluate = (expression: string) => ask('Runtime.evaluate', { expression });
  return async function whileClockStands(step: () => Promise<unknown>) {
    await evaluate('{ const at = performance.now(); performance.now = () => at; }');
    await step().finally(() => evaluate('delete performance.now'));
  };
}

/** Restarts the gateway. The result gives what it holds after a full collection. */
export async function inspect(fleet: Fleet, { countsTimers = false } = {}) {
  const ask = await openInspector(fleet, countsTimers ? COUNT_TIMERS : undefined);
  return async function holdings() {
    // Buffers are only freed by the collection after the one that finds them dead.
    for (let pass = 0; pass < 2; pass++) await ask('HeapProfiler.collectGarbage');
    const expression = '({ ...process.memoryUsage(), timers: globalThis.timers?.size })';
    const { heapUsed, external, rss, timers } = (
      await ask('Runtime.evaluate', { expression, returnByValue: true })
    ).result.value;
    // Those to the API server are a pool, which empties by itself.
    const descriptors = readdirSync(`/proc/${fleet.gateway.child.pid}/fd`).length - socketsTo(fleet);
    return { live: (heapUsed + external) / MIB, resident: rss / MIB, timers: timers as number, descriptors };
  };
}

function socketsTo({ plane, gateway }: Fleet) {
  const port = Number(new URL(plane.server).port).toString(16).toUpperCase().padStart(4, '0');
  const rows = readFileSync('/proc/net/tcp', 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/));
  const inodes = new Set(
    rows.filter((row) => row[2]?.endsWith(`:${port}`)).map((row) => `socket:[${row[9]}]`),
  );
  const directory = `/proc/${gateway.child.pid}/fd`;
  return readdirSync(directory).filter((name) => inodes.has(linkOf(`${directory}/${name}`))).length;
}

function linkOf(path: string) {
  try {
    return readlinkSync(path);
  } catch {
    return '';
  }
}
