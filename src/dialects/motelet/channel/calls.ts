import type { MsgKind } from '../../../protocol/envelope.ts';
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

interface Listening {
  /** Of the reply so far. */
  bytes: number;
  stop(): void;
}

/** One connection's commands that await a reply. */
export class Calls {
  readonly #channel: Channel;
  /** The calls that nobody waits for. Oldest first. */
  readonly #late = new Set<Listening>();

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  async make<Reply>(call: Call<Reply>): Promise<Reply> {
    const { sid, command } = call;
    let deadline: SilenceTimer | undefined;
    const { reply, giveUp, listening } = this.#listen(call, () => deadline?.refresh());
    try {
      await (call.send ? call.send() : this.#channel.act(sid, command));
    } catch (error) {
      listening.stop();
      throw error;
    }
    const sentAt = performance.now();
    let { outlastsStall } = command;
    const waitOn = (): void => {
      // The question is asked again each time, as it can be lost too.
      deadline?.refresh();
      void this.#channel.drained(LINK_LIMITS.replyMs).then(() => {
        outlastsStall = false;
        deadline?.refresh();
      });
    };
    deadline = new SilenceTimer(this.#channel, LINK_LIMITS.replyMs, () => {
      if (outlastsStall) waitOn();
      else giveUp();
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
    const { reply, listening } = this.#listen(call, () => {});
    this.#keepListening(listening);
    this.#channel.send(call.sid, call.command);
    return reply;
  }

  #listen<Reply>(
    { sid, expected, decode }: Call<Reply>,
    onSlice: () => void,
  ): { reply: Promise<Reply>; giveUp: () => void; listening: Listening } {
    const listening = { bytes: 0, stop(): void {} };
    let giveUp = (): void => {};
    const reply = new Promise<Reply>((resolve, reject) => {
      const receiver = joiner(expected, (body) => resolve(decode(body)), reject);
      listening.stop = this.#channel.listen(sid, {
        fail: reject,
        receive: (envelope) => {
          onSlice();
          listening.bytes += envelope.payload.length;
          if (envelope.complete) this.#late.delete(listening);
          else if (this.#late.has(listening)) this.#keepListening(listening);
          receiver.receive(envelope);
        },
      });
      giveUp = () => {
        reject(noAnswer());
        this.#keepListening(listening);
      };
    });
    // The link may end while the command has yet to leave.
    reply.catch(() => {});
    return { reply, giveUp, listening };
  }

  /** Together they hold no more than one reply may. */
  #keepListening(listening: Listening): void {
    let bytes = [...this.#late.add(listening)].reduce((sum, each) => sum + each.bytes, 0);
    for (const oldest of this.#late) {
      if (this.#late.size <= LINK_LIMITS.lateCalls && bytes <= LINK_LIMITS.replyBytes) return;
      this.#late.delete(oldest);
      bytes -= oldest.bytes;
      oldest.stop();
    }
  }
}
