import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import type { Launch } from '../process.ts';
import { runSystemProgram } from '../system-program.ts';
import { shellLine } from './supervisor.ts';

const UNSHARE = ['unshare', '--mount', '--propagation', 'slave'];
const AS_ROOT =
  'mount --bind "$0" /etc/hosts && exec setpriv --reuid "$1" --regid "$2" --clear-groups /bin/sh -c "$3"';
const AS_USER = 'line=$MOTELET_LINE; unset MOTELET_LINE; eval "$line"';

export type PodLaunch = Launch & { hostsFile?: string };

let isPossible: Promise<boolean> | undefined;

/** It takes root, and util-linux. */
export function canHaveOwnHosts(): Promise<boolean> {
  return (isPossible ??= runSystemProgram([...UNSHARE, 'setpriv', '--clear-groups', 'true']).then(
    () => true,
    () => false,
  ));
}

/**
 * The same command, seeing `hostsFile` as /etc/hosts if it has one. The pod's environment takes effect
 * only once root has been given up, because a variable such as LD_PRELOAD would run the pod's code.
 */
export function withOwnHosts(launch: PodLaunch): Launch {
  const { hostsFile, uid = 0, gid = 0, cwd } = launch;
  if (!hostsFile) return launch;
  return {
    command: [...UNSHARE, '/bin/sh', '-c', AS_ROOT, hostsFile, String(uid), String(gid), AS_USER],
    env: { PATH: DEFAULT_PATH, MOTELET_LINE: shellLine(launch) },
    cwd,
  };
}
