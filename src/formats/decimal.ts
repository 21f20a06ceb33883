/** An exact decimal: `units` × 10^-`scale`. */
export interface Decimal {
  units: bigint;
  scale: number;
}

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const USUAL_BOUNDS = { length: 256, exponent: 99 };

/** Such as "12", "-0.5", ".5" and "1e3". */
export function isDecimal(text: string): boolean {
  return DECIMAL.test(text);
}

/** Length and exponent are bounded, as devices supply these. */
export function parseDecimal(text: string, most = USUAL_BOUNDS): Decimal | undefined {
  const match = text.length <= most.length && DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0'] = match;
  if (Math.abs(Number(exponent)) > most.exponent) return undefined;
  const units = BigInt(whole + fraction) * (sign === '-' ? -1n : 1n);
  const scale = fraction.length - Number(exponent);
  return scale >= 0 ? { units, scale } : { units: units * 10n ** BigInt(-scale), scale: 0 };
}

/** Both as whole numbers of the same unit, and that unit's scale. */
export function aligned(a: Decimal, b: Decimal): [bigint, bigint, number] {
  const scale = Math.max(a.scale, b.scale);
  const widen = (each: Decimal): bigint => each.units * 10n ** BigInt(scale - each.scale);
  return [widen(a), widen(b), scale];
}

export function addDecimals(a: Decimal, b: Decimal): Decimal {
  const [one, other, scale] = aligned(a, b);
  return { units: one + other, scale };
}

export function multiplyDecimals(a: Decimal, b: Decimal): Decimal {
  return { units: a.units * b.units, scale: a.scale + b.scale };
}

export function negate({ units, scale }: Decimal): Decimal {
  return { units: -units, scale };
}

/** Plain digits, with no exponent and no needless zeros. */
export function formatDecimal({ units, scale }: Decimal): string {
  const digits = (units < 0n ? -units : units).toString().padStart(scale + 1, '0');
  const point = digits.length - scale;
  const fraction = digits.slice(point).replace(/0+$/, '');
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${fraction && `.${fraction}`}`;
}
