import { parseArgs } from 'node:util';
import { printable } from '../../../protocol/text.ts';
import { Unsupported } from '../../../stock/errors.ts';
import type { UpdateTarget } from '../../../stock/interpreter.ts';

/** A pod's command. Without `peripheral`, it is for the device itself, or for whatever has the property. */
export type Command = { peripheral?: string } & (
  | { verb: 'restart' }
  | { verb: 'update'; target: UpdateTarget }
  | { verb: 'get'; properties: string[] }
  | { verb: 'set'; property: string; value: string }
  | { verb: 'passThrough'; words: string[] }
);

const USAGE = {
  restart: 'restart [PERIPHERAL]',
  update: 'update [PERIPHERAL] [--url URL] [--version VERSION]',
  get: 'get [PERIPHERAL/][PROPERTY]',
  set: 'set [PERIPHERAL/]PROPERTY VALUE',
};
const UPDATE_OPTIONS = { url: { type: 'string' }, version: { type: 'string' } } as const;

const misuse = (verb: keyof typeof USAGE): Unsupported => new Unsupported(`usage: ${USAGE[verb]}`);

function splitProperty(word: string): { peripheral?: string; property: string } {
  const at = word.indexOf('/');
  return { peripheral: at < 0 ? undefined : word.slice(0, at), property: word.slice(at + 1) };
}

function parseUpdate(args: string[]): Command {
  try {
    const { values, positionals } = parseArgs({ args, options: UPDATE_OPTIONS, allowPositionals: true });
    const isUrlValid = values.url === undefined || /^https?:\/\/[^\s;]+$/.test(values.url);
    if (positionals.length <= 1 && isUrlValid && values.version !== '')
      return { verb: 'update', peripheral: positionals[0], target: { ...values } };
  } catch {
    // The usage says more than the parser does.
  }
  throw misuse('update');
}

/** Throws `Unsupported`. A dialect's own commands need their capital, so that `sleep` or `reset` is never one by chance. */
export function parseCommand(words: string[]): Command {
  const [verb = '', ...args] = words;
  const [first = '', value = ''] = args;
  const { peripheral, property } = splitProperty(first);
  switch (verb) {
    case 'restart':
      if (args.length > 1) throw misuse(verb);
      return { verb, peripheral: args[0] };
    case 'update':
      return parseUpdate(args);
    case 'get':
      if (args.length > 1) throw misuse(verb);
      return { verb, peripheral, properties: property ? [property] : [] };
    case 'set':
      if (args.length !== 2) throw misuse(verb);
      return { verb, peripheral, property, value };
    default:
      if (/^[A-Z]/.test(verb)) return { verb: 'passThrough', words };
      throw new Unsupported(
        `a stock device runs no programs, such as "${printable(verb, 64)}". It takes restart, update, get and set, ` +
          "and Tasmota's commands or Shelly's methods with their capital",
      );
  }
}
