// Picks values out of lines with a regular expression from the cluster.
import { type Context, createContext, Script } from 'node:vm';
import { BadRequest, type Params } from './driver.ts';

/** Gives the value in the first line that matches: the first group, or else the whole match. */
export type Picker = (lines: string[]) => string | undefined;

const MAX_MATCH_MS = 200;
const call = new Script('work()');
let context: Context | undefined;

export function pickerFrom(params: Params, name: string): Picker {
  const source = params[name];
  if (source === undefined) return (lines) => lines[0];
  let pattern: RegExp;
  try {
    pattern = new RegExp(source);
  } catch (cause) {
    throw new BadRequest(`param ${name}: ${(cause as Error).message}`, { cause });
  }
  return (lines) => {
    const work = (): string | undefined => {
      for (const line of lines) {
        const match = pattern.exec(line);
        if (match) return match[1] ?? match[0];
      }
      return undefined;
    };
    try {
      // Only a script's timeout can interrupt a pattern that backtracks for ever.
      context = Object.assign(context ?? createContext(), { work });
      return call.runInContext(context, { timeout: MAX_MATCH_MS }) as string | undefined;
    } catch (cause) {
      throw new BadRequest(`param ${name} takes over ${MAX_MATCH_MS} ms to match; simplify it`, { cause });
    }
  };
}
