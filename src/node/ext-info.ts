import { parseDecimal } from '../formats/decimal.ts';
import { printable } from '../protocol/text.ts';
import { isLabelValue, isQualifiedName } from '../resources/names.ts';
import { isReservedKey } from '../resources/node-keys.ts';
import type { ExtInfoEntry } from '../session/ext-info.ts';

const LIMITS = { entries: 64, valueLength: 4096, totalLength: 32 * 1024 };

export type MetadataField = 'labels' | 'annotations';
export type ExtInfo = Record<MetadataField, Record<string, string>>;
export const NO_EXT_INFO: ExtInfo = { labels: {}, annotations: {} };

export class ExtInfoError extends Error {}

/**
 * The keys that a device's list gives, where `previous` is what its last list gave. Entries for one
 * key do not chain: the last wins. One bad entry throws an ExtInfoError, and nothing is applied.
 */
export function applyExtInfo(
  entries: ExtInfoEntry[],
  previous: ExtInfo,
  isOperators: (field: MetadataField, key: string) => boolean,
): ExtInfo {
  if (entries.length > LIMITS.entries)
    throw new ExtInfoError(`the list has more than ${LIMITS.entries} entries`);
  const result: ExtInfo = { labels: {}, annotations: {} };
  for (const entry of entries) {
    const { key, target } = entry;
    try {
      if (target === 'unknown') throw new ExtInfoError('the target is unknown');
      const field = target === 'label' ? 'labels' : 'annotations';
      checkKey(key, isOperators(field, key));
      const value = evaluate(entry, Object.hasOwn(previous[field], key) ? previous[field][key] : undefined);
      result[field][key] = checkedValue(field, value);
    } catch (error) {
      throw new ExtInfoError(`"${printable(key, 100)}": ${(error as Error).message}`);
    }
  }
  if (JSON.stringify(result).length > LIMITS.totalLength) {
    throw new ExtInfoError(`the list is over ${LIMITS.totalLength} characters in all`);
  }
  return result;
}

function checkKey(key: string, isOperators: boolean): void {
  if (!isQualifiedName(key)) throw new ExtInfoError('not a valid key');
  if (isReservedKey(key)) throw new ExtInfoError(`a device cannot set keys under ${key.split('/')[0]}`);
  if (isOperators) throw new ExtInfoError('the operator set this key');
}

function checkedValue(field: MetadataField, value: string): string {
  if (field === 'labels' && !isLabelValue(value)) {
    throw new ExtInfoError(`"${printable(value, 100)}" is not a valid label value`);
  }
  if (value.length > LIMITS.valueLength)
    throw new ExtInfoError(`the value is over ${LIMITS.valueLength} characters`);
  // kubectl describe prints annotations as they are.
  if (/[^\P{Cc}\n\t]|\p{Cs}/u.test(value)) throw new ExtInfoError('the value has control characters');
  return value;
}

function evaluate(entry: ExtInfoEntry, old: string | undefined): string {
  const { operator, valueType } = entry;
  if (operator === 'unknown' || valueType === 'unknown') {
    throw new ExtInfoError('the operator or the value type is unknown');
  }
  // Values often come from a command or a file, and end as those do.
  const value = entry.value.replace(/\r?\n$/, '');
  if (valueType === 'number') return calculate(operator, old || '0', value);
  if (operator === 'minus') throw new ExtInfoError('MINUS needs a number');
  return operator === 'add' ? (old ?? '') + value : value;
}

function calculate(operator: ExtInfoEntry['operator'], old: string, value: string): string {
  const operand = parseDecimal(value);
  if (!operand) throw new ExtInfoError(`"${printable(value, 100)}" is not a number`);
  if (operator === 'set') return operand.toFixed();
  const start = parseDecimal(old);
  if (!start) throw new ExtInfoError('its present value is not a number');
  return (operator === 'minus' ? start.minus(operand) : start.plus(operand)).toFixed();
}
