import { matchesFilter } from '../../protocol/topic-filter.ts';
import { NotSent, Unsupported } from '../errors.ts';
import type { Checkpoint, Interpreter, InterpreterContext, Job, UpdateTarget } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import type { Value } from '../thing.ts';
import { configKeyOf, PREFIX, STATUS_TOPIC } from './address.ts';
import { Configs } from './configs.ts';
import type { Device } from './device.ts';
import type { Entity } from './entity.ts';
import { afterSending } from './errors.ts';
import type { Command } from './config/facet.ts';
import { otherConfigKeyOf } from './other-prefix.ts';
import { restart, resumeRestart } from './restart.ts';
import { Space } from './space.ts';
import { resumeUpdate, update } from './update.ts';

export function asksForStatus(filter: string): boolean {
  return filter.startsWith(PREFIX) && matchesFilter(filter, STATUS_TOPIC);
}

export class DiscoveryInterpreter implements Interpreter {
  readonly #space: Space;
  readonly #configs: Configs;
  #connections = 0;
  #announcements = 0;

  constructor(context: InterpreterContext) {
    this.#space = new Space(context);
    this.#configs = new Configs(this.#space);
    this.#configs.load();
    context.closed.addEventListener('abort', () => {
      for (const device of this.#configs.devices.values())
        for (const each of device.properties) each.stopTimers();
    });
  }

  receive(message: StockMessage): boolean {
    const key = configKeyOf(message.topic) ?? this.#otherKeyOf(message);
    if (key === undefined) return this.#space.receive(message);
    this.#configs.receive(key, message.payload);
    return true;
  }

  joined(): void {
    this.#connections++;
    this.#space.joinedAt = ++this.#space.now;
  }

  /**
   * Zigbee2MQTT answers each announcement with all its states, and subscribes twice; others subscribe again when they
   * hear one. So there is one for each connection, and it is not retained.
   */
  subscribed(filter: string): void {
    const { context } = this.#space;
    // The connection that showed the dialect has joined before there was an interpreter.
    this.#connections ||= 1;
    if (context.isShared || !asksForStatus(filter) || this.#announcements >= this.#connections) return;
    this.#announcements++;
    context.announce(STATUS_TOPIC, 'online');
  }

  async write(thing: string, id: string, value: NonNullable<Value>, signal: AbortSignal): Promise<void> {
    const property = this.#device(thing).properties.find((each) => each.id === id);
    const write = property?.facet.write;
    if (!write) throw new Unsupported('it cannot be written');
    await this.#send(property.entity, () => write(value, property.entity), signal);
  }

  async operate(thing: string, id: string, data: string, signal: AbortSignal): Promise<undefined> {
    const operation = this.#device(thing).operations.get(id);
    if (!operation) throw new Unsupported('it has no such operation');
    await this.#send(operation.entity, () => operation.action.command(data), signal);
    return undefined;
  }

  forget(thing: string): void {
    this.#configs.forget(thing);
  }

  async restart(thing: string, job: Job): Promise<void> {
    await restart(this.#device(thing), job);
  }

  async update(thing: string, target: UpdateTarget, job: Job): Promise<void> {
    await update(this.#device(thing), target, job);
  }

  async resume(thing: string, checkpoint: Checkpoint, job: Job): Promise<void> {
    try {
      await (checkpoint.job === 'update' ? resumeUpdate : resumeRestart)(
        this.#device(thing),
        checkpoint,
        job,
      );
    } catch (error) {
      afterSending(error);
    }
  }

  #otherKeyOf(message: StockMessage): string | undefined {
    const { isShared, memo } = this.#space.context;
    return isShared ? undefined : otherConfigKeyOf(message, (key) => memo.get(key) !== undefined);
  }

  #device(thing: string): Device {
    const device = this.#configs.devices.get(thing);
    if (!device) throw new NotSent('the device no longer describes it');
    return device;
  }

  async #send(entity: Entity, build: () => Command, signal: AbortSignal): Promise<void> {
    if (entity.absence) throw new NotSent(entity.absence);
    await this.#space.send(this.#space.prepare(build), signal);
  }
}
