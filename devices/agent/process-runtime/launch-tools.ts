import { runSystemProgram } from '../../system/system-program.ts';
import { UNSHARE } from './namespaces.ts';

const TRIALS = {
  /** That of BusyBox cannot change users. */
  fullSetpriv: ['setpriv', '--clear-groups', 'true'],
  noNewPrivileges: ['setpriv', '--no-new-privs', 'true'],
  boundingSet: ['setpriv', '--bounding-set=-all', 'true'],
  /** Unlike others, it neither forks nor asks PAM. */
  busyboxSu: ['/bin/sh', '-c', 'su --help 2>&1 | grep -q BusyBox'],
  namespaces: [...UNSHARE, 'nsenter', '-F', '-m/proc/self/ns/mnt', 'mount', '-n', '--rbind', '/etc', '/etc'],
};

const outcomes = new Map<string, Promise<boolean>>();

/** Whether the device's kernel and programs let this agent do it. Each is tried when it is first needed. */
export function deviceHas(tool: keyof typeof TRIALS): Promise<boolean> {
  const outcome =
    outcomes.get(tool) ??
    runSystemProgram(TRIALS[tool]).then(
      () => true,
      (error: Error) => {
        // A device that is short of memory or processes for a moment has not lost the tool.
        const { code, signal } = (error.cause ?? error) as { code?: unknown; signal?: string };
        if (!signal && (typeof code === 'number' || code === 'ENOENT')) return false;
        outcomes.delete(tool);
        throw error;
      },
    );
  outcomes.set(tool, outcome);
  return outcome;
}

export async function canSetGroups(): Promise<boolean> {
  return (await deviceHas('fullSetpriv')) || ((await deviceHas('namespaces')) && deviceHas('busyboxSu'));
}
