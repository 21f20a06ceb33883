import { printable } from '../protocol/text.ts';

const MAX_PROBLEMS_SHOWN = 20;

export interface Remark {
  line: number;
  field: string;
  reason: string;
}

/** What there is to say about a file, by line. All of it is collected, so that one run shows every mistake. */
export class Findings {
  readonly problems: { line: number; cause: string }[] = [];
  readonly leftOut: Remark[] = [];
  readonly warnings: Remark[] = [];

  refuse(line: number, cause: string): void {
    this.problems.push({ line, cause });
  }

  leaveOut(line: number, field: string, reason: string): void {
    this.leftOut.push({ line, field, reason });
  }

  warn(line: number, field: string, reason: string): void {
    this.warnings.push({ line, field, reason });
  }

  throwProblems(source: string): void {
    if (this.problems.length === 0) return;
    const lines = this.problems
      .toSorted((a, b) => a.line - b.line)
      .slice(0, MAX_PROBLEMS_SHOWN)
      .map(({ line, cause }) => `${source}:${line}: ${printable(cause, 800)}`);
    const rest = this.problems.length - lines.length;
    throw new Error(
      [...lines, `${rest > 0 ? `There are ${rest} more. ` : ''}Nothing was written.`].join('\n'),
    );
  }
}
