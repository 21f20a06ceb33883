import { execFile } from 'node:child_process';
import { DEFAULT_PATH } from '../../src/protocol/vocabulary.ts';

/** Runs one of the system's own programs to its end, and rejects with what it complained of. */
export function runSystemProgram(
  [program = '', ...args]: string[],
  as: { uid?: number; gid?: number } = {},
): Promise<void> {
  return new Promise((resolve, reject) => {
    const options = { env: { PATH: DEFAULT_PATH }, cwd: '/', uid: as.uid, gid: as.gid };
    execFile(program, args, options, (cause, _stdout, stderr) =>
      cause ? reject(new Error(stderr.trim() || `${program}: ${cause.code}`, { cause })) : resolve(),
    );
  });
}

export const isRoot = (): boolean => process.getuid?.() === 0;
