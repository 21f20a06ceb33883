// Peripherals on one RS-485 port share it, and take turns.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { deviceAt } from '../device-file.ts';
import type { Access, Connector, DriverContext } from '../driver.ts';
import { integer } from '../params.ts';
import { TimedOut, within } from '../patience.ts';
import { openPort, type Port, type PortSettings, portSettingsFrom } from '../serial-port.ts';
import { type Client, type Link, newClient } from './link.ts';
import { RtuFrames } from './rtu-frames.ts';

interface Bus {
  settings: PortSettings;
  opening: Promise<{ port: Port; client: Client }>;
  users: number;
  /** Resolves when all who are in the queue have had their turn. */
  free: Promise<unknown>;
}

/** An RTU answer does not say which request it is for, so one that is slightly late must find nobody waiting. */
const QUIET_AFTER_TIMEOUT_MS = 50;

/** By real path. */
const buses = new Map<string, Bus>();

export async function openRtuLink(
  { target, params }: Connector,
  unit: number,
  context: DriverContext,
): Promise<Link> {
  // Well within the time limit, so that those who queue behind a dead unit still keep theirs.
  const ms = integer(params, 'responseMs', [1, 60_000], Math.min(Math.ceil(context.timeoutMs / 4), 1000));
  const settings = portSettingsFrom(params);
  const bus = busAt(target, settings, context.access);
  bus.users += 1;
  const { port, client } = await bus.opening;
  const closing = new AbortController();
  // Modbus over serial line, 2.5.1.1: frames are 3.5 characters apart, and at least 1.75 ms.
  const gapMs = Math.max(Math.ceil(38_500 / settings.baudRate), 2) + 1;

  function queue<T>(send: (client: Client) => Promise<T>): Promise<T> {
    const turn = bus.free.then(() => {
      closing.signal.throwIfAborted();
      client.setID(unit);
      // Closing does not cut a turn short, since the answer is still on its way.
      return within({ ended: port.ended, ms, peer: `unit ${unit} on ${target}` }, () => send(client));
    });
    bus.free = turn.then(
      () => sleep(gapMs),
      (error: unknown) => sleep(gapMs + (error instanceof TimedOut ? QUIET_AFTER_TIMEOUT_MS : 0)),
    );
    return turn;
  }

  return {
    request: (send) => within({ ended: closing.signal }, () => queue(send)),
    check() {
      closing.signal.throwIfAborted();
      port.check();
    },
    close() {
      if (closing.signal.aborted) return;
      closing.abort(new Error(`${target} was closed`));
      bus.users -= 1;
      if (bus.users === 0) port.close();
    },
  };
}

function busAt(target: string, settings: PortSettings, access: Access): Bus {
  const path = deviceAt(target, access);
  const shared = buses.get(path);
  if (shared && isDeepStrictEqual(shared.settings, settings)) return shared;
  if (shared) {
    const inUse = Object.entries(shared.settings).map(([name, value]) => `${name} ${value}`);
    throw new Error(
      `another peripheral is using ${target} with ${inUse.join(', ')}; all on a port must agree`,
    );
  }

  const forget = (): void => void buses.delete(path);
  async function open(): Bus['opening'] {
    const port = await openPort(target, settings, access);
    port.ended.addEventListener('abort', forget);
    const client = await newClient(new RtuFrames(port));
    client.open();
    port.ended.throwIfAborted();
    return { port, client };
  }
  const bus = { settings, opening: open(), users: 0, free: Promise.resolve() };
  buses.set(path, bus);
  bus.opening.catch(() => buses.get(path) === bus && forget());
  return bus;
}
