import { NotSent, Unconfirmed } from '../errors.ts';
import type { Checkpoint, Interpreter, InterpreterContext, Job, UpdateTarget } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import type { Value } from '../thing.ts';
import { operate, passThrough, refresh, write } from './actions.ts';
import type { Device } from './device.ts';
import { Devices } from './devices.ts';
import { proveRestart, RESTART, restart } from './restart.ts';
import { proveUpdate, UPDATE, update } from './update.ts';
import { Receiver } from './receiver.ts';
import { prefixOfSubscription, prefixOfWill } from './topics.ts';

export class ShellyInterpreter implements Interpreter {
  readonly #devices: Devices;
  readonly #receiver: Receiver;

  constructor(context: InterpreterContext) {
    this.#devices = new Devices(context);
    this.#receiver = new Receiver(this.#devices);
  }

  receive(message: StockMessage): boolean {
    return this.#receiver.receive(message);
  }

  joined(will: StockMessage | undefined): void {
    const device = this.#devices.at(prefixOfWill(will) ?? '');
    if (device) this.#devices.reconnect(device);
  }

  subscribed(filter: string, will: StockMessage | undefined): void {
    const prefix = prefixOfSubscription(filter, will);
    if (prefix) this.#devices.connect(this.#devices.open(prefix));
  }

  async write(id: string, property: string, value: NonNullable<Value>, signal: AbortSignal): Promise<void> {
    return write(this.#device(id), property, value, signal);
  }

  async operate(id: string, operation: string, data: string, signal: AbortSignal): Promise<string> {
    return operate(this.#device(id), operation, data, signal);
  }

  async refresh(id: string, signal: AbortSignal): Promise<void> {
    return refresh(this.#device(id), signal);
  }

  async passThrough(id: string, words: string[], signal: AbortSignal): Promise<string> {
    return passThrough(this.#device(id), words, signal);
  }

  forget(id: string): void {
    const device = this.#devices.withId(id);
    if (device && !device.connection) this.#devices.remove(device);
  }

  async restart(id: string, job: Job): Promise<void> {
    return restart(this.#device(id), job);
  }

  async update(id: string, target: UpdateTarget, job: Job): Promise<void> {
    return update(this.#device(id), target, job);
  }

  async resume(id: string, checkpoint: Checkpoint, job: Job): Promise<void> {
    const device = this.#devices.withId(id);
    if (!device) throw new Unconfirmed(`the device ${id} is no longer known`);
    const before = RESTART.or(UPDATE).safeParse(checkpoint).data;
    if (!before) throw new Unconfirmed('this release cannot read how far the job had come');
    return before.job === 'restart' ? proveRestart(device, before, job) : proveUpdate(device, before, job);
  }

  #device(id: string): Device {
    const device = this.#devices.withId(id);
    if (!device) throw new NotSent(`the device ${id} is no longer known`);
    return device;
  }
}
