import { DEFINITIONS, openApiSchema } from '../../resources/crds.ts';
import { DURATION_PATTERN } from '../../resources/duration.ts';
import { API_VERSION } from '../../resources/names.ts';

interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  pattern?: string;
  format?: string;
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  required?: string[];
}

function typeOf({
  type = 'object',
  enum: words,
  pattern,
  format,
  items,
  additionalProperties: values,
}: Schema): string {
  if (words) return words.join(', ');
  if (items) return `list of ${typeOf(items)}`;
  if (values?.type) return `map of ${typeOf(values)}`;
  if (pattern === DURATION_PATTERN.source) return 'duration';
  return format === 'date-time' ? 'time' : type;
}

function rowsOf({ properties = {}, required = [] }: Schema, path: string): string[] {
  return Object.entries(properties).flatMap(([name, field]) => {
    const fallback = JSON.stringify(field.default ?? {});
    const needed = path.startsWith('spec') && required.includes(name) ? 'required' : '';
    const meaning = (field.description ?? '').replace(/[<|*]/g, '\\$&');
    const row = `| \`${path}.${name}\` | ${typeOf(field)} | ${['{}', '[]'].includes(fallback) ? needed : `\`${fallback}\``} | ${meaning} |`;
    const inner =
      name === 'conditions' ? [] : rowsOf(field.items ?? field, `${path}.${name}${field.items ? '[]' : ''}`);
    // An object that only groups others says nothing.
    return field.properties && !meaning ? inner : [row, ...inner];
  });
}

export function resourceReference(): string {
  const sections = DEFINITIONS.map(({ kind, description, shortNames, spec, status }) => {
    const rows = [...rowsOf(openApiSchema(spec), 'spec'), ...rowsOf(openApiSchema(status), 'status')];
    return `\n## ${kind}\n\n${description} Short names: ${shortNames.join(', ')}.\n\n| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |\n${rows.join('\n')}\n`;
  });
  return `# Resource reference

\`npm run reference\` makes this page from the schemas, as the CRDs are. All are \`${API_VERSION}\` and namespaced, and
\`kubectl get motelet\` lists them. A duration has a unit, as in \`90s\` or \`1h30m\`.
${sections.join('')}`;
}
