import { LimitError } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS } from '../limits.ts';
import { Device, type Connection, type DeviceSurroundings } from './device.ts';
import { parseRecord } from './components/record.ts';
import { Rpc } from './rpc.ts';
import { keepInSync } from './sync.ts';

/** For a device from the memo to show itself, and for a sleeping one on top of two intervals. */
const GRACE_MS = 60_000;

/** Which device is under which prefix, and whether it is there. */
export class Devices implements DeviceSurroundings {
  readonly context: InterpreterContext;
  readonly rpc: Rpc;
  readonly #byPrefix = new Map<string, Device>();
  readonly #byId = new Map<string, Device>();
  readonly #overdue = new Map<Device, NodeJS.Timeout>();

  constructor(context: InterpreterContext) {
    this.context = context;
    this.rpc = new Rpc(context);
    context.closed.addEventListener('abort', () => this.#overdue.forEach((timer) => clearTimeout(timer)));
    for (const [id, text] of context.memo.entries()) this.#remember(id, text);
  }

  at(prefix: string): Device | undefined {
    return this.#byPrefix.get(prefix);
  }

  withId(id: string): Device | undefined {
    return this.#byId.get(id);
  }

  /** For a prefix that has shown signs of Gen2. */
  open(prefix: string): Device {
    const known = this.at(prefix);
    if (known) return known;
    if (this.#byPrefix.size >= STOCK_LIMITS.things)
      throw new LimitError(`it is over the limit of ${STOCK_LIMITS.things} devices`);
    const device = new Device(this, prefix);
    this.#byPrefix.set(prefix, device);
    return device;
  }

  /** Safe to repeat. */
  connect(device: Device): Connection {
    if (device.connection) return device.connection;
    const connection = { ending: new AbortController() };
    device.connection = connection;
    // Its owner may have chosen these in place of notifications.
    this.context.listen(`${device.prefix}/status/+`);
    // What has come with this message need not be asked for.
    queueMicrotask(() => void keepInSync(device, connection));
    return connection;
  }

  /** It has certainly connected again, and may have missed or done anything in between. */
  reconnect(device: Device): Connection {
    this.#lose(device);
    this.heard(device);
    if (device.id) this.context.reconnected(device.id);
    device.setAbsence(undefined);
    return this.connect(device);
  }

  offline(device: Device): void {
    if (!device.facts) return this.remove(device);
    this.#lose(device);
    if (device.isSleeper) return;
    this.#stopExpecting(device);
    device.setAbsence('it is offline');
  }

  /** Sleep is not absence, but two missed wakes are. */
  heard(device: Device): void {
    const wakeSeconds = device.facts?.wakeSeconds;
    if (wakeSeconds) this.#expect(device, 2000 * wakeSeconds + GRACE_MS, 'it has missed two wakes');
    else this.#stopExpecting(device);
  }

  remove(device: Device): void {
    const { id, prefix } = device;
    this.#lose(device);
    this.#stopExpecting(device);
    if (this.at(prefix) === device) this.#byPrefix.delete(prefix);
    this.context.setProblem(undefined, `the Shelly at ${prefix}`);
    if (id === undefined) return;
    this.#byId.delete(id);
    this.context.remove(id);
    this.context.memo.delete(id);
  }

  identify(device: Device, id: string): boolean {
    const { prefix, connection } = device;
    if (this.at(prefix) !== device) return false;
    if (connection?.isIdentified) {
      connection.conflict ??= `another device, ${id}, has the same topic prefix`;
      device.setAbsence(connection.conflict);
      return false;
    }
    const moved = this.withId(id);
    if (!moved && device.id === undefined) {
      this.#name(device, id);
      return true;
    }
    // The owner has replaced the device, or has given it this prefix.
    this.remove(device);
    if (moved) this.#move(moved, prefix);
    else this.#name(this.open(prefix), id);
    this.reconnect(this.open(prefix)).hasBirth = connection?.hasBirth;
    return false;
  }

  #name(device: Device, id: string): void {
    // One login is one Node, so a new device on it stands in for one that is not connected.
    if (!this.context.isShared)
      for (const other of this.#byId.values()) if (!other.connection) this.remove(other);
    device.id = id;
    this.#byId.set(id, device);
  }

  #move(device: Device, prefix: string): void {
    if (this.at(device.prefix) === device) this.#byPrefix.delete(device.prefix);
    device.prefix = prefix;
    this.#byPrefix.set(prefix, device);
  }

  #remember(id: string, text: string): void {
    const record = parseRecord(text);
    if (!record) return;
    try {
      const device = new Device(this, record.prefix, { id, record });
      this.#byPrefix.set(record.prefix, device);
      this.#byId.set(id, device);
      if (device.isSleeper) this.heard(device);
      else this.#expect(device, GRACE_MS, 'it has not been heard from');
    } catch (error) {
      this.context.setProblem(undefined, id, (error as Error).message);
    }
  }

  #lose(device: Device): void {
    device.losses++;
    device.disconnect();
  }

  #expect(device: Device, ms: number, absence: string): void {
    this.#stopExpecting(device);
    this.#overdue.set(device, setTimeout(() => device.setAbsence(absence), ms).unref());
  }

  #stopExpecting(device: Device): void {
    clearTimeout(this.#overdue.get(device));
    this.#overdue.delete(device);
  }
}
