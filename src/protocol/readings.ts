const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const TRUTHS: Record<string, number> = { true: 1, false: 0 };

/** Undefined for a value that is neither a number nor a truth. */
export function numberIn(value: string | undefined = ''): number | undefined {
  if (Object.hasOwn(TRUTHS, value)) return TRUTHS[value];
  return NUMBER.test(value) ? Number(value) : undefined;
}

/** Whether two values count as one: the same text, or numbers no further apart than the dead band. */
export function isAlike(one: string | undefined, other: string | undefined, deadBand = 0): boolean {
  const [a, b] = [numberIn(one), numberIn(other)];
  return one === other || (a !== undefined && b !== undefined && Math.abs(a - b) <= deadBand);
}

export interface Reading {
  peripheral: string;
  name: string;
  value: string;
  /** A metric has one, and a series of its own. Properties share a series. */
  type?: 'untyped' | 'counter' | 'gauge';
}

/** The readings that are numbers, in the Prometheus text format. */
export function readingsText(readings: Reading[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  const families = new Map<string, string>();
  for (const { peripheral, name, value, type } of readings.filter(
    (each) => numberIn(each.value) !== undefined,
  )) {
    const family = `motelet_peripheral_${type ? name.replace(/\W/g, '_') : 'property'}`;
    const labels = `peripheral=${quoted(peripheral)}${type ? '' : `,property=${quoted(name)}`}`;
    families.set(
      family,
      `${families.get(family) ?? `# TYPE ${family} ${type ?? 'gauge'}\n`}${family}{${labels}} ${numberIn(value)}\n`,
    );
  }
  return [...families.values()].join('');
}
