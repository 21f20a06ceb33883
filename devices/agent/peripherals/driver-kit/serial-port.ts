// A serial port, for the drivers that use one.
import { isatty } from 'node:tty';
import type { SerialPort } from 'serialport';
import { deviceAt } from './device-file.ts';
import type { Access, Params } from './driver.ts';
import { choice, integer } from './params.ts';

export interface PortSettings {
  baudRate: number;
  dataBits: 5 | 6 | 7 | 8;
  parity: 'none' | 'even' | 'odd';
  stopBits: 1 | 2;
}

export interface Port {
  ended: AbortSignal;
  onData(listener: (data: Buffer) => void): void;
  /** Resolves once the kernel has it. */
  write(data: Buffer | string): Promise<void>;
  /** Throws if it has ended or gone. */
  check(): void;
  close(): void;
}

export const PORT_PARAMS = ['baudRate', 'dataBits', 'parity', 'stopBits'];

const HANG_UP_CHECK_MS = 250;

/** By path. A port stays locked until its close has finished. */
const closing = new Map<string, Promise<unknown>>();

export function portSettingsFrom(params: Params): PortSettings {
  return {
    baudRate: integer(params, 'baudRate', [50, 12_000_000], 9600),
    dataBits: integer(params, 'dataBits', [5, 8], 8) as PortSettings['dataBits'],
    parity: choice(params, 'parity', ['none', 'even', 'odd']),
    stopBits: integer(params, 'stopBits', [1, 2], 1) as PortSettings['stopBits'],
  };
}

export async function openPort(target: string, settings: PortSettings, access: Access): Promise<Port> {
  const path = deviceAt(target, access);
  const port = new (await loadSerialPort())({ path, ...settings, autoOpen: false });
  await closing.get(path);
  const failure = await new Promise<Error | null>((resolve) => port.open(resolve));
  if (failure) {
    const isLocked = failure.message.includes('lock');
    const reason = isLocked
      ? 'another peripheral or program is using it'
      : failure.message.replace(/^Error:? /, '');
    throw new Error(`cannot open ${target} as a serial port: ${reason}`, { cause: failure });
  }

  const ending = new AbortController();
  function end(what: string): void {
    if (ending.signal.aborted) return;
    clearInterval(watch);
    const closed = new Promise((resolve) => port.close(resolve));
    closing.set(path, closed);
    void closed.then(() => closing.get(path) === closed && closing.delete(path));
    ending.abort(new Error(`${target} ${what}`));
  }
  // A terminal that has hung up reads as empty, and serialport then reads again for ever.
  function noticeHangUp(): void {
    if (!isatty((port.port as { fd: number | null } | undefined)?.fd ?? -1)) end('has gone');
  }
  const watch = setInterval(noticeHangUp, HANG_UP_CHECK_MS).unref();
  port.on('error', (error) => end(`failed: ${error.message}`));
  port.on('close', () => end('has gone'));

  return {
    ended: ending.signal,
    onData: (listener) => void port.on('data', listener),
    write: (data) =>
      new Promise((resolve) =>
        port.write(data, (error) => (error ? end(`failed: ${error.message}`) : resolve())),
      ),
    check() {
      noticeHangUp();
      ending.signal.throwIfAborted();
    },
    close: () => end('was closed'),
  };
}

async function loadSerialPort(): Promise<typeof SerialPort> {
  try {
    return (await import('serialport')).SerialPort;
  } catch (cause) {
    const reason = (cause as NodeJS.ErrnoException).code ?? (cause as Error).message.split('\n')[0];
    throw new Error(
      `serial ports need the serialport package (${reason}): run "npm install serialport@13" in the directory that holds the agent's file, and restart the agent`,
      { cause },
    );
  }
}
