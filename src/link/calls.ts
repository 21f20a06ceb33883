import type { MsgKind } from '../protocol/envelope.ts';
import type { Channel } from './channel.ts';
import { acts, type Command } from './command.ts';
import { noAnswer, outcomeOf } from './errors.ts';
import { joiner } from './joiner.ts';
import { LINK_LIMITS } from './limits.ts';
import { SilenceTimer } from './silence-timer.ts';

export interface Call<Reply> {
  sid: number;
  command: Command;
  expected: MsgKind;
  /** Runs as the reply arrives, before any later message is handled, and also if that is after the deadline. */
  decode: (body: Uint8Array) => Reply;
  /** In place of the channel's own way to send it. */
  send?: () => void;
  /** No answer is no sign that the device has gone. */
  mayBeBusy?: boolean;
}

/** One connection's commands that await a reply. */
export class Calls {
  readonly #channel: Channel;
  /** What stops listening, for each call that nobody waits for. Oldest first. */
  readonly #late = new Set<() => void>();

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  async make<Reply>(call: Call<Reply>): Promise<Reply> {
    const { sid, command } = call;
    let deadline: SilenceTimer | undefined;
    const { reply, giveUp, stop } = this.#listen(call, () => deadline?.refresh());
    try {
      await (call.send ? call.send() : this.#channel.act(sid, command));
    } catch (error) {
      stop();
      throw error;
    }
    const sentAt = performance.now();
    let { isPatient } = command;
    deadline = new SilenceTimer(this.#channel, LINK_LIMITS.replyMs, () => {
      if (isPatient) void this.#channel.drained(LINK_LIMITS.replyMs).then(() => deadline?.refresh());
      else giveUp();
      isPatient = false;
      if (!call.mayBeBusy)
        this.#channel.noteSilence(Math.max(sentAt, performance.now() - LINK_LIMITS.replyMs));
    });
    try {
      return await reply;
    } catch (error) {
      throw acts(command) ? outcomeOf(error) : error;
    } finally {
      deadline.stop();
    }
  }

  /** For a question that has no deadline, and may never be answered. */
  ask<Reply>(call: Call<Reply>): Promise<Reply> {
    const { reply, stop } = this.#listen(call, () => {});
    this.#keepListening(stop);
    this.#channel.send(call.sid, call.command);
    return reply;
  }

  #listen<Reply>(
    { sid, expected, decode }: Call<Reply>,
    onSlice: () => void,
  ): { reply: Promise<Reply>; giveUp: () => void; stop: () => void } {
    let stop = (): void => {};
    let giveUp = (): void => {};
    const reply = new Promise<Reply>((resolve, reject) => {
      const receiver = joiner(expected, (body) => resolve(decode(body)), reject);
      stop = this.#channel.listen(sid, {
        fail: reject,
        receive(envelope) {
          onSlice();
          receiver.receive(envelope);
        },
      });
      giveUp = () => {
        reject(noAnswer());
        this.#keepListening(stop);
      };
    });
    // The link may end while the command has yet to leave.
    reply.catch(() => {});
    return { reply, giveUp, stop };
  }

  #keepListening(stop: () => void): void {
    this.#late.add(stop);
    for (const oldest of this.#late) {
      if (this.#late.size <= LINK_LIMITS.lateCalls) return;
      this.#late.delete(oldest);
      oldest();
    }
  }
}
