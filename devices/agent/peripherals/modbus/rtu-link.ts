// Peripherals on one RS-485 port share it, and take turns.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { deviceAt } from '../driver-kit/device-file.ts';
import { NoAnswer, type Access, type Connector, type DriverContext } from '../driver-kit/driver.ts';
import { OwedAnswers } from '../driver-kit/owed-answers.ts';
import { integer } from '../driver-kit/params.ts';
import { TimedOut, within } from '../driver-kit/timeout.ts';
import { openPort, type Port, type PortSettings, portSettingsFrom } from '../driver-kit/serial-port.ts';
import { exceptionIn } from './exceptions.ts';
import { FairQueue } from './fair-queue.ts';
import { type Client, type Link, newClient, type Request, usable } from './link.ts';
import { type OwedByUnit, RtuFrames } from './rtu-frames.ts';

interface Bus {
  settings: PortSettings;
  opening: Promise<{ port: Port; client: Client; frames: RtuFrames }>;
  owed: OwedByUnit;
  queue: FairQueue;
}

/** The next request must not collide with an answer that is slightly late. */
const QUIET_AFTER_FAILURE_MS = 50;
/** A unit that answers, and is then silent for this long, has missed the requests that it still owes. */
const MIN_DRAIN_MS = 5000;
const READ_DISCRETE_INPUTS = 2;
const BITS_PER_CHARACTER = 11;

/** By real path. */
const buses = new Map<string, Bus>();
/** By real path too. A late answer can come after the port has been closed and opened again. */
const owedOnPorts = new Map<string, OwedByUnit>();

export async function openRtuLink(
  { target, params }: Connector,
  unit: number,
  context: DriverContext,
): Promise<Link> {
  // Well within the time limit, so that those who queue behind a dead unit still keep theirs.
  const ms = integer(params, 'responseMs', [1, 60_000], Math.min(Math.ceil(context.timeoutMs / 4), 1000));
  const settings = portSettingsFrom(params);
  const bus = busAt(target, settings, context.access);
  const closing = new AbortController();
  bus.queue.add(closing);
  const { port, client, frames } = await bus.opening;
  const owed = bus.owed.get(unit) ?? new OwedAnswers();
  bus.owed.set(unit, owed);
  const drainMs = Math.max(2 * ms, MIN_DRAIN_MS);
  // Modbus over serial line, 2.5.1.1: frames are 3.5 characters apart, and at least 1.75 ms.
  const gapMs = Math.max(Math.ceil(38_500 / settings.baudRate), 2) + 1;

  function unanswered(error: unknown): never {
    if (!(error instanceof TimedOut)) throw error;
    const doubt = owed.isAnswering ? ', but for one that may be to an earlier request' : '';
    throw new NoAnswer(error.message + doubt);
  }

  async function takeTurn<T>(work: (request: Request) => Promise<T>, isProbe = false): Promise<T> {
    const release = await bus.queue.take(closing);
    let quiet = Promise.resolve();
    const request: Request = async (send, { beforeSend, dataBytes = 0 } = {}) => {
      await quiet;
      closing.signal.throwIfAborted();
      client.setID(unit);
      frames.isProbing = isProbe;
      const lineMs = Math.floor((dataBytes * BITS_PER_CHARACTER * 1000) / settings.baudRate);
      // Closing does not cut a turn short, since the answer is still on its way.
      const exchange = within(
        { ended: port.ended, ms: ms + lineMs, remote: `unit ${unit} on ${target}` },
        () => {
          beforeSend?.();
          return usable(send(client));
        },
      );
      quiet = exchange.then(
        () => sleep(gapMs),
        (error: unknown) => sleep(exceptionIn(error) === undefined ? gapMs + QUIET_AFTER_FAILURE_MS : gapMs),
      );
      return exchange.catch(unanswered);
    };
    return work(request).finally(() => void quiet.then(() => release()));
  }

  /** Harmless, and with another function than those owed. Not the diagnostic echo, whose frame libmodbus misreads. */
  function probe(): Promise<unknown> {
    const owesInputs = owed.requests.some(({ code, isProbe }) => code === READ_DISCRETE_INPUTS && !isProbe);
    return owesInputs ? client.readCoils(0, 1) : client.readDiscreteInputs(0, 1);
  }

  /** An RTU answer does not say which request it is for, so the unit first has to be done with earlier ones. */
  async function catchUp(): Promise<void> {
    const isBehind = (): boolean => owed.requests.some(({ isProbe }) => !isProbe);
    // An exception serves as well as a value. Some units ignore a function that they lack.
    if (isBehind() && !owed.isAnswering) await takeTurn((request) => request(probe), true).catch(() => {});
    if (isBehind()) await owed.drain(drainMs, closing.signal);
  }

  return {
    inTurn: (work) =>
      within({ ended: closing.signal }, async () => {
        await catchUp();
        return takeTurn(work);
      }),
    check() {
      closing.signal.throwIfAborted();
      port.check();
    },
    close() {
      if (closing.signal.aborted) return;
      closing.abort(new Error(`${target} was closed`));
      bus.queue.delete(closing);
      if (bus.queue.size === 0) port.close();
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

  const owed: OwedByUnit = owedOnPorts.get(path) ?? new Map();
  owedOnPorts.set(path, owed);
  const forget = (): void => void buses.delete(path);
  async function open(): Bus['opening'] {
    const port = await openPort(target, settings, access);
    port.ended.addEventListener('abort', forget);
    const frames = new RtuFrames(port, owed);
    const client = await newClient(frames);
    port.ended.throwIfAborted();
    return { port, client, frames };
  }
  const bus = { settings, owed, opening: open(), queue: new FairQueue() };
  buses.set(path, bus);
  bus.opening.catch(() => buses.get(path) === bus && forget());
  return bus;
}
