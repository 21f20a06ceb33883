import Big from 'big.js';
import { parseDecimal } from '../formats/decimal.ts';

const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY_SUFFIXES = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

export const QUANTITY_PATTERN = /^\d{1,18}(\.\d{1,9})?([mkMGTPE]|[KMGTPE]i)?$/;
export const PRICE_PATTERN = /^\d{1,9}(\.\d{1,9})?$/;

export const MILLI = 1_000_000n;
export const ONE = 1_000_000_000n;

/** A Kubernetes quantity, such as "250m" or "1.5Gi", in billionths. Text that is none counts as 0. */
export function parseQuantity(text: string | undefined): bigint {
  const [, digits = '', suffix = ''] = /^(.*?)([numkMGTPE]|[KMGTPE]i)?$/.exec(text ?? '') ?? [];
  const number = parseDecimal(digits);
  if (!number) return 0n;
  const factor = suffix.endsWith('i')
    ? ONE * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(suffix) + 1)
    : 1000n ** BigInt(DECIMAL_SUFFIXES.indexOf(suffix));
  return BigInt(number.times(String(factor)).toFixed(0, Big.roundUp));
}

export function divideUp(amount: bigint, divisor: bigint): bigint {
  return amount / divisor + (amount % divisor > 0n ? 1n : 0n);
}

/** One quantity less another, and at least 0: in thousandths, or else in whole units. */
export function without(whole: string, part: string, inThousandths: boolean): string {
  const rest = parseQuantity(whole) - parseQuantity(part);
  if (rest <= 0n) return '0';
  return inThousandths ? `${rest / MILLI}m` : String(rest / ONE);
}
