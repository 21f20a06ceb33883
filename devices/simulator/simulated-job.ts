import { setTimeout as sleep } from 'node:timers/promises';
import { MsgKind } from '../../src/protocol/envelope.ts';
import { MAX_TIMER_MS } from '../../src/protocol/vocabulary.ts';
import type { Stream } from '../client/device.ts';

export const SIGNAL_CODES = { SIGTERM: 143, SIGKILL: 137 };

/** The steps of `sh -c 'a; b'`, or the one command. Quotes are dropped, not understood. */
function stepsOf(command: string[]): string[][] {
  const [program = '', flag, script = ''] = command;
  if (!/(^|\/)(ba)?sh$/.test(program) || flag !== '-c') return [command];
  return script.split(/;|&&|\n/).map((step) => step.replace(/["']/g, '').trim().split(/\s+/));
}

/** Acts out echo, sleep, exit, true and false, and runs nothing. The reason of `stop` is its exit code. */
export async function actOut(
  command: string[],
  print: (line: string) => unknown,
  stop: AbortSignal,
): Promise<number> {
  for (const [program = '', ...args] of stepsOf(command)) {
    if (program === 'exit') return Number(args[0]) || 0;
    if (program === 'false') return 1;
    if (program === 'echo') await print(`${args.join(' ')}\n`);
    else if (program === 'sleep') await pause(args[0], stop);
    else if (program && program !== 'true')
      await print(`[simulated device] did not run: ${[program, ...args].join(' ')}\n`);
    if (stop.aborted) return Number(stop.reason) || SIGNAL_CODES.SIGKILL;
  }
  return 0;
}

export function actOutOn(stream: Stream, command: string[]): Promise<number> {
  const stopping = new AbortController();
  stream.onSignal = (signal) => stopping.abort(SIGNAL_CODES[signal]);
  stream.signal.addEventListener('abort', () => stopping.abort());
  stream.start();
  return actOut(command, (line) => stream.write(MsgKind.DATA, Buffer.from(line)), stopping.signal);
}

export async function actOutCheck(
  command: string[],
  signal: AbortSignal,
): Promise<{ exitCode: number; output: string }> {
  let output = '';
  const exitCode = await actOut(command, (line) => (output += line), signal);
  return { exitCode, output };
}

function pause(seconds: string | undefined, signal: AbortSignal): Promise<void> {
  const delay = seconds === 'infinity' ? Infinity : Number(seconds) * 1000 || 0;
  return sleep(Math.min(delay, MAX_TIMER_MS), undefined, { signal }).catch(() => {});
}
