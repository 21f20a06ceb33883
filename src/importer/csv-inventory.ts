import { isDeviceName } from '../resources/names.ts';
import { messageOf } from '../telemetry/logger.ts';
import { columnOf, headingProblem, type Column, type RowFacts } from './csv-columns.ts';
import { readTable, type Row, type Table } from './csv-table.ts';
import type { DeviceEntry } from './entry.ts';
import type { Findings } from '../input/findings.ts';
import { changedFields, merged } from './merge.ts';

/** A long number that a spreadsheet has rounded, or a formula that failed. */
const DAMAGED = /^(\d([.,]\d+)?E\+[1-9]\d|#(N\/A|REF!|VALUE!|NAME\?|DIV\/0!|NUM!|#{2,}))$/;

function columnsOf({ header, rows }: Table, findings: Findings): (Column | undefined)[] {
  const columns = header.cells.map(columnOf);
  for (const [at, heading] of header.cells.entries()) {
    const id = columns[at]?.id;
    const problem = headingProblem(heading);
    if (id && columns.findIndex((column) => column?.id === id) < at)
      findings.refuse(header.line, `two columns mean "${id}"; remove or rename "${heading}"`);
    if (problem) findings.refuse(header.line, problem);
    if (!id && rows.some(({ cells }) => cells[at])) {
      const field = heading ? `column "${heading}"` : `column ${at + 1}`;
      findings.leaveOut(header.line, field, 'to keep it, head it label:KEY or annotation:KEY');
    }
  }
  return columns;
}

function withCell(facts: RowFacts, column: Column, cell: string): RowFacts {
  if (DAMAGED.test(cell))
    throw new Error('The spreadsheet has lost the value; format the column as text, and enter it again');
  const read = column.read(cell);
  const next = merged(facts, read) as RowFacts;
  const [contradicted] = changedFields(next, merged(next, facts));
  if (contradicted) throw new Error(`Another column gives ${contradicted} another value`);
  return next;
}

function factsOf({ line, cells }: Row, columns: (Column | undefined)[], findings: Findings): RowFacts {
  let facts: RowFacts = {};
  for (const [at, column] of columns.entries()) {
    const cell = cells[at];
    try {
      if (column && cell) facts = withCell(facts, column, cell);
    } catch (error) {
      findings.refuse(
        line,
        `${column?.id} cannot be ${JSON.stringify(cell?.slice(0, 80))}. ${messageOf(error)}`,
      );
    }
  }
  return facts;
}

/** Why the row's cells may not be under their own headings. */
function misfit({ cells }: Row, { cells: headings }: Row): string | undefined {
  const counts = `the header has ${headings.length} cells, and this row ${cells.length}`;
  if (cells.slice(headings.length).some(Boolean))
    return `${counts}; put a cell that holds the delimiter in quotes`;
  return headings.slice(cells.length).some(Boolean)
    ? `${counts}; give every column a cell, even an empty one, or remove the row`
    : undefined;
}

/** One device for each row of a spreadsheet. */
export function readCsvInventory(text: string, namespace: string, findings: Findings): DeviceEntry[] {
  const table = readTable(text, findings);
  if (!table) return [];
  const { titles, header, rows } = table;
  const columns = columnsOf(table, findings);
  const nameAt = columns.findIndex((column) => column?.id === 'name');
  for (const row of titles) {
    // Sorting a sheet together with its header puts devices there.
    const isFilled = row.cells.filter(Boolean).length >= Math.min(2, header.cells.length);
    if (isFilled && isDeviceName(row.cells[nameAt] ?? '') && !misfit(row, header))
      findings.refuse(
        row.line,
        `this looks like a device, but the header is below it, on line ${header.line}`,
      );
    else findings.leaveOut(row.line, 'row', 'it is above the header');
  }
  return rows.flatMap((row): DeviceEntry[] => {
    const { line, cells } = row;
    if (cells.join() === header.cells.join()) return [];
    if (nameAt === 0 && cells[0]?.startsWith('#') && !DAMAGED.test(cells[0])) {
      findings.leaveOut(line, 'row', 'it starts with #');
      return [];
    }
    const problem = misfit(row, header) ?? (cells[nameAt] ? undefined : 'this row has no name');
    if (problem) findings.refuse(line, problem);
    const { name, password, spec = {}, ...facts } = problem ? {} : factsOf(row, columns, findings);
    const metadata = name && { name, namespace: facts.namespace ?? namespace };
    return metadata ? [{ kind: 'EdgeDevice', line, metadata, spec, password }] : [];
  });
}
