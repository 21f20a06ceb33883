import { printable } from '../../protocol/text.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { Waits } from '../waits.ts';
import { Outstanding, type Pending } from './outstanding.ts';
import { commandOf, isRefusal, isStatus, isWholeStatus, type Command, type Reply } from './replies.ts';

/** Of a command's topic and payload. Older releases drop a larger packet without a word. */
const MAX_COMMAND_BYTES = 990;
const MAX_REPLIES = 64;
/** Some commands answer under another name, or not at all. After so long, a barrier finds out. */
const QUIET_MS = 2000;
const WHOLE_STATUS = commandOf('Status 0');
const RELAY_QUESTION = commandOf('Power');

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
  /** It has answered a `Status` with that part alone. */
  #knowsStatusParts = false;
  /** The last that was followed by `Status 0`, whose parts could pass for that. */
  #followed: Command | undefined;

  constructor(context: InterpreterContext, recipient: Recipient) {
    this.#context = context;
    this.#recipient = recipient;
  }

  /** Whether the device listens may have changed. */
  poke(): void {
    this.#waits.poke();
  }

  settle(reply: Reply): void {
    this.outstanding.settle(reply);
    this.poke();
  }

  /** Its sessions are clean, so nothing that was sent before will be answered. */
  connectionEnded(): void {
    this.#maySpeakUnasked = true;
    const exchange = this.#exchange;
    this.outstanding.forget(exchange?.isSent === false);
    if (exchange?.isSent)
      this.#end(exchange, new Unconfirmed('the device lost its connection before it replied'));
  }

  /**
   * For what changes nothing and has one reply under its own name. Resolves to undefined if the device has gone on
   * without one.
   */
  async ask(question: Command, signal: AbortSignal): Promise<Reply | undefined> {
    return this.#inTurn(question, signal, () => this.#ask(question, signal, { last: RELAY_QUESTION }));
  }

  /** The same for a question of our own, which stops waiting for its reply as soon as another command wants to leave. */
  async inquire(question: Command, signal: AbortSignal): Promise<Reply | undefined> {
    const isOver = (): boolean => this.#turns.size > 1;
    return this.#inTurn(question, signal, () => this.#ask(question, signal, { isOver }));
  }

  /**
   * Sends it at most once, unless `check` throws when its turn has come. Resolves to its replies, which are none if the
   * device has gone on without one.
   */
  async act(command: Command, signal: AbortSignal, check?: () => void): Promise<Reply[]> {
    return this.#inTurn(command, signal, async () => {
      const isClear = (): boolean =>
        isBacklog(command) ? this.outstanding.isEmpty : !this.outstanding.holdsUp(command);
      if (!isClear()) await this.#clear(signal, isClear);
      if (this.#maySpeakUnasked) await this.#tryToClear(signal);
      check?.();
      return this.#act(command, signal);
    });
  }

  /** For a value. Its report is the proof, so it also goes to a device that does not show which reply is whose. */
  async write(command: Command, signal: AbortSignal): Promise<void> {
    await this.#inTurn(command, signal, async () => {
      if (this.#maySpeakUnasked || this.outstanding.holdsUp(command)) await this.#tryToClear(signal);
      return this.#act(command, signal);
    });
  }

  async #inTurn<T>(command: Command, signal: AbortSignal, send: () => Promise<T>): Promise<T> {
    this.#checkSize(command);
    const turn = {};
    this.#turns.add(turn);
    this.poke();
    try {
      await this.#waits.until(
        () => this.#turns.values().next().value === turn && this.#recipient.isListening(),
        [signal, this.#context.closed],
        (cause) => new NotSent(`the device was not ready for a command: ${cause}`),
      );
      return await send();
    } finally {
      this.#turns.delete(turn);
      this.poke();
    }
  }

  /** Firmware that imitates Tasmota may know only `Status 0`, or no status at all. Once it answers `last`, no reply will come. */
  async #ask(
    command: Command,
    signal: AbortSignal,
    { last, isOver }: { last?: Command; isOver?: () => boolean },
  ): Promise<Reply | undefined> {
    if (this.outstanding.holdsUp(command)) await this.#tryToClear(signal);
    const followUp = (): void => {
      if (isStatus(command) && !this.#knowsStatusParts) {
        this.#followed = command;
        this.#follow(WHOLE_STATUS);
      }
      this.#follow(last);
    };
    const timer = setTimeout(followUp, QUIET_MS).unref();
    const replies = await this.#send({ command, isQuestion: true }, signal, isOver).finally(() =>
      clearTimeout(timer),
    );
    return accepted(command, replies)[0];
  }

  async #act(command: Command, signal: AbortSignal): Promise<Reply[]> {
    if (isBacklog(command)) return accepted(command, await this.#sendBacklog(command, signal));
    const timer = setTimeout(() => this.#follow(this.outstanding.barrier()), QUIET_MS).unref();
    return accepted(command, await this.#send({ command }, signal).finally(() => clearTimeout(timer)));
  }

  /** Waits until the device is past all earlier commands, whose replies could pass for the next one's. */
  async #clear(signal: AbortSignal, isClear?: () => boolean): Promise<void> {
    try {
      await this.#send({ command: this.#barrier(), isQuestion: true }, signal, isClear);
    } catch (error) {
      throw new NotSent(`the device is not answering: ${(error as Error).message}`, { cause: error });
    }
  }

  /** Gives up on a device that ignores the barrier. */
  async #tryToClear(signal: AbortSignal): Promise<void> {
    const patience = this.#context.afterSilence(QUIET_MS, signal);
    try {
      await this.#clear(patience);
    } catch (error) {
      if (!patience.aborted || signal.aborted || this.#context.closed.aborted) throw error;
      this.#maySpeakUnasked = false;
    }
  }

  /** Its commands run some time apart, with others in between, so its end is marked from within. */
  async #sendBacklog({ name, payload }: Command, signal: AbortSignal): Promise<Reply[]> {
    const last = this.#barrier(payload);
    const command = { name, payload: `${payload};${last.name} ${last.payload}`.trim() };
    this.#checkSize(command);
    return this.#send({ command, last }, signal);
  }

  /** Sends a question after the command that is waiting for its reply. */
  #follow(command: Command | undefined): void {
    if (!command || !this.#exchange?.isSent || this.#exchange.outcome) return;
    this.outstanding.add({ command, isQuestion: true, awaitsEcho: this.#context.isShared });
    this.#context.announce(this.#recipient.path() + command.name, command.payload);
  }

  #barrier(besides = ''): Command {
    for (;;) {
      const barrier = this.outstanding.barrier(besides);
      if (barrier) return barrier;
      if (!this.outstanding.forgetOldest()) throw new Unsupported('send this backlog in two parts');
    }
  }

  /** Once `isOver`, it resolves without the reply. */
  async #send(
    { command, last, isQuestion }: Pending,
    signal: AbortSignal,
    isOver?: () => boolean,
  ): Promise<Reply[]> {
    const exchange: Exchange = { isSent: false, others: [] };
    const pending: Pending = {
      command,
      last,
      isQuestion,
      awaitsEcho: this.#context.isShared,
      onOther: (reply) => {
        if (exchange.others.length < MAX_REPLIES) exchange.others.push(reply);
      },
      onEnd: (reply) => {
        this.#maySpeakUnasked = false;
        const isAlone = exchange.others.length === 0 && (this.#followed ?? command) === command;
        this.#knowsStatusParts ||= isAlone && /^STATUS(?!1$)\d/.test(reply?.level ?? '');
        this.#end(exchange, repliesTo(pending, exchange.others, reply));
      },
    };
    this.#exchange = exchange;
    this.outstanding.add(pending);
    try {
      await this.#context.send(this.#recipient.path() + command.name, command.payload, signal);
      exchange.isSent = true;
      const outcome = await this.#waits.until(
        () => exchange.outcome ?? (isOver?.() ? [] : undefined),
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

function repliesTo({ command, last, isQuestion }: Pending, others: Reply[], own: Reply | undefined): Reply[] {
  if (isQuestion && !own) return [];
  if (last || !own) return others;
  return isWholeStatus(command) ? [...others.filter(({ level }) => level.startsWith('STATUS')), own] : [own];
}

function accepted({ name }: Command, replies: Reply[]): Reply[] {
  const refusal = replies.find(isRefusal);
  if (refusal)
    throw new Refused(`the device answered ${name} with ${printable(JSON.stringify(refusal.json), 300)}`);
  return replies;
}
