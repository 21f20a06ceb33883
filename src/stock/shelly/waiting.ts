import { once } from 'node:events';
import { NotSent, Unconfirmed } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { abortCause } from '../waits.ts';

export interface Wait {
  /** Completes "... did not come". */
  what: string;
  silenceMs: number;
  signal: AbortSignal;
}

/** As `context.until`, but resolves to undefined after so much silence. It leaves no timer behind. */
export async function untilSilence<T>(
  context: InterpreterContext,
  { what, silenceMs, signal }: Wait,
  check: () => T | undefined | false,
): Promise<T | undefined> {
  const over = new AbortController();
  const end = (): void => over.abort();
  const silence = context.afterSilence(silenceMs, over.signal);
  signal.addEventListener('abort', end);
  if (signal.aborted) end();
  try {
    return await context.until(what, check, silence);
  } catch (error) {
    if (!(error instanceof Unconfirmed)) throw error;
    const aborted = [signal, context.closed].find((each) => each.aborted);
    if (aborted) throw new Unconfirmed(`${what} did not come: ${abortCause(aborted)}`);
    return undefined;
  } finally {
    signal.removeEventListener('abort', end);
    end();
  }
}

/** Resolves after so much silence, or early with the signal or the host's end. Returns whether it was the silence. */
export async function pause(context: InterpreterContext, ms: number, signal: AbortSignal): Promise<boolean> {
  const silence = context.afterSilence(ms, signal);
  if (!silence.aborted) await once(silence, 'abort');
  return !signal.aborted && !context.closed.aborted;
}

/** For a wait that ends before anything that acts has left. */
export function asNotSent(error: unknown): never {
  throw error instanceof Unconfirmed ? new NotSent(error.message) : error;
}
