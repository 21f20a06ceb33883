import { NotSent, Unconfirmed, Unsupported } from '../errors.ts';
import type { Checkpoint, Interpreter, InterpreterContext, Job, UpdateTarget } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import type { Value } from '../thing.ts';
import { BOOT } from './boot.ts';
import { writeCommand } from './controls.ts';
import { commandIn, textOfReplies } from './pass-through.ts';
import type { Plug } from './plug.ts';
import { Plugs } from './plugs.ts';
import { commandOf } from './replies.ts';
import { proveRestart, restart } from './restart.ts';
import { Router } from './router.ts';
import { proveUpdate, update, UPDATE } from './update.ts';
import { Watch } from './watch.ts';

export class TasmotaInterpreter implements Interpreter {
  readonly #context: InterpreterContext;
  readonly #plugs: Plugs;
  readonly #router: Router;

  constructor(context: InterpreterContext) {
    this.#context = context;
    this.#plugs = new Plugs(context);
    this.#router = new Router(context, this.#plugs);
    this.#plugs.restore();
    context.closed.addEventListener('abort', () => {
      for (const plug of this.#plugs.all) plug.availability.stop();
    });
  }

  receive(message: StockMessage): boolean {
    return this.#router.receive(message);
  }

  subscribed(filter: string, will: StockMessage | undefined): void {
    this.#router.subscribed(filter, will);
  }

  async write(id: string, property: string, value: NonNullable<Value>, signal: AbortSignal): Promise<void> {
    const { queue, thing } = this.#plug(id);
    await queue.write(writeCommand(property, value, thing.properties.colourDigits), signal);
  }

  async operate(id: string, operation: string, _data: string, signal: AbortSignal): Promise<string> {
    const { queue, thing } = this.#plug(id);
    const command = thing.operations.get(operation);
    if (!command) throw new Unsupported('the device no longer has that operation');
    const replies = await queue.act(command, signal);
    if (replies.length === 0) throw new Unconfirmed(`the device gave no reply to ${command.name}`);
    return textOfReplies(replies);
  }

  async refresh(id: string, signal: AbortSignal): Promise<void> {
    const { queue } = this.#plug(id);
    if (await queue.ask(commandOf('Status 11'), signal)) await queue.ask(commandOf('Status 10'), signal);
  }

  async passThrough(id: string, words: string[], signal: AbortSignal): Promise<string> {
    return textOfReplies(await this.#plug(id).queue.act(commandIn(words), signal));
  }

  forget(id: string): void {
    const plug = this.#plugs.withId(id);
    if (plug && !plug.presence.isOnline) this.#plugs.remove(plug);
  }

  async restart(id: string, job: Job): Promise<void> {
    await restart(new Watch(this.#context, this.#plug(id), job));
  }

  async update(id: string, target: UpdateTarget, job: Job): Promise<void> {
    await update(new Watch(this.#context, this.#plug(id), job), target);
  }

  async resume(id: string, checkpoint: Checkpoint, job: Job): Promise<void> {
    const plug = await this.#context.until('the device', () => this.#plugs.withId(id), job.signal);
    const watch = new Watch(this.#context, plug, job);
    const boot = BOOT.safeParse(checkpoint).data;
    const versions = UPDATE.safeParse(checkpoint).data;
    if (checkpoint.job === 'restart' && boot) return proveRestart(watch, boot);
    if (checkpoint.job === 'update' && versions) return proveUpdate(watch, versions);
    throw new Unconfirmed('its checkpoint cannot be read');
  }

  #plug(id: string): Plug {
    const plug = this.#plugs.withId(id);
    if (!plug) throw new NotSent('the device is no longer known');
    return plug;
  }
}
