import { spawn } from 'node:child_process';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';

/** It has a process group of its own, which ends when its input does, so also with the agent. */
const SCRIPT = '(sleep "$1" && { touch "$2"; kill -KILL $PPID; }) & read _; kill 0';

/**
 * Kills this process after that long, and leaves `mark` behind, unless the result is called first.
 * A timer would not do: code that hangs keeps it from firing.
 */
export function startWatchdog(ms: number, mark: string): () => void {
  const child = spawn('/bin/sh', ['-c', SCRIPT, 'motelet-watchdog', String(Math.ceil(ms / 1000)), mark], {
    cwd: '/',
    env: { PATH: DEFAULT_PATH },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  child.on('error', () => {}).unref();
  return () => void child.stdin?.destroy();
}
