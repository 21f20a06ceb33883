// A child process that answers a line with lines, and dies with all that it has started.
import { spawn } from 'node:child_process';
import { DEFAULT_PATH } from '../../../../src/protocol/vocabulary.ts';
import { trackCommand } from '../../../system/running-commands.ts';
import type { BeforeSend } from './driver.ts';
import { quoted } from './params.ts';
import { TimedOut, within } from './timeout.ts';

const MAX_ANSWER_LENGTH = 64 * 1024;
const KEPT_STDERR_LENGTH = 300;
/** How long the last of stderr is waited for, which an escaped child could keep open for ever. */
const STDERR_WAIT_MS = 200;
const ENVIRONMENT = { PATH: DEFAULT_PATH, LANG: 'C.UTF-8' };

interface Question {
  line: string;
  ms: number;
  /** Named if no answer comes. */
  remote: string;
  /** Whether the output so far is a whole answer. */
  isComplete: (output: string) => boolean;
  beforeSend?: BeforeSend;
}

export interface LineProcess {
  ended: AbortSignal;
  /** One at a time. Any failure ends the process. */
  ask(question: Question): Promise<string>;
  /** Kills it, and gives the error that calls now fail with. */
  end(what: string): Error;
}

export function startLineProcess(name: string, [program = '', ...args]: string[]): LineProcess {
  const tracked = trackCommand();
  const child = spawn(program, args, { detached: true, env: { ...ENVIRONMENT, ...tracked.env } });
  tracked.started(child.pid);
  const ending = new AbortController();
  let stderr = '';
  let isKilled = false;
  let onOutput: ((text: string) => void) | undefined;

  // Once only: later, the number may be another group's.
  function killGroup(): void {
    try {
      if (!isKilled && child.pid !== undefined) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // All of it has gone already.
    }
    isKilled = true;
    tracked.ended();
  }
  function fail(message: string): Error {
    const lastWords = stderr.replace(/[\s\p{Cc}]+/gu, ' ').trim();
    ending.abort(new Error(lastWords ? `${message}; its last stderr: ${lastWords}` : message));
    killGroup();
    // One that is stuck in the kernel must not keep the agent from exiting.
    for (const stream of child.stdio ?? []) stream?.destroy();
    child.unref();
    return ending.signal.reason as Error;
  }
  const end = (what: string): Error => fail(`${name} ${what}`);

  child.on('error', (error) => end(`cannot be started: ${error.message}`));
  child.on('exit', (code, signal) => {
    killGroup();
    const report = (): Error => end(signal ? `was killed by ${signal}` : `exited with code ${code}`);
    child.on('close', report);
    setTimeout(report, STDERR_WAIT_MS).unref();
  });
  // Its exit says more than EPIPE does.
  child.stdin.on('error', () => {});
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_LENGTH);
  });
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    if (onOutput) onOutput(text);
    else end(`printed ${quoted(text)} unasked`);
  });

  const exchange = ({ line, isComplete, beforeSend }: Question): Promise<string> =>
    new Promise((resolve) => {
      beforeSend?.();
      let output = '';
      onOutput = (text) => {
        output += text;
        if (output.length > MAX_ANSWER_LENGTH) end(`gave an answer of over ${MAX_ANSWER_LENGTH} characters`);
        else if (isComplete(output)) {
          onOutput = undefined;
          resolve(output);
        }
      };
      child.stdin.write(`${line}\n`);
    });

  return {
    ended: ending.signal,
    end,
    ask: (question) =>
      within({ ...question, ended: ending.signal }, () => exchange(question)).catch((error: unknown) => {
        throw error instanceof TimedOut ? fail(error.message) : error;
      }),
  };
}
