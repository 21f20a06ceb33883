import { fail } from './errors.ts';

export { TemplateError } from './errors.ts';

export interface Template {
  /** What Jinja2 gives, unstripped. A variable that is undefined is Jinja's Undefined. Throws a TemplateError. */
  render(variables: Record<string, unknown>): string;
}

/** Throws a TemplateError that names what is not supported. */
export function compileTemplate(source: string): Template {
  const path = /^\{\{ *(\w+(?:\.\w+|\["\w+"\]|\['\w+'\])*) *\}\}$/.exec(source)?.[1]?.match(/\w+/g);
  if (!path) fail('only a path is supported');
  return {
    render(variables) {
      let value: unknown = variables;
      for (const key of path) {
        if (value === undefined) fail(`what should have ${key} is undefined`);
        value = Object.getOwnPropertyDescriptor(value ?? {}, key)?.value;
      }
      if (value === null) return 'None';
      if (typeof value === 'boolean') return value ? 'True' : 'False';
      return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
    },
  };
}
