const MAX_LINE_LENGTH = 1024;
const MAX_LINES = 64;
/** What arrives this soon after opening may be the tail of a line, such as the 1.5 of 21.5. */
const JOINING_MS = 100;

/** The last lines that a device has printed, in bounded memory. */
export class RecentLines {
  /** The last thing heard, whether or not it was a line: a wrong baud rate gives none. */
  lastHeard = '';
  #lines: { text: string; at: number }[] = [];
  #partial = '';
  #isPartialSpoilt = false;
  #joiningUntil = performance.now() + JOINING_MS;
  readonly #decoder = new TextDecoder();

  add(data: Buffer): void {
    const at = performance.now();
    if (at < this.#joiningUntil) this.#isPartialSpoilt = true;
    this.#joiningUntil = 0;
    const pieces = (this.#partial + this.#decoder.decode(data, { stream: true })).split(/[\r\n]/);
    this.lastHeard = pieces.findLast(Boolean) ?? this.lastHeard;
    this.#partial = pieces.pop() ?? '';
    for (const piece of pieces) {
      const text = piece.trim();
      if (text && !this.#isPartialSpoilt && piece.length <= MAX_LINE_LENGTH) this.#lines.push({ text, at });
      this.#isPartialSpoilt = false;
    }
    this.#lines = this.#lines.slice(-MAX_LINES);
    if (this.#partial.length <= MAX_LINE_LENGTH) return;
    this.#partial = '';
    this.#isPartialSpoilt = true;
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
