import { NotSent, Refused, Unconfirmed } from '../errors.ts';
import type { InterpreterContext, Job } from '../interpreter.ts';
import { bootIn, isNewBoot, type Boot } from './boot.ts';
import { objectOf, textOf, type Json } from './json.ts';
import type { Plug, Signs } from './plug.ts';
import { commandOf } from './replies.ts';

const SILENCE_MS = 10_000;

/** A job's view of a device that is going to restart, from the moment at which it begins to look. */
export class Watch {
  readonly plug: Plug;
  readonly job: Job;
  readonly #context: InterpreterContext;
  /** What had been seen before. A resumed job has seen nothing. */
  #known: Signs = { messages: 0, boots: 0 };
  #arrivals = 0;
  /** The count of messages when a question went unanswered. */
  #unansweredAt: number | undefined;

  constructor(context: InterpreterContext, plug: Plug, job: Job) {
    this.#context = context;
    this.plug = plug;
    this.job = job;
  }

  get hasSeenBoot(): boolean {
    return this.plug.signs.boots > this.#known.boots;
  }

  /** What the device has said of an upgrade since this was last asked. */
  takeUpgradeNews(): string | undefined {
    const { upgrade } = this.plug.signs;
    const isNews = upgrade !== this.#known.upgrade;
    this.#known.upgrade = upgrade;
    return isNews ? upgrade?.text : undefined;
  }

  /** Before the command, so all that fails is `NotSent`. The minimal image has no `Status`, and gives nothing. */
  async gather(question: string): Promise<Json> {
    this.#known = { ...this.plug.signs };
    try {
      const reply = await this.plug.queue.ask(commandOf(question), this.job.signal);
      this.#known = { ...this.plug.signs };
      return reply?.json ?? {};
    } catch (error) {
      if (error instanceof Refused) return {};
      throw error instanceof NotSent ? error : new NotSent((error as Error).message, { cause: error });
    }
  }

  /** Sends it once. Its reply proves nothing, and may be lost in the restart. */
  async send(command: string): Promise<void> {
    const check = (): void => {
      // That boot would pass for the proof.
      if (this.hasSeenBoot) throw new NotSent('the device restarted by itself just before');
      this.#known = { ...this.plug.signs };
      this.#arrivals = this.plug.presence.arrivals;
    };
    try {
      await this.plug.queue.act(commandOf(command), this.job.signal, check);
    } catch (error) {
      if (!(error instanceof Unconfirmed)) throw error;
    }
  }

  /** Resolves to true when the device is back and worth asking, or to false when `hasNews` first. */
  async untilBack(what: string, hasNews: () => boolean): Promise<boolean> {
    const { presence, signs } = this.plug;
    const isBack = (): boolean =>
      presence.isOnline &&
      (presence.arrivals > this.#arrivals || signs.messages > (this.#unansweredAt ?? Infinity));
    await this.#context.until(what, () => hasNews() || isBack(), this.job.signal);
    if (hasNews()) return false;
    this.#arrivals = presence.arrivals;
    this.#unansweredAt = undefined;
    return true;
  }

  get hasUpgradeNews(): boolean {
    return this.plug.signs.upgrade !== this.#known.upgrade;
  }

  /** INFO1 usually comes while the question is on its way. */
  async hasRestarted(before: Boot): Promise<boolean> {
    if (this.hasSeenBoot) return true;
    const now = await this.#ask('Status 1');
    return this.hasSeenBoot || (now !== undefined && isNewBoot(before, bootIn(now)));
  }

  async version(): Promise<string | undefined> {
    return versionIn((await this.#ask('Status 2')) ?? {});
  }

  async #ask(question: string): Promise<Json | undefined> {
    const signal = this.#context.afterSilence(SILENCE_MS, this.job.signal);
    try {
      const reply = await this.plug.queue.ask(commandOf(question), signal);
      if (reply) return reply.json;
    } catch (error) {
      if (error instanceof Refused) return undefined;
    }
    this.#unansweredAt = this.plug.signs.messages;
    return undefined;
  }
}

export const versionIn = (json: Json): string | undefined => textOf(objectOf(json.StatusFWR).Version);
