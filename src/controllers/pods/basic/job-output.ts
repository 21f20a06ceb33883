import { NEWLINE } from '../../../logs/log-source.ts';
import type { Bookmark, LogCopy, RunId, TailGap } from './log-copy.ts';
import type { LogTail } from './log-tail.ts';
import type { RunLog } from './run-log.ts';

interface Owner {
  /** Runs a step that writes to the disk, and does not throw. */
  onDisk(step: () => void): void;
  finished(): void;
}

/** Where one run's output goes. A full disk loses output, and never fails the job. */
export class JobOutput {
  readonly id: RunId;
  readonly log: RunLog;
  /** Called when it has grown. */
  onWrite = (): void => {};
  readonly #owner: Owner;
  #tail: LogTail | undefined;
  #hasSplitLine = false;

  constructor(id: RunId, log: RunLog, owner: Owner) {
    this.id = id;
    this.log = log;
    this.#owner = owner;
  }

  /** Until then, a copy from elsewhere may take the place of this one. */
  get hasBegun(): boolean {
    return this.#tail !== undefined;
  }

  /** Returns where the log stands. Safe to repeat. */
  begin(): Bookmark {
    this.#tail ??= this.log.readTail();
    return this.log.bookmark;
  }

  /** Its last bytes. Unlike the log, they are there whatever becomes of the disk. */
  get tail(): LogTail {
    this.begin();
    return this.#tail as LogTail;
  }

  get tailCopy(): LogCopy {
    const { bookmark } = this.log;
    return { id: this.id, bookmark: { ...bookmark, saved: bookmark.written }, tail: this.tail.encode() };
  }

  write(bytes: Uint8Array): void {
    const { log } = this;
    if (!log.file.live) return;
    this.#hasSplitLine ||= bytes.at(-1) !== NEWLINE;
    this.tail.append(bytes);
    log.bookmark = { ...log.bookmark, written: log.bookmark.written + bytes.length };
    this.#owner.onDisk(() => log.append(bytes));
    this.onWrite();
  }

  /** For output that never came: that many messages if it is known, and then `next`. Readers leave out the lines that this cuts. */
  markLoss(messages = 0, next?: Uint8Array): void {
    const endsLine = this.#writesLines && (next?.at(-1) ?? NEWLINE) === NEWLINE;
    this.#lose({ cause: this.log.bookmark.mayBeBehind ? 'gateway' : 'link', endsLine, messages });
  }

  /** For output that a crashed gateway may have had. */
  markCrash(): void {
    this.#lose({ cause: 'gateway', endsLine: this.#writesLines, messages: 0 });
  }

  /** Stores the bookmark, with this change. */
  note(change: Partial<Bookmark>): void {
    const { log } = this;
    if (!log.file.live) return;
    log.bookmark = { ...log.bookmark, ...change, notedAt: Date.now() };
    this.#owner.onDisk(() => log.storeBookmark());
  }

  /** Nothing more is written here, though the run may go on elsewhere. Safe to repeat. */
  finish(): void {
    if (!this.log.file.live) return;
    this.log.file.finish();
    this.#owner.finished();
  }

  /** Then what it sends after a gap most likely begins a line too. */
  get #writesLines(): boolean {
    return !this.#hasSplitLine && (this.tail.bytes.at(-1) ?? NEWLINE) === NEWLINE;
  }

  #lose(gap: TailGap): void {
    const { log, tail } = this;
    if (!log.file.live) return;
    log.bookmark = { ...log.bookmark, written: log.bookmark.written + tail.lose(gap) };
    this.#owner.onDisk(() => log.loseUnknown(gap));
    this.onWrite();
  }
}
