import { LineReader } from './line-reader.ts';
import { afterFirstNewline, afterLastNewline } from './lines.ts';
import type { LogSource } from './log-source.ts';

export type { LogSource };

const OUTPUT_BYTES = 4096;
/** A line's end is awaited this long before its start is shown, as that of a prompt must be. */
const UNFINISHED_MS = 250;
/** How much of one line is kept for a reader that has been shown its start. */
const MAX_LINE_BYTES = 1024 * 1024;

/** kubectl's options. A line's time is that of its first byte. */
export interface LogSelection {
  follow: boolean;
  timestamps: boolean;
  since?: number;
  tailLines?: number;
  limitBytes?: number;
}

/**
 * The selected part of a log, in whole lines, with a mark wherever output is missing from that part.
 * When following, it ends with the container, or throws once aborted.
 */
export async function* readLog(
  log: LogSource,
  selection: LogSelection,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  let remainingBytes = selection.limitBytes ?? Infinity;
  if (remainingBytes === 0) return;
  for await (const text of (selection.follow && log.live ? follow : readOnce)(log, selection, signal)) {
    yield text.subarray(0, remainingBytes);
    remainingBytes -= text.length;
    if (remainingBytes <= 0) return;
  }
}

/** The end of a log, as a kubelet puts it in a termination message. */
export function logEnding(log: LogSource, { lines = 80, bytes = 2048 } = {}): string {
  const reader = new LineReader(log, { from: Math.max(tailPosition(log, lines, log.end), log.end - bytes) });
  const pieces: Buffer[] = [];
  for (let piece; (piece = reader.next(true));) pieces.push(piece);
  return Buffer.concat(pieces).subarray(-bytes).toString();
}

/** What the termination message of a fleet job's container holds. */
export function outputEnding(log: LogSource): string {
  // The cut may fall within a character.
  return logEnding(log, { lines: OUTPUT_BYTES, bytes: OUTPUT_BYTES }).replace(/^\uFFFD{1,3}/, '');
}

async function* readOnce(
  source: LogSource,
  selection: LogSelection,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  if (selection.tailLines === 0) return;
  const endWhenAsked = source.end;
  await untilLineEnds(source, signal);
  const { log, close } = source.snapshot();
  try {
    // A line that was begun after the request is not shown in part.
    const to = afterLastNewline(log, Math.max(log.start, endWhenAsked), log.end) ?? log.end;
    const from = firstPosition(log, selection, to);
    const reader = new LineReader(log, { from, to, timestamps: selection.timestamps });
    for (let text; (text = reader.next(true));) yield text;
  } finally {
    close();
  }
}

async function* follow(log: LogSource, selection: LogSelection, signal: AbortSignal): AsyncGenerator<Buffer> {
  const from = firstPosition(log, selection, log.end);
  const reader = new LineReader(log, { from, timestamps: selection.timestamps });
  const readAhead: Buffer[] = [];
  for (let text; (text = readAhead.shift() ?? (await nextText(log, reader, signal)));) {
    const pause = reader.isMidLine && readAhead.length === 0 ? new AbortController() : undefined;
    if (pause) finishLine(log, reader, readAhead, pause.signal).catch(() => {});
    try {
      yield text;
    } finally {
      pause?.abort();
    }
  }
}

/** Undefined at the end of a log that is complete. */
async function nextText(
  log: LogSource,
  reader: LineReader,
  signal: AbortSignal,
): Promise<Buffer | undefined> {
  for (let deadline = Infinity; ;) {
    const text = reader.next(!log.live || performance.now() >= deadline);
    if (text || !log.live) return text;
    if (reader.isAtEnd) await log.changed(signal);
    else await changedBy(log, (deadline = Math.min(deadline, performance.now() + UNFINISHED_MS)), signal);
  }
}

/** Reads the rest of a line as it comes, so that rotation cannot take it while its start is being sent. */
async function finishLine(
  log: LogSource,
  reader: LineReader,
  into: Buffer[],
  signal: AbortSignal,
): Promise<void> {
  for (let bytes = 0; reader.isMidLine && bytes < MAX_LINE_BYTES && !signal.aborted;) {
    const text = reader.next(true);
    if (text) into.push(text);
    else if (log.live) await log.changed(signal);
    else return;
    bytes += text?.length ?? 0;
  }
}

/** Gives a line that is just being written a moment to end. */
async function untilLineEnds(log: LogSource, signal: AbortSignal): Promise<void> {
  const last = log.end - 1;
  if (last < log.start || Math.abs(Date.now() - log.timeAt(last)) > UNFINISHED_MS) return;
  const deadline = performance.now() + UNFINISHED_MS;
  const hasEnded = (): boolean => afterFirstNewline(log, Math.max(last, log.start), log.end) !== undefined;
  while (log.live && !hasEnded() && performance.now() < deadline) await changedBy(log, deadline, signal);
}

async function changedBy(log: LogSource, deadline: number, signal: AbortSignal): Promise<void> {
  const waiting = new AbortController();
  const timer = setTimeout(() => waiting.abort(), Math.max(1, deadline - performance.now()));
  await log.changed(waiting.signal).catch(() => {});
  clearTimeout(timer);
  signal.throwIfAborted();
}

/** 0 if the selection reaches back to what has been dropped, so that it begins with a mark. */
function firstPosition(log: LogSource, { tailLines, since }: LogSelection, end: number): number {
  const tail = tailLines === undefined ? 0 : tailPosition(log, tailLines, end);
  return since === undefined ? tail : Math.max(tail, nextLineStart(log, log.positionSince(since)));
}

function nextLineStart(log: LogSource, from: number): number {
  if (from <= log.start) return 0;
  const limit = log.gaps.find(({ position }) => position >= from)?.position ?? log.end;
  return afterFirstNewline(log, from - 1, limit) ?? limit;
}

function tailPosition(log: LogSource, lines: number, end: number): number {
  // The last byte belongs to the last line, newline or not.
  const back = (count: number): number | undefined => afterLastNewline(log, log.start, end - 1, count);
  const fills = (): boolean =>
    log.startsWithLine && end > log.start && (lines === 1 || back(lines - 1) !== undefined);
  if (lines > 0) return back(lines) ?? (fills() ? log.start : 0);
  // A follower gets all of the line that is being written.
  const from = Math.max(log.start, end - MAX_LINE_BYTES);
  return afterLastNewline(log, from, end) ?? (from === 0 ? 0 : end);
}
