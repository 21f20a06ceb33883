import { constants, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { LogFile } from '../../../logs/log-file.ts';
import { NEWLINE, type Gap } from '../../../logs/log-source.ts';
import {
  bookmarkAt,
  bookmarkSchema,
  hasMoreOutput,
  isLater,
  type Bookmark,
  type LogCopy,
  type TailGap,
} from './log-copy.ts';
import { LogTail, TAIL_BYTES } from './log-tail.ts';

/** It is padded to this, and written in place: that costs no flush, and works on a full disk. */
const BOOKMARK_BYTES = 4096;

/** One run on this gateway's disk: `<stem>.log` with its segments, and the bookmark `<stem>.json`. Writing may throw. */
export class RunLog {
  file: LogFile;
  bookmark: Bookmark;
  readonly #stem: string;
  readonly #options: { segmentBytes: number; live: boolean };
  #hasDirectory = false;

  constructor(stem: string, options: { segmentBytes: number; live: boolean }) {
    this.#stem = stem;
    this.#options = options;
    this.file = new LogFile(`${stem}.log`, options);
    this.bookmark = this.#readBookmark() ?? bookmarkAt(this.file.end);
  }

  append(bytes: Uint8Array, time?: number): void {
    try {
      this.#makeDirectory();
    } catch (error) {
      this.file.lose({
        cause: 'disk',
        bytes: bytes.length,
        isExact: true,
        endsLine: bytes.at(-1) === NEWLINE,
      });
      throw error;
    }
    this.file.append(bytes, time);
  }

  loseUnknown(gap: TailGap): void {
    this.#makeDirectory();
    this.file.lose({ ...gap, bytes: 0, isExact: false });
  }

  storeBookmark(): void {
    this.#makeDirectory();
    writeFileSync(`${this.#stem}.json`, JSON.stringify(this.bookmark).padEnd(BOOKMARK_BYTES), {
      flag: (constants.O_WRONLY | constants.O_CREAT) as unknown as string,
      mode: 0o600,
    });
  }

  /** It begins after any gap that has a size, which a tail cannot hold. */
  readTail(): LogTail {
    const { file } = this;
    const tail = new LogTail();
    const isUnknown = (gap: Gap): gap is Gap & Pick<TailGap, 'cause'> =>
      gap.bytes === 0 && (gap.cause === 'link' || gap.cause === 'gateway');
    const lastSized = file.gaps.findLast((gap) => !isUnknown(gap));
    let position = Math.max(file.start, lastSized?.position ?? 0, file.end - TAIL_BYTES);
    const readUpTo = (end: number): void => {
      for (let bytes; (bytes = file.read(position, end - position)).length > 0; position += bytes.length)
        tail.append(bytes, file.timeAt(position));
    };
    for (const gap of file.gaps.filter(isUnknown).filter((each) => each.position >= position)) {
      readUpTo(gap.position);
      tail.lose({ cause: gap.cause, endsLine: gap.endsLine, messages: gap.messages ?? 0 });
    }
    readUpTo(file.end);
    return tail;
  }

  files(): NonNullable<LogCopy['files']> {
    return Object.fromEntries(
      this.#suffixes().map((suffix) => [suffix, readFileSync(this.file.path + suffix, 'base64')]),
    );
  }

  /** Takes from another copy whatever that is ahead by. */
  adopt({ bookmark, files, tail }: LogCopy): void {
    const own = this.bookmark;
    if (files && hasMoreOutput(bookmark, own)) this.#replace(files, bookmark);
    else if (tail && bookmark.written > own.written) this.#restore(LogTail.from(tail), bookmark);
    else if (bookmark.written === own.written && isLater(bookmark, own))
      this.bookmark = { ...bookmark, mendedAt: own.mendedAt };
    if (this.bookmark !== own) this.storeBookmark();
  }

  #replace(files: NonNullable<LogCopy['files']>, bookmark: Bookmark): void {
    const { path } = this.file;
    this.#makeDirectory();
    this.file.finish();
    rmSync(`${this.#stem}.json`, { force: true });
    for (const suffix of this.#suffixes()) rmSync(path + suffix);
    this.bookmark = bookmarkAt(0);
    try {
      for (const [suffix, bytes] of Object.entries(files))
        writeFileSync(path + suffix, bytes, { encoding: 'base64', mode: 0o600 });
      this.bookmark = bookmark;
    } catch (error) {
      // Part of a log would pass for all of it.
      for (const suffix of this.#suffixes()) rmSync(path + suffix);
      throw error;
    } finally {
      this.file = new LogFile(path, this.#options);
    }
  }

  #restore(tail: LogTail, bookmark: Bookmark): void {
    const { bookmark: own } = this;
    tail.keepLast(bookmark.written - own.written);
    const missing = bookmark.written - own.written - tail.length;
    const mendedAt = missing > 0 ? bookmark.written - tail.length : own.mendedAt;
    this.bookmark = { ...bookmark, mendedAt, mayBeBehind: !bookmark.isFinal };
    this.#makeDirectory();
    if (missing > 0) this.file.lose({ cause: 'tail', bytes: missing, isExact: true, endsLine: false });
    for (const { bytes, time, gap } of tail.pieces) {
      if (gap) this.loseUnknown(gap);
      else this.append(bytes, time);
    }
  }

  #readBookmark(): Bookmark | undefined {
    try {
      return bookmarkSchema.parse(JSON.parse(readFileSync(`${this.#stem}.json`, 'utf8')));
    } catch {
      return undefined;
    }
  }

  #suffixes(): string[] {
    const directory = dirname(this.#stem);
    const name = basename(this.file.path);
    return (existsSync(directory) ? readdirSync(directory) : [])
      .filter((file) => file.startsWith(name))
      .map((file) => file.slice(name.length));
  }

  #makeDirectory(): void {
    if (!this.#hasDirectory) mkdirSync(dirname(this.#stem), { recursive: true, mode: 0o700 });
    this.#hasDirectory = true;
  }
}
