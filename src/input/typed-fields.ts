import * as z from 'zod';
import { DURATION_PATTERN } from '../resources/duration.ts';
import { DNS_LABEL_PATTERN, DNS_NAME_PATTERN, LABEL_VALUE_PATTERN } from '../resources/names.ts';
import type { Findings } from './findings.ts';
import type { Path, YamlDocument } from './yaml-documents.ts';

export type Fields = Record<string, unknown>;
type OnUnknown = (field: { path: Path; value: unknown; known: string[] }) => void;

const NOUNS: Record<string, string> = {
  object: 'lines of "key: value"',
  record: 'lines of "key: value"',
  array: 'a list',
  string: 'a single value',
  number: 'a whole number',
  boolean: 'true or false',
  [String(DURATION_PATTERN)]: 'a duration with its unit, such as 90s',
  [String(DNS_LABEL_PATTERN)]: 'a name of a-z, 0-9 and "-"',
  [String(DNS_NAME_PATTERN)]: 'a name of a-z, 0-9, "-" and "."',
  [String(LABEL_VALUE_PATTERN)]: 'a label value: A-Z, a-z, 0-9 and inner "-", "_" and "."',
};

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function booleanOf(text: string): boolean | undefined {
  if (/^(true|yes|y|on|1)$/i.test(text)) return true;
  return /^(false|no|n|off|0)$/i.test(text) ? false : undefined;
}

/** As in `spec.peripherals[0].name`. */
export function fieldName(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return steps.join('').replace(/^\./, '');
}

function scalarOf(schema: z.core.$ZodType, text: string): unknown {
  if (schema instanceof z.ZodBoolean) return booleanOf(text) ?? text;
  // With a leading zero it would be octal to kubectl.
  return schema instanceof z.ZodNumber && /^-?(0|[1-9]\d*)(\.0+)?$/.test(text) ? Number(text) : text;
}

/** Turns text into the numbers and booleans that the schema wants. A field without a value counts as absent. */
function typed(schema: z.core.$ZodType, value: unknown, path: Path, onUnknown: OnUnknown): unknown {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault)
    return typed(schema.unwrap(), value, path, onUnknown);
  if (typeof value === 'string') return scalarOf(schema, value);
  if (schema instanceof z.ZodArray && Array.isArray(value))
    return value.map((item, at) => typed(schema.element, item, [...path, at], onUnknown));
  if (!isFields(value)) return value;
  if (!(schema instanceof z.ZodObject))
    return Object.fromEntries(Object.entries(value).map(([key, text]) => [key, text ?? '']));
  const known = Object.keys(schema.shape);
  const fields: Fields = {};
  for (const [key, field] of Object.entries(value)) {
    if (!known.includes(key)) onUnknown({ path: [...path, key], value: field, known });
    else if (field !== null && field !== '')
      fields[key] = typed(schema.shape[key], field, [...path, key], onUnknown);
  }
  return fields;
}

function complaint(issue: z.core.$ZodIssue): string {
  if (issue.input === undefined) return 'is missing';
  const given =
    typeof issue.input === 'string' ? `cannot be ${JSON.stringify(issue.input.slice(0, 80))}: it ` : '';
  if (issue.code === 'invalid_type') return `${given}must be ${NOUNS[issue.expected] ?? issue.expected}`;
  if (issue.code === 'invalid_value') return `${given}must be one of ${issue.values.join(', ')}`;
  if (issue.code === 'invalid_format')
    return `${given}must be ${NOUNS[issue.pattern ?? ''] ?? `of the form ${issue.pattern}`}`;
  return `is out of range (${issue.message})`;
}

/** The fields that the schema knows, without its defaults; undefined if one of them was refused. */
export function readFields<Schema extends z.ZodType>(
  schema: Schema,
  document: YamlDocument,
  findings: Findings,
  onUnknown: OnUnknown,
): z.input<Schema> | undefined {
  const fields = typed(schema, document.content, [], onUnknown);
  const { error } = schema.safeParse(fields, { reportInput: true });
  for (const issue of error?.issues ?? [])
    findings.refuse(
      document.lineOf(issue.path),
      `${fieldName(issue.path) || 'the document'} ${complaint(issue)}`,
    );
  return error ? undefined : (fields as z.input<Schema>);
}
