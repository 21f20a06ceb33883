import { fail, quoted } from '../python/errors.ts';
import { ITEM_STEPS, spend } from '../python/limits.ts';
import { typeName, type Value } from '../python/values.ts';

export type Named = ReadonlyMap<string, Value>;

/** A filter, a test, a method or a function. What it is applied to is its first argument. */
export type Builtin = (values: Value[], named: Named) => Value;
export type Builtins = Record<string, Builtin>;

// Defaults that no template can make: `undefined` is a value like any other.
export const REQUIRED: Value = {};
export const ABSENT: Value = {};

export const NOTHING_NAMED: Named = new Map();

/** Binds arguments as Python does. `parameters` are those after the first, in order, with their defaults. */
export function builtin<Name extends string>(
  parameters: Record<Name, Value>,
  run: (subject: Value, parameters: Record<Name, Value>) => Value,
): Builtin {
  const names = Object.keys(parameters) as Name[];
  return (values, named) => {
    if (values.length === 0 || values.length > names.length + 1)
      fail('a call has the wrong number of arguments');
    const bound = { ...parameters };
    for (let at = 1; at < values.length; at++) bound[names[at - 1]!] = values[at];
    for (const [name, value] of named) {
      if (!names.includes(name as Name, values.length - 1))
        fail(`the argument ${quoted(name)} is not expected`);
      bound[name as Name] = value;
    }
    const missing = names.find((name) => bound[name] === REQUIRED);
    return missing ? fail(`the argument ${quoted(missing)} is missing`) : run(values[0], bound);
  };
}

export function unary(run: (subject: Value) => Value): Builtin {
  return builtin({}, run);
}

export function binary(run: (subject: Value, other: Value) => Value): Builtin {
  return builtin({ other: REQUIRED }, (subject, { other }) => run(subject, other));
}

/** Home Assistant's conversions fail on what they cannot convert, unless they are given a default. */
export function defaultFor(subject: Value, fallback: Value, wanted: string): Value {
  if (fallback !== ABSENT) return fallback;
  fail(`${typeof subject === 'string' ? quoted(subject) : typeName(subject)} is not ${wanted}`);
}

/** Pays for reading each string once, so a builtin pays only for what it does beyond that. */
export function call(target: Builtin, values: Value[], named: Named): Value {
  for (const value of values) spend(typeof value === 'string' ? ITEM_STEPS + value.length : ITEM_STEPS);
  for (const value of named.values()) if (typeof value === 'string') spend(value.length);
  return target(values, named);
}

export function find(builtins: Builtins, kind: string, name: string): Builtin {
  return (
    (Object.hasOwn(builtins, name) && builtins[name]) || fail(`the ${kind} ${quoted(name)} is not supported`)
  );
}
