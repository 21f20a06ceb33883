/** Makes a device's text safe for a status field or a terminal: one line, bounded, no control codes. */
export function printable(text: string, maxLength: number): string {
  return text
    .slice(0, maxLength)
    .replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}]+/gu, ' ')
    .trim();
}

/** The same for text of several lines. */
export function printableLines(text: string, maxLength: number): string {
  return text.slice(0, maxLength).replace(/[^\P{Cc}\n\t]|[\p{Cs}\p{Bidi_Control}]/gu, '');
}

/** Text that is too long ends in a mark. */
export function abridged(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength - 3).replace(/\p{Cs}$/u, '')}...` : text;
}

/** `printable`, with that mark where it is cut. */
export function printableAbridged(text: string, maxLength: number): string {
  return abridged(printable(text, maxLength + 1), maxLength);
}
