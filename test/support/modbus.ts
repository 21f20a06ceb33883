// A Modbus server on libmodbus. Its registers are reached over its stdin, and not through Modbus.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { requirePrograms } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';

type Table = 'holding' | 'input' | 'coil' | 'discrete';

let binary: string | undefined;

/** From a `before` hook, this skips the suite's tests by name if the server cannot be built. */
export function requireModbusServer() {
  if (binary) return binary;
  requirePrograms('gcc');
  if (!existsSync('/usr/include/modbus/modbus.h'))
    throw new MissingProgramError('install libmodbus-dev; .ci/run names the packages');
  const source = fileURLToPath(new URL('../fixtures/modbus-server.c', import.meta.url));
  const output = join(scratchDirectory(), 'modbus-server');
  execFileSync('gcc', ['-Wall', '-Wextra', '-Werror', '-o', output, source, '-lmodbus']);
  return (binary = output);
}

export async function runModbusServer(context: Context, mode: 'tcp' | 'rtu', where: string) {
  const child = spawn(requireModbusServer(), [mode, where], { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const stop = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  context.defer(stop);
  child.stdin.on('error', () => {});
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function answer() {
    const { done, value } = await lines.next();
    if (done) throw new Error('The Modbus server is not running.');
    return Number(value);
  }
  function ask(command: string) {
    child.stdin.write(`${command}\n`);
    return answer();
  }
  return {
    port: await answer(),
    stop,
    /** Leaves connections open and unanswered. */
    hang: () => void child.kill('SIGSTOP'),
    get: (table: Table, address: number) => ask(`get ${table} ${address}`),
    count: (what: 'requests' | 'connections') => ask(`count ${what} 0`),
    async set(table: Table, address: number, ...values: number[]) {
      for (const [at, value] of values.entries()) await ask(`set ${table} ${address + at} ${value & 0xffff}`);
    },
  };
}

/** Modbus TCP on loopback, for any unit id, with addresses 0 to 999. */
export async function startModbusServer(context: Context) {
  let server = await runModbusServer(context, 'tcp', '0');
  const { port } = server;
  return {
    port,
    get: (table: Table, address: number) => server.get(table, address),
    set: (table: Table, address: number, value: number) => server.set(table, address, value),
    holding: (address: number) => server.get('holding', address),
    setHolding: (address: number, value: number) => server.set('holding', address, value),
    stop: () => server.stop(),
    /** On the same port, and with every register at 0, as after a power cut. */
    async start() {
      await server.stop();
      server = await runModbusServer(context, 'tcp', String(port));
    },
  };
}
