import Big from 'big.js';

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e([+-]?\d+))?$/i;
const DEFAULT_LIMITS = { length: 256, exponent: 99 };

/** Such as "12", "-0.5", ".5" and "1e3". */
export function isDecimal(text: string): boolean {
  return DECIMAL.test(text);
}

/** An exact number. Length and exponent are limited, as devices supply these and big.js would write out every digit. */
export function parseDecimal(text: string, limits = DEFAULT_LIMITS): Big | undefined {
  const match = text.length <= limits.length && DECIMAL.exec(text);
  if (!match || Math.abs(Number(match[1] ?? 0)) > limits.exponent) return undefined;
  return new Big(text.replace(/^\+/, ''));
}
