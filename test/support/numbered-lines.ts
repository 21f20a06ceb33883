import * as assert from 'uvu/assert';

const lineAt = (index: number, width: number) => `${String(index).padStart(width - 1, '0')}\n`;

/** Lines of `width` bytes, each its own number from 0. */
export function numberedLines(count: number, width: number) {
  return Array.from({ length: count }, (_, index) => lineAt(index, width)).join('');
}

/** Shell that prints those lines, from number `from` to before `to`. */
export function printNumbered(from: number | string, to: number | string, width: number) {
  return `awk -v i=${from} -v n=${to} 'BEGIN { for (; i < n; i++) printf "%0${width - 1}d\\n", i }'`;
}

/**
 * Asserts that a log of such lines has only whole ones, and that each mark gives exactly what is missing there.
 * `bytes` is all that was shown or marked, counted from the first line ever written.
 */
export function accountFor(log: string, width: number) {
  let bytes = 0;
  let marks = 0;
  for (const [line] of log.matchAll(/.*\n|.+/g)) {
    const lost = /^\[motelet: (\d+) bytes? of output w\w+ lost .*\]\n/.exec(line)?.[1];
    if (lost) marks++;
    else assert.is(line, lineAt(bytes / width, width));
    bytes += lost ? Number(lost) : width;
  }
  return { bytes, marks };
}
