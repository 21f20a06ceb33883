// Parsers for flags' values, as commander takes them.
import { InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../resources/duration.ts';

export function invalid(expectation: string): never {
  throw new InvalidArgumentError(`Expected ${expectation}`);
}

export function count(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : NaN;
    return value >= min && value <= max ? value : invalid(`a whole number from ${min} to ${max}`);
  };
}

/** Milliseconds. */
export function duration(min: string, max: string): (text: string) => number {
  return (text) => {
    const value = parseDuration(text);
    const fits = value >= parseDuration(min) && value <= parseDuration(max);
    return fits ? value : invalid(`a duration from ${min} to ${max}, with its unit`);
  };
}

export function durationOption(
  flags: string,
  help: string,
  range: { min: string; default: string; max: string },
): Option {
  const parse = duration(range.min, range.max);
  return new Option(flags, help).argParser(parse).default(parse(range.default), range.default);
}

/** For a flag that may be repeated, or given a list with commas, as its variable must be. */
export function listOf<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, ...text.split(',').map((item) => parse(item.trim()))];
}

/** Takes any of the allowed values, repeated or with commas. Completion offers them. */
export class ChoicesOption extends Option {
  readonly allowed: readonly string[];

  constructor(flags: string, help: string, allowed: readonly string[]) {
    super(flags, help);
    this.allowed = allowed;
    this.argParser(
      listOf((value) => (allowed.includes(value) ? value : invalid(`one or more of: ${allowed.join(', ')}`))),
    );
  }
}
