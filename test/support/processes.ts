import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { PodStore } from '../../devices/state/pod-store.ts';
import { killHelper } from '../../devices/system/helper.ts';
import { containerProcesses } from '../../devices/agent/process-runtime/supervisor.ts';
import { readProcessTable, killAll } from '../../devices/system/process-table.ts';
import { scratchDirectory } from './scratch.ts';
import type { PodRecord } from '../../devices/agent/pods/pod-record.ts';

/** A directory in which a job can write, whatever user it runs as. */
export function sharedDirectory() {
  const directory = scratchDirectory();
  chmodSync(directory, 0o777);
  return directory;
}

export function touch(file: string) {
  writeFileSync(file, '');
}

/** Shell that waits until the file exists, or until its directory has been cleaned away. */
export function waitFor(file: string) {
  return `while [ ! -e ${file} ] && [ -d ${file.replace(/[^/]+$/, '')} ]; do sleep 0.05; done`;
}

/** A zombie has ended: in a container nobody may be there to reap it. */
export function isAlive(pid: number) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).startsWith('Z');
  } catch {
    return false;
  }
}

/** Ends an agent's pods as a power cut would: their supervisors first, so that no exit code is noted. */
export function killProcessesOf(stateDirectory: string) {
  const store = new PodStore<PodRecord>(stateDirectory);
  for (const uid of store.uids()) {
    try {
      const handles = Object.values(store.load(uid).containers).flatMap(({ run }): any[] =>
        (run?.handle as any)?.supervisor ? [run!.handle] : [],
      );
      for (const { supervisor, helpers } of handles)
        [supervisor, ...Object.values(helpers)].forEach(killHelper);
      if (handles.length === 0) continue;
    } catch {
      // A test has damaged its record.
    }
    killAll(() => containerProcesses(readProcessTable(), `${uid}/`, { startTime: 0 }));
  }
}

/** None if the file is not there yet. */
export function linesOf(file: string) {
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
}
