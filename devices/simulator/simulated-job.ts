import { setTimeout as sleep } from 'node:timers/promises';
import { MsgKind } from '../../src/protocol/envelope.ts';
import { LONGEST_TIMER_MS } from '../../src/protocol/vocabulary.ts';
import type { Stream } from '../client/device.ts';

const SIGNAL_CODES = { SIGTERM: 143, SIGKILL: 137 };

/** The steps of `sh -c 'a; b'`, or the one command. Quotes are dropped, not understood. */
function stepsOf(command: string[]): string[][] {
  const [program = '', flag, script = ''] = command;
  if (!/(^|\/)(ba)?sh$/.test(program) || flag !== '-c') return [command];
  return script.split(/;|&&|\n/).map((step) => step.replace(/["']/g, '').trim().split(/\s+/));
}

/** Acts out echo, sleep, exit, true and false, and runs nothing. Resolves to the exit code. */
export async function actOut(command: string[], stream: Stream): Promise<number> {
  const stopping = new AbortController();
  stream.onSignal = (signal) => stopping.abort(SIGNAL_CODES[signal]);
  stream.signal.addEventListener('abort', () => stopping.abort(SIGNAL_CODES.SIGKILL));
  const print = (line: string): Promise<void> => stream.write(MsgKind.DATA, Buffer.from(`${line}\n`));
  stream.start();
  for (const [program = '', ...args] of stepsOf(command)) {
    if (program === 'exit') return Number(args[0]) || 0;
    if (program === 'false') return 1;
    if (program === 'echo') await print(args.join(' '));
    else if (program === 'sleep') await pause(args[0], stopping.signal);
    else if (program && program !== 'true')
      await print(`[simulated device] did not run: ${[program, ...args].join(' ')}`);
    if (stopping.signal.aborted) return stopping.signal.reason as number;
  }
  return 0;
}

function pause(seconds: string | undefined, signal: AbortSignal): Promise<void> {
  const delay = seconds === 'infinity' ? Infinity : Number(seconds) * 1000 || 0;
  return sleep(Math.min(delay, LONGEST_TIMER_MS), undefined, { signal }).catch(() => {});
}
