// What can be asked of a thing, by its properties' and operations' names, with the same meaning in every dialect.
// Each rejects with an error of errors.ts.
import { isAlike } from '../protocol/readings.ts';
import { printable } from '../protocol/text.ts';
import { NotSent, Unconfirmed, Unsupported } from './errors.ts';
import type { StockHost } from './host.ts';
import type { Interpreter } from './interpreter.ts';
import type { KnownProperty, KnownThing } from './known-thing.ts';
import { isStoredForm, valueFor } from './values.ts';

/** A thing that has been quiet for so long may be gone without a word, as a neighbour's radio sensor is. */
const QUIET_MS = 3_600_000;

export interface Target {
  host: StockHost;
  thing: KnownThing;
}

function noSuch(kind: string, name: string, known: Iterable<string>): Unsupported {
  const names = printable([...known].slice(0, 32).join(', '), 400) || 'none';
  return new Unsupported(`it has no ${kind} "${printable(name, 63)}"; it has ${names}`);
}

export function propertyOf(thing: KnownThing, name: string): KnownProperty {
  const property = thing.properties.get(name);
  if (!property) throw noSuch('property', name, thing.properties.keys());
  return property;
}

/** For a thing whose Peripheral an operator has deleted. One that is still there stays, and so is discovered again. */
export function forgetIfGone({ host, thing }: Target): void {
  const isQuiet = thing.properties.size > 0 && performance.now() - thing.heardAt > QUIET_MS;
  if (thing.absence ?? isQuiet) host.interpreters.get(thing.dialect)?.forget?.(thing.id);
}

/** Of a thing that can be reached. */
export function interpreterOf({ host, thing }: Target): Interpreter {
  if (thing.isRemoved) throw new NotSent('the device no longer describes it');
  if (thing.absence) throw new NotSent(thing.absence);
  return host.interpreters.get(thing.dialect) as Interpreter;
}

/** Whether the device itself has said that it has this value, and no stored copy of a message. */
export function hasValue(thing: KnownThing, name: string, text: string): boolean {
  const { reading, description } = thing.properties.get(name) ?? {};
  if (!reading?.at) return false;
  if (description?.storedAs) return isStoredForm(text, reading.text, description);
  // On plain topics, text is only what a property is when no type is given.
  const isText = description?.type === 'text' && thing.dialect !== 'plain';
  return isText ? reading.text === text : isAlike(reading.text, text);
}

/** Resolves once the value has left, and the device has replied if it does. */
export async function write(target: Target, name: string, text: string, signal: AbortSignal): Promise<void> {
  const { description } = propertyOf(target.thing, name);
  const value = valueFor(text, name, description);
  await interpreterOf(target).write(target.thing.id, description.id, value, signal);
}

/** Resolves once the device reports the value. Many say nothing to one that they have already. */
export async function set(target: Target, name: string, text: string, signal: AbortSignal): Promise<void> {
  const { host, thing } = target;
  await write(target, name, text, signal);
  if (propertyOf(thing, name).description.isWriteOnly)
    throw new Unconfirmed(`the value was sent, and the device never reports ${name}`);
  const failure = (cause: string): Error => {
    const reported = thing.properties.get(name)?.reading?.text ?? 'unknown';
    return new Unconfirmed(`${name} is still ${reported}, not ${text}: ${cause}`);
  };
  await host.waits.until(() => hasValue(thing, name, text), [signal, host.closed], failure);
}

/**
 * Asks for fresh values where the dialect can, and otherwise gives the latest. It waits for those that are named, or
 * with no names for any. An unknown value is undefined.
 */
export async function get(
  target: Target,
  names: string[],
  signal: AbortSignal,
): Promise<[name: string, text: string | undefined][]> {
  const { host, thing } = target;
  for (const name of names)
    if (propertyOf(thing, name).description.isWriteOnly)
      throw new Unsupported(`the device never reports ${name}`);
  await interpreterOf(target).refresh?.(thing.id, signal);
  const isIn = (name: string): boolean => thing.properties.get(name)?.reading !== undefined;
  const reported = (): string[] => [...thing.properties.keys()].filter(isIn);
  await host.waits.until(
    () => (names.length > 0 ? names.every(isIn) : reported().length > 0),
    [signal, host.closed],
    (cause) => new Unconfirmed(`the device has not reported ${names.join(', ') || 'a value'}: ${cause}`),
  );
  return (names.length > 0 ? names : reported()).map((name) => [
    name,
    thing.properties.get(name)?.reading?.text,
  ]);
}

/** Resolves to the device's reply, or to undefined if the dialect has none. */
export async function operate(
  target: Target,
  name: string,
  data: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { thing } = target;
  const id = thing.operations.get(name);
  if (id === undefined) throw noSuch('operation', name, thing.operations.keys());
  return interpreterOf(target).operate?.(thing.id, id, data, signal);
}
