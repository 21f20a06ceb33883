import { ErrorKind } from '../../../../src/protocol/envelope.ts';
import { NOT_RUN } from '../../../../src/protocol/operations.ts';
import { MAX_MESSAGE_LENGTH } from '../../../../src/protocol/readings.ts';
import { printable, printableLines } from '../../../../src/protocol/text.ts';
import { MAX_OPERATIONS } from '../../../../src/resources/peripheral.ts';
import { interpreterOf, operate, type Target } from '../../../../src/stock/commands.ts';
import { NotSent, Refused } from '../../../../src/stock/errors.ts';
import type { KnownThing } from '../../../../src/stock/known-thing.ts';
import { MAX_REPLY_LENGTH, SENT } from '../../../../src/stock/replies.ts';
import { CommandError } from '../../../client/device.ts';
import type { Operation } from '../operation.ts';

const RESTART = 'restart';
/** Every device of these has a restart that can be proved. In the others it is a button like any, where there is one. */
const RESTARTING_DIALECTS = ['tasmota', 'shelly'];
/** The gateway waits 30 s for an answer. */
const RESTART_MS = 25_000;
const EXPIRY_CHECK_MS = 100;

function hasProvedRestart({ dialect, description, operations }: KnownThing): boolean {
  return (
    RESTARTING_DIALECTS.includes(dialect) &&
    !description.isBridged &&
    !description.wakeIntervalSeconds &&
    !operations.has(RESTART) &&
    operations.size < MAX_OPERATIONS
  );
}

export function operationsOf(thing: KnownThing): string[] {
  return [...thing.operations.keys(), ...(hasProvedRestart(thing) ? [RESTART] : [])];
}

/** `begun` is called just before it acts. Nothing is stored, as an operation ends with the connection. */
async function restart(target: Target, signal: AbortSignal, begun: () => void): Promise<string> {
  const interpreter = interpreterOf(target);
  const lines: string[] = [];
  if (!interpreter.restart) throw new NotSent('its dialect has no restart');
  await interpreter.restart(target.thing.id, {
    signal,
    print: (line) => void lines.push(line),
    checkpoint: async () => begun(),
  });
  return lines.join('\n') || 'it has restarted';
}

function outcomeOf(error: unknown): CommandError {
  const message = printable((error as Error).message, MAX_MESSAGE_LENGTH - NOT_RUN.length);
  if (error instanceof NotSent) return new CommandError(NOT_RUN + message);
  return new CommandError(message, { kind: error instanceof Refused ? ErrorKind.COMMON : ErrorKind.TIMEOUT });
}

/** Runs it at most once, and fails in one of the three ways that `runOperation` does. */
export async function operateThing(
  target: Target,
  name: string,
  { params, data, requireUnexpired }: Operation,
  timeoutMs: number,
): Promise<string[]> {
  requireUnexpired();
  const isRestart = name === RESTART && hasProvedRestart(target.thing);
  const limitMs = isRestart ? RESTART_MS : timeoutMs;
  const ending = new AbortController();
  const deadline = setTimeout(
    () => ending.abort(new Error(`${limitMs / 1000} s have passed`)),
    limitMs,
  ).unref();
  // A dialect may hold a command back for its turn, and does not say when it leaves.
  const expiry = setInterval(() => {
    try {
      requireUnexpired();
    } catch {
      ending.abort(new Error('the operation has expired'));
    }
  }, EXPIRY_CHECK_MS).unref();
  try {
    const reply = isRestart
      ? await restart(target, ending.signal, () => clearInterval(expiry))
      : await operate(target, name, data || (params.value ?? ''), ending.signal);
    return [printableLines(reply ?? SENT, MAX_REPLY_LENGTH)];
  } catch (error) {
    throw outcomeOf(error);
  } finally {
    clearTimeout(deadline);
    clearInterval(expiry);
  }
}
