// Home Assistant's templates are Jinja2, and here a device writes them. No library fits: nunjucks runs any code,
// @huggingface/jinja has no limits and lacks filters that devices use, and minijinja-js prints values unlike Python.
import { compileBarePath } from './bare-path.ts';
import { fail } from './python/errors.ts';
import { resetSteps, TEMPLATE_LIMITS } from './python/limits.ts';
import { parse, type Program } from './syntax/statements.ts';

export { TemplateError } from './python/errors.ts';

export interface Template {
  /** What Jinja2 gives, unstripped. A variable that is undefined is Jinja's Undefined. Throws a TemplateError. */
  render(variables: Record<string, unknown>): string;
}

interface Compiled {
  template: Template;
  program: Program;
}

/** What an entry costs beyond its source, in characters. */
const ENTRY_LENGTH = 32;

const cache = new Map<string, Compiled>();
let cachedLength = 0;

/** Throws a TemplateError that names what is not supported. */
export function compileTemplate(source: string): Template {
  return compiled(source).template;
}

function compiled(source: string): Compiled {
  return cache.get(source) ?? remember(source, compile(source));
}

function compile(source: string): Compiled {
  if (source.length > TEMPLATE_LIMITS.sourceLength)
    fail(`it is longer than ${TEMPLATE_LIMITS.sourceLength} characters`);
  const barePath = compileBarePath(source);
  return { template: templateOf(source, barePath), program: barePath ?? parse(source) };
}

// A parsed program can be a hundred times the size of its source, so only the cache may hold one.
function templateOf(source: string, barePath: Program | undefined): Template {
  return {
    render(variables) {
      const program = barePath ?? compiled(source).program;
      resetSteps();
      return program({ variables });
    },
  };
}

function remember(source: string, entry: Compiled): Compiled {
  cache.set(source, entry);
  cachedLength += source.length + ENTRY_LENGTH;
  for (const oldest of cache.keys()) {
    if (cachedLength <= TEMPLATE_LIMITS.cachedLength) break;
    cache.delete(oldest);
    cachedLength -= oldest.length + ENTRY_LENGTH;
  }
  return entry;
}
