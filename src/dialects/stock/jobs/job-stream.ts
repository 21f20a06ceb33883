import { printableLines } from '../../../protocol/text.ts';
import type { JobEnd, JobMessage } from '../../../session/jobs.ts';
import { MAX_REPLY_LENGTH } from '../../../stock/replies.ts';

/** Of one job that nobody follows yet. */
const MAX_KEPT = 64;

interface Follower {
  message(message: JobMessage): void;
  failed(error: Error): void;
}

/** One job's output and end, kept until someone follows it. Nothing can be lost on the way, so its numbers only count. */
export class JobStream {
  isOver = false;
  lastLine: string | undefined;
  #follower: Follower | undefined;
  #kept: JobMessage[] = [];
  #seq = 0;

  /** Gives what was kept, and passes the rest to the follower. */
  take(follower: Follower, nextSeq = this.#seq): JobMessage[] {
    this.#follower = follower;
    this.#seq = Math.max(nextSeq, this.#seq);
    return this.#kept.splice(0);
  }

  leave(follower: Follower): void {
    if (this.#follower === follower) this.#follower = undefined;
  }

  /** With no line, it only shows that the job has begun. */
  print(line?: string): void {
    if (line !== undefined) this.lastLine = printableLines(line, MAX_REPLY_LENGTH);
    if (this.#kept.length < MAX_KEPT) this.#emit(line === undefined ? '' : `${this.lastLine}\n`);
  }

  end(end: JobEnd): void {
    this.#emit('', end);
    this.isOver = true;
  }

  /** The session has ended, and the job goes on. */
  suspend(error: Error): void {
    this.isOver = true;
    this.#follower?.failed(error);
  }

  #emit(text: string, end?: JobEnd): void {
    if (this.isOver) return;
    const output = Buffer.from(text);
    const message = {
      seq: this.#seq++,
      output,
      size: output.length,
      isLast: !!end,
      end: () => end as JobEnd,
    };
    if (this.#follower) this.#follower.message(message);
    else this.#kept.push(message);
  }
}
