import type { Value } from '../python/values.ts';

export interface Scope {
  readonly variables: Record<string, unknown>;
  /** What `set` has assigned, once it has. */
  assigned?: Map<string, Value>;
}

/** The parser makes no tree: what it reads becomes a function. */
export type Expression = (scope: Scope) => Value;

const CONSTANTS = new Map([
  ['pi', Math.PI],
  ['tau', 2 * Math.PI],
  ['e', Math.E],
]);

export function variable({ variables, assigned }: Scope, name: string): Value {
  if (assigned?.has(name)) return assigned.get(name);
  return Object.hasOwn(variables, name) ? (variables[name] as Value) : CONSTANTS.get(name);
}
