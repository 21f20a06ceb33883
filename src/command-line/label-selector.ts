import { isLabelValue, isQualifiedName } from '../resources/names.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { invalid } from './flag-values.ts';

type Requirement = NonNullable<LabelSelector['matchExpressions']>[number];

const EXPECTED = 'a selector as kubectl takes it, such as "site=north,tier in (a,b),!spare"';

function requirement(text: string): Requirement {
  const [, not, key = '', operator, operand = ''] =
    /^(!?)\s*([^\s!=(]*)\s*(?:(==?|!=|in\b|notin\b)\s*(.*))?$/s.exec(text) ?? [];
  if (!isQualifiedName(key) || (not && operator)) invalid(EXPECTED);
  if (!operator) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
  return {
    key,
    operator: ['!=', 'notin'].includes(operator) ? 'NotIn' : 'In',
    values: valuesOf(operator, operand),
  };
}

function valuesOf(operator: string, operand: string): string[] {
  const list = operator.endsWith('in') ? /^\((.+)\)$/.exec(operand)?.[1]?.split(',') : [operand];
  const values = list?.map((value) => value.trim());
  return values?.every(isLabelValue) ? values : invalid(EXPECTED);
}

/** A repeated flag narrows the selection. An empty one is refused, since an unset variable gives that. */
export function selectorFrom(text: string, earlier: LabelSelector = {}): LabelSelector {
  const parts = text.split(/,(?![^(]*\))/).map((part) => requirement(part.trim()));
  return { matchExpressions: [...(earlier.matchExpressions ?? []), ...parts] };
}
