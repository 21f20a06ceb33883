import type { Envelope } from '../../../protocol/envelope.ts';
import { Reorderer } from '../../../protocol/reorderer.ts';
import { LinkError } from '../../../session/errors.ts';
import { LINK_LIMITS } from './limits.ts';
import { SilenceTimer, type Watchable } from './silence-timer.ts';

/** Takes what a device sends under one stream id. */
export interface Receiver {
  /** In order, once each; a complete one is the last. A throw ends the stream through `fail`. */
  receive(envelope: Envelope): void;
  /** The stream ended without a complete envelope. Nothing is called after it. */
  fail(error: Error): void;
  /** The device will take this much more input. */
  grant?(bytes: number): void;
  /** A receiver that has this outlives lost envelopes, and is told how many and what follows them. Others fail. */
  skipped?(count: number, next: Envelope): void;
}

interface Owner {
  link: Watchable;
  onEnd(error?: Error): void;
  /** Whether the missing envelope may be late because we stopped reading. */
  wasHeldUp(): boolean;
}

/** Orders one stream for its receiver, and gives up on a gap that does not fill. */
export class Inbound {
  readonly #receiver: Receiver;
  readonly #reorderer: Reorderer;
  readonly #owner: Owner;
  #gapTimer: SilenceTimer | undefined;
  #ended = false;

  constructor(receiver: Receiver, nextSeq: number, owner: Owner) {
    this.#receiver = receiver;
    this.#reorderer = new Reorderer(LINK_LIMITS.reorder, nextSeq);
    this.#owner = owner;
  }

  grant(bytes: number): void {
    this.#receiver.grant?.(bytes);
  }

  push(envelope: Envelope): void {
    const buffered = this.#reorderer.buffered;
    // Rather than overflow, a stream that can bear the loss moves on.
    if (this.#receiver.skipped && isHalfFull(buffered)) this.#skipGap();
    this.#deliver(() => this.#reorderer.push(envelope));
  }

  skipGaps(): void {
    while (this.#receiver.skipped && this.#reorderer.hasGap && !this.#ended) this.#skipGap();
  }

  /** Hands over what waits behind gaps, which may be a job's exit code, and then fails the stream. */
  abort(error: Error): void {
    this.skipGaps();
    if (this.end(error)) this.#receiver.fail(error);
  }

  /** Stops without a word to the receiver. False if it had ended already. */
  end(error?: Error): boolean {
    if (this.#ended) return false;
    this.#ended = true;
    this.#gapTimer?.stop();
    this.#owner.onEnd(error);
    return true;
  }

  #deliver(release: () => Envelope[]): void {
    try {
      const ready = release();
      for (const envelope of ready) {
        if (this.#ended) return;
        this.#receiver.receive(envelope);
        if (envelope.complete) this.end();
      }
      this.#watchGap(ready.length > 0);
    } catch (error) {
      if (this.end(error as Error)) this.#receiver.fail(error as Error);
    }
  }

  #watchGap(madeProgress: boolean): void {
    if (madeProgress) {
      this.#gapTimer?.stop();
      this.#gapTimer = undefined;
    }
    if (this.#ended || !this.#reorderer.hasGap) return;
    this.#gapTimer ??= new SilenceTimer(this.#owner.link, LINK_LIMITS.gapMs, () => {
      if (this.#owner.wasHeldUp()) this.#gapTimer?.refresh();
      else if (this.#receiver.skipped) this.#skipGap();
      else this.abort(new LinkError(`envelope ${this.#reorderer.next} from the device was lost`));
    });
  }

  #skipGap(): void {
    const { afterGap, next } = this.#reorderer;
    if (afterGap) this.#receiver.skipped?.(afterGap.seq - next, afterGap);
    this.#deliver(() => this.#reorderer.skipGap());
  }
}

function isHalfFull({ envelopes, bytes }: { envelopes: number; bytes: number }): boolean {
  return envelopes > LINK_LIMITS.reorder.envelopes / 2 || bytes > LINK_LIMITS.reorder.bytes / 2;
}
