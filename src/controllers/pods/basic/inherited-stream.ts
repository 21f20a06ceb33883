import { readRange } from '../../../logs/lines.ts';
import type { LogSource } from '../../../logs/log-source.ts';
import type { Bookmark } from './log-copy.ts';
import type { JobMessage } from '../../../session/jobs.ts';

/** With more, the job is followed without waiting for its log any longer. */
const MAX_BYTES = 8 * 1024 * 1024;
/** Between two gateways' clocks, and their hearing of one message. */
const SKEW_MS = 1000;

/** What a job has sent to this gateway, kept until it is known where the last one stopped. */
export class InheritedStream {
  readonly messages: JobMessage[] = [];
  /** When each came, for those that came before the log did. No gateway that wrote the log has heard the rest. */
  readonly #times: number[] = [];
  #bytes = 0;

  get isFull(): boolean {
    return this.#bytes > MAX_BYTES;
  }

  keep(message: JobMessage, isBeforeLog: boolean): void {
    if (isBeforeLog) this.#times.push(Date.now());
    this.messages.push(message);
    this.#bytes += message.size;
  }

  /** For a device that gives its own numbers. Without a bookmark, only an empty first message is taken to have come. */
  nextSeq(bookmark: Bookmark | undefined, hasStarted: boolean): number {
    return bookmark?.nextSeq ?? (hasStarted && this.messages.every(({ seq }) => seq > 0) ? 1 : 0);
  }

  /** For a device that gives none. Through a broker both gateways may have heard some, and the log ends with those. */
  nextUnnumbered(bookmark: Bookmark | undefined, log: LogSource, isBrokered: boolean): number {
    const [first] = this.messages as [JobMessage];
    if (!bookmark?.handover || !isBrokered) return first.seq;
    const heardUntil = bookmark.handover === 'overlap' ? Infinity : bookmark.notedAt + SKEW_MS;
    const open = this.messages.filter(
      ({ isLast }, index) => !isLast && (this.#times[index] ?? Infinity) < heardUntil,
    );
    const heard = Buffer.concat(open.map(({ output }) => output));
    const ending = readRange(log, Math.max(log.start, log.end - heard.length), log.end);
    let length = heard.length;
    for (const message of open.toReversed()) {
      if (length > 0 && heard.subarray(0, length).equals(ending.subarray(-length))) return message.seq + 1;
      length -= message.output.length;
    }
    return first.seq;
  }
}
