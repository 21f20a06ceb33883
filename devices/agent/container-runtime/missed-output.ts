import { readRange } from '../../../src/logs/lines.ts';
import { NEWLINE, type LogSource } from '../../../src/logs/log-source.ts';
import type { EngineLog } from './engine-log.ts';

const TAIL_BYTES = 1024;
/** Less than this is found in another's output by chance. */
const MIN_OVERLAP_BYTES = 64;

/**
 * Where in the engine's copy of a container's output ours leaves off. Undefined if the engine's begins later
 * than that, so that output has been lost between the two.
 */
export function resumePosition(ours: LogSource, theirs: EngineLog): number | undefined {
  const last = ours.gaps.at(-1);
  const isAfterGap = last?.position === ours.end;
  if (isAfterGap && !last.isExact) return undefined;
  if (ours.end === 0) return theirs.isCut ? undefined : (last?.bytes ?? 0);
  const found = findEnd(ours, theirs);
  return found === undefined ? undefined : found + (isAfterGap ? last.bytes : 0);
}

/** How much of the start of the live output is also the end of the engine's copy, which was read after it began. */
export function sharedLength(theirs: Buffer, live: Buffer): number {
  for (let length = Math.min(theirs.length, live.length); length > 0; length--) {
    const start = theirs.length - length;
    if (theirs[start] === live[0] && theirs.compare(live, 0, length, start) === 0) return length;
  }
  return 0;
}

/** How much of the engine's copy is from before the second in which ours ends. */
export function lengthBefore(ours: LogSource, { entries }: EngineLog): number {
  const second = lastSecondOf(ours);
  return entries.reduce((sum, { time = Infinity, bytes }) => sum + (time < second ? bytes.length : 0), 0);
}

/** The position in theirs that follows our last byte. */
function findEnd(ours: LogSource, theirs: EngineLog): number | undefined {
  const gaps = ours.gaps.filter(({ position }) => position < ours.end);
  const from = Math.max(ours.start, ours.end - TAIL_BYTES, gaps.at(-1)?.position ?? 0);
  const tail = readRange(ours, from, ours.end);
  // Docker holds an unfinished line back.
  const finished = tail.subarray(0, tail.lastIndexOf(NEWLINE) + 1 || tail.length);
  const written = gaps.reduce((sum, { bytes }) => sum + bytes, from);
  const there = theirs.bytes.subarray(written, written + finished.length);
  if (!theirs.isCut && there.equals(finished.subarray(0, there.length))) {
    if (there.length === finished.length || !tail.includes(NEWLINE)) return written + tail.length;
  }
  const ends = occurrences(theirs.bytes, finished).map((at) => at + tail.length);
  const isUnmistakable = ends.length === 1 && tail.length === TAIL_BYTES;
  if (beginsLater(ours, theirs) && !isUnmistakable) return undefined;
  return nearest(ends, endByTime(ours, theirs)) ?? overlap(tail, theirs);
}

/** Lines may repeat, so that our last ones are found in output that came long after them. */
function beginsLater(ours: LogSource, { emptiedAt = 0, entries }: EngineLog): boolean {
  return Math.max(emptiedAt, entries[0]?.time ?? 0) > ours.timeAt(ours.end - 1) + 10;
}

function occurrences(bytes: Buffer, part: Buffer): number[] {
  const found: number[] = [];
  for (let at = -1; part.length > 0 && (at = bytes.indexOf(part, at + 1)) >= 0;) found.push(at);
  return found;
}

/** About where ours ends in theirs: as far past the start of its last second there as it is here. */
function endByTime(ours: LogSource, theirs: EngineLog): number {
  if (theirs.entries[0]?.time === undefined) return theirs.bytes.length;
  return lengthBefore(ours, theirs) + ours.end - ours.positionSince(lastSecondOf(ours));
}

function lastSecondOf(log: LogSource): number {
  return log.end > 0 ? Math.floor(log.timeAt(log.end - 1) / 1000) * 1000 : 0;
}

function nearest(positions: number[], wanted: number): number | undefined {
  const after = positions.findIndex((position) => position >= wanted);
  const around = after < 0 ? positions.slice(-1) : positions.slice(Math.max(0, after - 1), after + 1);
  return around.sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted))[0];
}

/** For a copy that begins within our last lines. */
function overlap(tail: Buffer, theirs: EngineLog): number | undefined {
  const length = sharedLength(tail, theirs.bytes);
  const isWholeLines = length > 0 && tail[tail.length - length - 1] === NEWLINE;
  return isWholeLines || length >= MIN_OVERLAP_BYTES ? length : undefined;
}
