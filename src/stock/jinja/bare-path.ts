import { member } from './python/members.ts';
import { str } from './python/print.ts';
import type { Program } from './syntax/statements.ts';
import { variable } from './syntax/scope.ts';

const STEP = String.raw`\.([A-Za-z_]\w*)|\["([^"\\\r]*)"\]|\['([^'\\\r]*)'\]|\[(0|[1-9]\d{0,8})\]`;
const STEPS = new RegExp(STEP, 'g');
const PATH = new RegExp(String.raw`^\{\{ *(value|value_json)((?:${STEP}){0,8}) *\}\}$`);

/** Most templates are like `{{ value_json["x"] }}`. Such a one needs no parser, and is hardly larger than its source. */
export function compileBarePath(source: string): Program | undefined {
  const [, name, steps = ''] = PATH.exec(source) ?? [];
  if (!name) return undefined;
  const keys = Array.from(steps.matchAll(STEPS), (step) => step[1] ?? step[2] ?? step[3] ?? Number(step[4]));
  return (scope) => {
    let value = variable(scope, name);
    for (const key of keys) value = member(value, key);
    return str(value);
  };
}
