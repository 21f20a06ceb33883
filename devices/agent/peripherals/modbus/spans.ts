// Which values are read with one request.

/** Modbus application protocol, 6.1 to 6.4. */
export const MAX_READ = { holding: 125, input: 125, coil: 2000, discrete: 2000 };

/** Of registers, or of bits in the tables that hold those. */
export interface Range {
  table: keyof typeof MAX_READ;
  address: number;
  count: number;
}

/** One request. Each of its parts lies wholly within it, and they are in order. */
export interface Span extends Range {
  parts: Range[];
}

export interface JoinLimits {
  /** A value that is longer than this is still read whole. */
  maxCount: number;
  /** How many addresses that nobody asked for may lie between two parts. */
  maxGap: number;
}

const endOf = ({ address, count }: Range): number => address + count;

export function keyOf({ table, address, count }: Range): string {
  return `${table} ${address} ${count}`;
}

export function spanOf(range: Range): Span {
  const { table, address, count } = range;
  return { table, address, count, parts: [range] };
}

/** One value begins within another and ends after it. That makes sense only on a unit that gives each value one address. */
function straddles(range: Range, at: number, sorted: Range[]): boolean {
  const earlier = sorted[at - 1];
  const beginsWithin =
    earlier?.table === range.table && range.address > earlier.address && range.address < endOf(earlier);
  return beginsWithin && endOf(range) > endOf(earlier);
}

export function join(ranges: readonly Range[], { maxCount, maxGap }: JoinLimits): Span[] {
  const sorted = ranges.toSorted(inOrder);
  if (sorted.some(straddles)) return sorted.map(spanOf);
  const spans: Span[] = [];
  for (const range of sorted) {
    const span = spans.at(-1);
    const isNear = span?.table === range.table && range.address <= endOf(span) + maxGap;
    const count = isNear ? Math.max(span.count, endOf(range) - span.address) : Infinity;
    if (span && count <= Math.min(maxCount, MAX_READ[range.table])) {
      span.count = count;
      span.parts.push(range);
    } else spans.push(spanOf(range));
  }
  return spans;
}

/** Makes each part for which `isCut` holds the first of a span. */
export function cut({ parts }: Span, isCut: (part: Range) => boolean, limits: JoinLimits): Span[] {
  const starts = parts.flatMap((part, at) => (at === 0 || isCut(part) ? at : []));
  return starts.flatMap((start, at) => join(parts.slice(start, starts[at + 1]), limits));
}

/** Where to cut a span of several parts that was refused: in the middle, and at a gap if it has any. */
export function middleOf({ parts }: Span): Range {
  const later = parts.slice(1);
  const afterGaps = later.filter(({ address }, at) => address > endOf(parts[at] as Range));
  const places = afterGaps.length > 0 ? afterGaps : later;
  return places[Math.floor((places.length - 1) / 2)] as Range;
}

function inOrder(a: Range, b: Range): number {
  if (a.table !== b.table) return a.table < b.table ? -1 : 1;
  return a.address - b.address || a.count - b.count;
}
