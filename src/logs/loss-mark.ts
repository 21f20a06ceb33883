/**
 * The line that stands in a log where output is missing. `bytes` is undefined where nobody can know how much,
 * and `cause` ends the sentence, as in "when the log was rotated".
 */
export function lossMark(bytes: number | undefined, cause: string, { isExact = true } = {}): string {
  if (bytes === undefined) return `[motelet: an unknown amount of output was lost ${cause}]\n`;
  const amount = bytes === 1 ? '1 byte of output was' : `${bytes} bytes of output were`;
  return `[motelet: ${isExact ? '' : 'at least '}${amount} lost ${cause}]\n`;
}
