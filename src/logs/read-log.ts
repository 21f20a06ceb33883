const OUTPUT_BYTES = 4096;
const NEWLINE = 0x0a;
const SCAN_BYTES = 16 * 1024;

/** A log's bytes by position, from `start`, which moves on as old ones are dropped, to `end`. */
export interface LogSource {
  readonly start: number;
  readonly end: number;
  /** Whether more may come. */
  readonly live: boolean;
  /** At most `length` bytes, and none only at the end. */
  read(position: number, length?: number): Buffer;
  timeAt(position: number): number;
  positionSince(time: number): number;
  /** Resolves when it has grown or is no longer live. */
  changed(signal: AbortSignal): Promise<void>;
}

/** kubectl's options. A line's time is that of its first byte. */
export interface LogSelection {
  follow: boolean;
  timestamps: boolean;
  since?: number;
  tailLines?: number;
  limitBytes?: number;
}

/** The selected part of a log. When following, it ends with the container, or throws once aborted. */
export async function* readLog(
  log: LogSource,
  selection: LogSelection,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  let position = firstPosition(log, selection);
  let atLineStart = true;
  let allowance = selection.limitBytes ?? Infinity;
  const endWhenAsked = log.end;
  while (allowance > 0 && position < (selection.follow ? Infinity : endWhenAsked)) {
    // A reader that was outrun by rotation goes on from the oldest that is left.
    position = Math.max(position, log.start);
    const bytes = log.read(position);
    if (position < log.start) continue;
    if (bytes.length === 0) {
      if (!selection.follow || !log.live) return;
      await log.changed(signal);
      continue;
    }
    const text = selection.timestamps ? withTimes(log, position, bytes, atLineStart) : bytes;
    position += bytes.length;
    atLineStart = bytes.at(-1) === NEWLINE;
    yield text.subarray(0, allowance);
    allowance -= text.length;
  }
}

/** The end of a log, as a kubelet puts it in a termination message. */
export function logEnding(log: LogSource, { lines = 80, bytes = 2048 } = {}): string {
  const pieces: Buffer[] = [];
  let position = Math.max(tailPosition(log, lines), log.end - bytes);
  for (let piece; (piece = log.read(position)).length > 0; position += piece.length) pieces.push(piece);
  return Buffer.concat(pieces).toString();
}

/** What the termination message of a fleet job's container holds. */
export function outputEnding(log: LogSource): string {
  // The cut may fall within a character.
  return logEnding(log, { lines: OUTPUT_BYTES, bytes: OUTPUT_BYTES }).replace(/^\uFFFD{1,3}/, '');
}

function firstPosition(log: LogSource, { tailLines, since }: LogSelection): number {
  const tail = tailLines === undefined ? log.start : tailPosition(log, tailLines);
  return since === undefined ? tail : Math.max(tail, nextLineStart(log, log.positionSince(since)));
}

function nextLineStart(log: LogSource, from: number): number {
  if (from <= log.start) return log.start;
  for (
    let position = from - 1, bytes;
    (bytes = log.read(position, SCAN_BYTES)).length > 0;
    position += bytes.length
  ) {
    if (bytes.includes(NEWLINE)) return position + bytes.indexOf(NEWLINE) + 1;
  }
  return log.end;
}

function tailPosition(log: LogSource, lines: number): number {
  if (lines === 0) return log.end;
  let wanted = lines;
  // The last byte belongs to the last line, newline or not.
  for (let end = log.end - 1; end > log.start; end -= SCAN_BYTES) {
    const start = Math.max(log.start, end - SCAN_BYTES);
    const first = log.read(start, end - start);
    const bytes = Buffer.concat([first, log.read(start + first.length, end - start - first.length)]);
    for (let at = bytes.length - 1; at >= 0; at--) {
      if (bytes[at] === NEWLINE && --wanted === 0) return start + at + 1;
    }
  }
  return log.start;
}

function withTimes(log: LogSource, position: number, bytes: Buffer, atLineStart: boolean): Buffer {
  const pieces: Buffer[] = [];
  for (let at = 0; at < bytes.length;) {
    const next = bytes.indexOf(NEWLINE, at) + 1 || bytes.length;
    if (at > 0 || atLineStart) {
      pieces.push(Buffer.from(new Date(log.timeAt(position + at)).toISOString().replace('Z', '000000Z ')));
    }
    pieces.push(bytes.subarray(at, next));
    at = next;
  }
  return Buffer.concat(pieces);
}
