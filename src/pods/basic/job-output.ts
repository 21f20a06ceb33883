import { GAP_CAUSES, NEWLINE } from '../../logs/log-source.ts';
import { lossMark } from '../../logs/loss-mark.ts';
import type { Bookmark, LogCopy, RunId } from './log-copy.ts';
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
    this.tail.append(bytes);
    log.bookmark = { ...log.bookmark, written: log.bookmark.written + bytes.length };
    this.#owner.onDisk(() => log.append(bytes));
    this.onWrite();
  }

  /** For output that the link lost, so that nobody knows how much. All that did come stays. */
  markLinkLoss(): void {
    this.write(this.#markFor('with the link'));
  }

  /** For output that a crashed gateway may have had. Readers leave out the lines that this cuts. */
  markCrash(): void {
    const { log } = this;
    if (!log.file.live) return;
    // A job that is between lines now most likely writes whole ones.
    const endsLine = !this.#isMidLine;
    const mark = this.#markFor(GAP_CAUSES.gateway);
    this.tail.append(mark);
    log.bookmark = { ...log.bookmark, written: log.bookmark.written + mark.length };
    this.#owner.onDisk(() => log.lose({ cause: 'gateway', bytes: 0, isExact: false, endsLine }));
    this.onWrite();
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

  get #isMidLine(): boolean {
    return (this.tail.bytes.at(-1) ?? NEWLINE) !== NEWLINE;
  }

  #markFor(cause: string): Buffer {
    return Buffer.from(`${this.#isMidLine ? '\n' : ''}${lossMark(undefined, cause)}`);
  }
}
