/** One line that is rewritten on a terminal, and a line for each change elsewhere. */
export function progressDisplay(): { show(line: string): void; end(): void } {
  const { stderr } = process;
  let shown = '';
  return {
    show(line) {
      if (line !== shown)
        stderr.write(stderr.isTTY ? `\r\x1b[K${line.slice(0, (stderr.columns || 80) - 1)}` : `${line}\n`);
      shown = line;
    },
    end: () => stderr.isTTY && stderr.write('\r\x1b[K'),
  };
}
