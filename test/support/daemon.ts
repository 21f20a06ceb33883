import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { startChild, type Child } from '../../src/dev/child.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

/** A server program that can be stopped and started again. It has started when its loopback port accepts. */
export async function startDaemon({ defer }: Context, [command, ...args]: string[], port: number) {
  const logFile = join(scratchDirectory(), 'log');
  let child: Child;
  async function start() {
    child = startChild({ name: command!, command: command!, args, logFile });
    await until(`${command} to listen`, async () => {
      const socket = connect(port, '127.0.0.1');
      await once(socket, 'connect').catch(() => Promise.reject(new Error(child.logTail())));
      return socket.destroy();
    });
  }
  defer(() => child.stop());
  await start();
  return { start, stop: () => child.stop(), signal: (name: string) => process.kill(child.pid, name) };
}
