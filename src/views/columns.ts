import { printableLines } from '../protocol/text.ts';

/** Rows of cells as lines, with each column as wide as its widest cell. */
export function columns(rows: string[][]): string[] {
  const widths = (rows[0] ?? []).map((_, at) =>
    rows.reduce((max, row) => Math.max(max, row[at]?.length ?? 0), 0),
  );
  return rows.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

const byNumber = new Intl.Collator('en', { numeric: true });

/** With pi-2 before pi-10. */
export function inOrder(names: Iterable<string>): string[] {
  return [...names].sort(byNumber.compare);
}

export function someOf(names: string[], max: number): string {
  const rest = names.length - max;
  return names.slice(0, max).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Paragraphs of lines as one text, in which nothing can drive a terminal. */
export function screen(paragraphs: string[][]): string {
  const filled = paragraphs.filter((lines) => lines.length > 0);
  return printableLines(
    filled.map((lines) => lines.map((line) => line.replace(/\n/g, ' ')).join('\n')).join('\n\n'),
    Infinity,
  );
}
