import type { LogSource } from '../../../src/logs/read-log.ts';

const TAIL_BYTES = 1024;
const NEWLINE = 0x0a;

function tailOf(log: LogSource): Buffer {
  const from = Math.max(log.start, log.end - TAIL_BYTES);
  const first = log.read(from, log.end - from);
  return Buffer.concat([first, log.read(from + first.length, log.end - from - first.length)]);
}

/** Where in the engine's copy of a container's output ours leaves off. The engine may have dropped its start. */
export function resumePosition(ours: LogSource, theirs: Buffer): number {
  const tail = tailOf(ours);
  // Docker holds an unfinished line back.
  const finished = tail.subarray(0, tail.lastIndexOf(NEWLINE) + 1 || tail.length);
  const start = ours.end - tail.length;
  if (theirs.subarray(start, start + finished.length).equals(finished)) return ours.end;
  const found = theirs.lastIndexOf(finished);
  return found < 0 ? 0 : found + tail.length;
}

/** How much of the start of the live output is also the end of the engine's copy, which was read after it began. */
export function sharedLength(theirs: Buffer, live: Buffer): number {
  for (let length = Math.min(theirs.length, live.length); length > 0; length--) {
    const start = theirs.length - length;
    if (theirs[start] === live[0] && theirs.compare(live, 0, length, start) === 0) return length;
  }
  return 0;
}
