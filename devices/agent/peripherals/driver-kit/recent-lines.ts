export const MAX_LINE_LENGTH = 1024;
const MAX_LINES = 64;
/** What arrives this soon after opening may be the tail of a line, such as the 1.5 of 21.5. */
const JOINING_MS = 100;

export interface Line {
  text: string;
  /** It was too long, and `text` is only its start. */
  isCut: boolean;
}

/** The last lines that a device has printed, in bounded memory. */
export class RecentLines {
  /** The last thing heard, whether or not it was a line: a wrong baud rate gives none. */
  lastHeard = '';
  #lines: { text: string; at: number }[] = [];
  #partial = '';
  #isPartialSpoilt = false;
  #joiningUntil = performance.now() + JOINING_MS;
  readonly #decoder = new TextDecoder();

  /** Gives the lines that the data completes. Those that are cut are not kept. */
  add(data: Buffer): Line[] {
    const at = performance.now();
    if (at < this.#joiningUntil) this.#isPartialSpoilt = true;
    this.#joiningUntil = 0;
    const pieces = (this.#partial + this.#decoder.decode(data, { stream: true }))
      .split(/[\r\n]/)
      .map((piece) => piece.slice(0, MAX_LINE_LENGTH + 1));
    this.lastHeard = pieces.findLast(Boolean) ?? this.lastHeard;
    this.#partial = pieces.pop() ?? '';
    const lines = pieces
      .slice(this.#isPartialSpoilt ? 1 : 0)
      .map((piece) => ({ text: piece.trim(), isCut: piece.length > MAX_LINE_LENGTH }))
      .filter(({ text }) => text);
    if (pieces.length > 0) this.#isPartialSpoilt = false;
    const whole = lines.filter(({ isCut }) => !isCut).map(({ text }) => ({ text, at }));
    this.#lines = [...this.#lines, ...whole].slice(-MAX_LINES);
    return lines;
  }

  /** Oldest first. `time` is that of performance.now(). */
  since(time: number): string[] {
    return this.#lines.filter(({ at }) => at >= time).map(({ text }) => text);
  }

  /** Before a request, whose answer is a whole line however soon it comes. */
  expectAnswer(): void {
    this.#joiningUntil = 0;
  }
}
