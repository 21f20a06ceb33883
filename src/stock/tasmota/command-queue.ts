import { printable } from '../../protocol/text.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { Waits } from '../waits.ts';
import { Outstanding, type Pending } from './outstanding.ts';
import { isRefusal, isWholeStatus, type Command, type Reply } from './replies.ts';

/** Of a command's topic and payload. Older releases drop a larger packet without a word. */
const MAX_COMMAND_BYTES = 990;
const MAX_REPLIES = 64;
/** Some commands answer under another name, or not at all. After so long, a barrier finds out. */
const QUIET_MS = 2000;

export interface Recipient {
  /** What its commands' topics begin with. */
  path(): string;
  isListening(): boolean;
}

/** One command of ours, from just before it leaves. */
interface Exchange {
  isSent: boolean;
  others: Reply[];
  outcome?: Reply[] | Error;
}

const isBacklog = ({ name, payload }: Command): boolean => /^backlog\d?$/i.test(name) && payload !== '';

/** Sends a device one command at a time, and finds its reply. */
export class CommandQueue {
  readonly outstanding = new Outstanding();
  readonly #context: InterpreterContext;
  readonly #recipient: Recipient;
  readonly #waits = new Waits();
  readonly #turns = new Set<object>();
  #exchange: Exchange | undefined;
  /** A device that has just booted publishes its relays, in the very form of a reply. */
  #maySpeakUnasked = false;

  constructor(context: InterpreterContext, recipient: Recipient) {
    this.#context = context;
    this.#recipient = recipient;
  }

  /** Whether the device listens may have changed. */
  poke(): void {
    this.#waits.poke();
  }

  /** Its sessions are clean, so nothing that was sent before will be answered. */
  connectionEnded(): void {
    this.#maySpeakUnasked = true;
    const exchange = this.#exchange;
    this.outstanding.forget(exchange?.isSent === false);
    if (exchange?.isSent)
      this.#end(exchange, new Unconfirmed('the device lost its connection before it replied'));
  }

  /** For what changes nothing and has one reply under its own name. */
  async ask(question: Command, signal: AbortSignal): Promise<Reply> {
    const [reply] = await this.#inTurn(question, signal, () => this.#send({ command: question }, signal));
    if (!reply) throw new Unconfirmed(`the device did not answer ${question.name}`);
    return accepted(question, [reply])[0] as Reply;
  }

  /**
   * Sends it at most once, unless `check` throws when its turn has come. Resolves to its replies, which are none if the
   * device has gone on without one.
   */
  async act(command: Command, signal: AbortSignal, check?: () => void): Promise<Reply[]> {
    const replies = await this.#inTurn(command, signal, async () => {
      if (this.#maySpeakUnasked) await this.#clear(signal);
      check?.();
      if (isBacklog(command)) return this.#sendBacklog(command, signal);
      const timer = setTimeout(() => this.#probe(), QUIET_MS).unref();
      return this.#send({ command }, signal).finally(() => clearTimeout(timer));
    });
    return accepted(command, replies);
  }

  async #inTurn(command: Command, signal: AbortSignal, send: () => Promise<Reply[]>): Promise<Reply[]> {
    this.#checkSize(command);
    const turn = {};
    this.#turns.add(turn);
    try {
      await this.#waits.until(
        () => this.#turns.values().next().value === turn && this.#recipient.isListening(),
        [signal, this.#context.closed],
        (cause) => new NotSent(`the device was not ready for a command: ${cause}`),
      );
      if (!this.outstanding.isEmpty) await this.#clear(signal);
      return await send();
    } finally {
      this.#turns.delete(turn);
      this.poke();
    }
  }

  /** Waits until the device is past all earlier commands, whose replies could pass for the next one's. */
  async #clear(signal: AbortSignal): Promise<void> {
    try {
      await this.#send({ command: this.#barrier() }, signal);
    } catch (error) {
      throw new NotSent(`the device is not answering: ${(error as Error).message}`, { cause: error });
    }
  }

  /** Its commands run some time apart, with others in between, so its end is marked from within. */
  async #sendBacklog({ name, payload }: Command, signal: AbortSignal): Promise<Reply[]> {
    const last = this.#barrier(payload);
    const command = { name, payload: `${payload};${last.name} ${last.payload}`.trim() };
    this.#checkSize(command);
    return this.#send({ command, last }, signal);
  }

  #probe(): void {
    if (!this.#exchange?.isSent || this.#exchange.outcome) return;
    const command = this.outstanding.barrier();
    if (!command) return;
    this.outstanding.add({ command, awaitsEcho: this.#context.isShared });
    this.#context.announce(this.#recipient.path() + command.name, command.payload);
  }

  #barrier(besides = ''): Command {
    for (;;) {
      const barrier = this.outstanding.barrier(besides);
      if (barrier) return barrier;
      if (!this.outstanding.forgetOldest()) throw new Unsupported('send this backlog in two parts');
    }
  }

  async #send({ command, last }: Pending, signal: AbortSignal): Promise<Reply[]> {
    const exchange: Exchange = { isSent: false, others: [] };
    const pending: Pending = {
      command,
      last,
      awaitsEcho: this.#context.isShared,
      onOther: (reply) => {
        if (exchange.others.length < MAX_REPLIES) exchange.others.push(reply);
      },
      onEnd: (reply) => {
        this.#maySpeakUnasked = false;
        this.#end(exchange, repliesTo(pending, exchange.others, reply));
      },
    };
    this.#exchange = exchange;
    this.outstanding.add(pending);
    try {
      await this.#context.send(this.#recipient.path() + command.name, command.payload, signal);
      exchange.isSent = true;
      const outcome = await this.#waits.until(
        () => exchange.outcome,
        [signal, this.#context.closed],
        (cause) => new Unconfirmed(`the reply to ${command.name} did not come: ${cause}`),
      );
      if (outcome instanceof Error) throw outcome;
      return outcome;
    } finally {
      // One that has left stays outstanding, to take its late reply.
      if (!exchange.isSent) this.outstanding.remove(pending);
      pending.onEnd = undefined;
      pending.onOther = undefined;
      this.#exchange = undefined;
    }
  }

  #end(exchange: Exchange, outcome: Reply[] | Error): void {
    exchange.outcome ??= outcome;
    this.poke();
  }

  #checkSize({ name, payload }: Command): void {
    if (Buffer.byteLength(this.#recipient.path() + name + payload) > MAX_COMMAND_BYTES)
      throw new Unsupported(`Tasmota takes a command of at most ${MAX_COMMAND_BYTES} bytes, with its topic`);
  }
}

function repliesTo({ command, last }: Pending, others: Reply[], own: Reply | undefined): Reply[] {
  if (last || !own) return others;
  return isWholeStatus(command) ? [...others.filter(({ level }) => level.startsWith('STATUS')), own] : [own];
}

function accepted({ name }: Command, replies: Reply[]): Reply[] {
  const refusal = replies.find(isRefusal);
  if (refusal)
    throw new Refused(`the device answered ${name} with ${printable(JSON.stringify(refusal.json), 300)}`);
  return replies;
}
