// Simulated devices in a process of their own. Imported, it starts that process; forked, it is that process.
import { fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { runSimulator, type SimulatorOptions } from '../../devices/simulator/simulator.ts';
import { generatePassword } from '../../src/identity/passwords.ts';
import { registerDevice } from '../../src/identity/registration.ts';
import type { Fleet } from '../support/fleet.ts';
import type { Context } from '../support/suite.ts';
import { inParallel } from './bare-client.ts';

export type Order = Pick<SimulatorOptions, 'url' | 'ca' | 'devices'>;

/** `starts` has "<device> <command>" for each container that one of them has started. */
export function startCrowd({ defer }: Context) {
  const child = fork(fileURLToPath(import.meta.url), {
    execArgv: [...process.execArgv, '--max-old-space-size=4096'],
  });
  const starts: string[] = [];
  child.on('message', (start: string) => starts.push(start));
  defer(() => child.kill('SIGKILL'));
  return { starts, connect: (order: Order) => void child.send(order), stop: () => child.kill('SIGKILL') };
}

export async function register(fleet: Fleet, prefix: string, count: number, spec = {}) {
  const devices: Order['devices'] = [];
  await inParallel(count, async (at) => {
    const name = `${prefix}-${at}`;
    const { password, hash } = generatePassword();
    await registerDevice(fleet.admin, { namespace: 'default', name, passwordHash: hash, spec });
    devices[at] = { username: `default/${name}`, password };
  });
  return devices;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const onStart = (device: string, command: string[]) => process.send!(`${device} ${command.at(-1)}`);
  process.on('disconnect', () => process.exit());
  process.on('message', (order: Order) => {
    void runSimulator(
      { ...order, version: '0', isBasic: false, onStart, onChange() {} },
      new AbortController().signal,
    );
  });
}
