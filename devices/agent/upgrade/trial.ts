import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';

/** Every later agent must honour these two, since an earlier one tries it. */
const TRIAL_VARIABLE = 'MOTELET_ON_TRIAL';
const HANDSHAKE_DONE = 'greeted';
/** One that crashes on its first commands has not passed. */
const PROBATION_MS = 2000;
const STOP_MS = 5000;
const KEPT_CHARACTERS = 8192;
/** Something that it started may hold its output open. */
const DRAIN_MS = 1000;

export function isOnTrial(): boolean {
  return Boolean(process.env[TRIAL_VARIABLE] && process.channel);
}

/** In an agent that is on trial: what to call after its handshake with a gateway. It stops if its judge goes. */
export function trialWitness(): (() => void) | undefined {
  if (!isOnTrial()) return undefined;
  process.on('disconnect', () => process.kill(process.pid, 'SIGTERM')).channel?.unref();
  return () => process.connected && process.send?.(HANDSHAKE_DONE);
}

/** Logs a trial's output as ours. Nobody can visit the device, so the error that ended it goes into the report. */
function passOn(output: Readable | null): () => Promise<string | undefined> {
  let tail = '';
  output?.setEncoding('utf8').on('data', (text: string) => {
    process.stderr.write(text);
    tail = (tail + text).slice(-KEPT_CHARACTERS);
  });
  return async () => {
    if (output)
      await finished(output, { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => output.destroy());
    return tail.match(/^(\w*Error\b|motelet:).{0,200}/gm)?.at(-1);
  };
}

/**
 * Runs the bundle with this agent's flags until it has reached a gateway, and stops it again. It has a
 * process of its own, so that no crash or hang of it can strand the device. Resolves to why it failed, if it did.
 */
export async function tryOut(
  file: string,
  withinMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const env = { ...process.env, [TRIAL_VARIABLE]: '1' };
  const child = spawn(process.execPath, [...process.execArgv, file, ...process.argv.slice(2)], {
    env,
    stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
  });
  const lastError = passOn(child.stderr);
  const over = new AbortController();
  const waiting = { signal: AbortSignal.any([signal, over.signal]) };
  const ended = once(child, 'exit').then(
    ([code, name]) => `it ${name ? `was ended by ${name}` : `exited with ${code}`}`,
    (error: Error) => `it did not start: ${error.message}`,
  );
  const onHandshake = once(child, 'message', waiting).then(() => sleep(PROBATION_MS, undefined, waiting));
  const late = sleep(
    withinMs + PROBATION_MS,
    `it did not reach the gateway within ${withinMs / 1000} s`,
    waiting,
  );
  const failure = await Promise.race([ended, onHandshake, late]).catch(
    () => 'the agent was stopped meanwhile',
  );
  over.abort();
  child.kill('SIGTERM');
  const kill = setTimeout(() => child.kill('SIGKILL'), STOP_MS);
  await ended;
  clearTimeout(kill);
  const error = await lastError();
  return failure && error ? `${failure} (${error})` : failure;
}
