import { CsvError, parse } from 'csv-parse/sync';
import { columnOf } from './csv-columns.ts';
import type { Findings } from '../input/findings.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const HEADER_WITHIN_LINES = 50;
const MAX_LINES_OF_A_HEADER = 20;

export interface Row {
  /** Where it starts; a cell may hold line breaks. */
  line: number;
  cells: string[];
}

export interface Table {
  titles: Row[];
  header: Row;
  rows: Row[];
}

/** The rows that are not empty, up to the first whose quotes are broken. */
function rowsOf(lines: string[], firstLine: number, delimiter: string): { rows: Row[]; brokenLine?: number } {
  const rows: Row[] = [];
  let line = firstLine;
  const keep = (record: string[], context: { lines: number }): null => {
    const cells = record.map((cell) => cell.replace(/[\u200B\uFEFF]/g, '').trim());
    if (cells.some(Boolean)) rows.push({ line, cells });
    line = firstLine + context.lines;
    return null;
  };
  try {
    // Quotes are strict: otherwise one that is left open would swallow the rows below it.
    parse(lines.join('\n'), { delimiter, trim: true, relax_column_count: true, on_record: keep });
    return { rows };
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    return { rows, brokenLine: line };
  }
}

/** The line and the delimiter that give the most known headings, "name" among them. */
function findHeader(lines: string[]): { at: number; delimiter: string } | undefined {
  const candidates = lines.slice(0, HEADER_WITHIN_LINES).flatMap((_, at) =>
    DELIMITERS.map((delimiter) => {
      const [row] = rowsOf(lines.slice(at, at + MAX_LINES_OF_A_HEADER), at, delimiter).rows;
      const ids = row?.line === at ? row.cells.flatMap((cell) => columnOf(cell)?.id ?? []) : [];
      return { at, delimiter, known: ids.includes('name') ? ids.length : 0, width: row?.cells.length ?? 0 };
    }),
  );
  return candidates
    .filter(({ known }) => known > 0)
    .sort((a, b) => b.known - a.known || a.at - b.at || b.width - a.width)[0];
}

export function readTable(text: string, findings: Findings): Table | undefined {
  const lines = text.split('\n');
  const found = findHeader(lines);
  if (!found) {
    findings.refuse(1, 'found neither a header row with a column "name", nor a manifest of aranya');
    return undefined;
  }
  const { at, delimiter } = found;
  const {
    rows: [header, ...rows],
    brokenLine,
  } = rowsOf(lines.slice(at), at + 1, delimiter);
  if (brokenLine)
    findings.refuse(
      brokenLine,
      'a quote is stray or left open; put the cell in quotes, and double those inside it',
    );
  const titles = lines.slice(0, at).flatMap((title, above) => rowsOf([title], above + 1, delimiter).rows);
  return header && { titles, header, rows };
}
