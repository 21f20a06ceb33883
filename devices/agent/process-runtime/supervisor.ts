import { readFileSync } from 'node:fs';
import { DEFAULT_PATH, START_ERROR_CODE } from '../../../src/protocol/vocabulary.ts';
import { treeOf, type ProcessEntry } from '../../system/process-table.ts';
import { startError, type Launch } from '../../system/process.ts';
import { readSystemFile } from '../../system/system-info.ts';
import { shellQuote } from '../../../src/formats/shell-quote.ts';

/** Every process of a container inherits this, as `<pod uid>/<container>`, so that even a daemon can be found. */
export const CONTAINER_MARK = 'MOTELET_CONTAINER';
/** What a container might send to its own process group, which its supervisor is in. */
const GROUP_SIGNALS = 'HUP INT QUIT TERM USR1 USR2 ALRM PIPE ABRT TSTP';
/** Names that a shell passes on as they are. */
const PLAIN_NAME = /^(?!(IFS|OPTIND|UID|EUID|PPID|LINENO|RANDOM|SECONDS|SHELLOPTS|BASH\w*|_)$)[A-Za-z_]\w*$/;

/** The command with its environment and directory, as a line with which a shell becomes it. */
export function shellLine({ command, env, cwd }: Launch): string {
  const variables = Object.entries({ PATH: DEFAULT_PATH, ...env }).map(([name, value]) => ({
    isPlain: PLAIN_NAME.test(name),
    word: shellQuote(`${name}=${value}`),
  }));
  const [plain, odd] = [true, false].map((kind) =>
    variables
      .filter(({ isPlain }) => isPlain === kind)
      .map(({ word }) => word)
      .join(' '),
  );
  const run = `${odd && `/usr/bin/env ${odd} `}${command.map(shellQuote).join(' ')}`;
  if (`${cwd}${plain}${run}`.includes('\0'))
    throw startError('the command or its environment has a NUL byte');
  return `cd -P ${shellQuote(cwd)} || exit ${START_ERROR_CODE}; unset OLDPWD; export ${plain}; exec ${run}`;
}

/**
 * What a container's supervisor, a plain shell, is sent on its standard input. Until it has the closing
 * brace nothing runs, so the agent can record it first. It then notes on descriptor 3 that it has begun,
 * runs the command on descriptors 4 (input), 1 and 5 (errors), notes the exit code, and ends the process group.
 * It also notes a SIGTERM to itself, which tells of a shutdown.
 */
export function supervisorScript(launch: Launch, isOnTerminal: boolean): string {
  return `{
trap '' ${GROUP_SIGNALS}
trap 'echo signalled >&3' TERM
echo started >&3 || exit
(trap - ${GROUP_SIGNALS}; exec <&4 2>&5 4<&- 5>&- ${isOnTerminal ? '' : '3>&-'}; ${shellLine(launch)})
echo $? >&3
kill -KILL 0
}
`;
}

export interface Notes {
  hasStarted: boolean;
  wasSignalled: boolean;
  terminal: string | undefined;
  exitCode: number | undefined;
}

/** What the supervisor has noted. On a terminal, the command's own code comes before that of `script`. */
export function readNotes(file: string): Notes {
  const text = readSystemFile(file);
  const code = /^\d+$/m.exec(text)?.[0];
  return {
    hasStarted: text.includes('started'),
    wasSignalled: text.includes('signalled'),
    terminal: /^\/dev\/.*/m.exec(text)?.[0],
    exitCode: code ? Number(code) : undefined,
  };
}

/** Whether the process has the mark, or with a trailing "/" that of any container of the pod. */
function hasMark(pid: number, mark: string): boolean {
  try {
    return readFileSync(`/proc/${pid}/environ`).includes(
      `${CONTAINER_MARK}=${mark}${mark.endsWith('/') ? '' : '\0'}`,
    );
  } catch {
    return false;
  }
}

/** The supervisor's tree without itself, and the trees of those that left it and have the mark. */
export function containerProcesses(
  table: ProcessEntry[],
  mark: string,
  supervisor: { pid?: number; startTime: number },
): ProcessEntry[] {
  const found = new Map(
    (supervisor.pid ? treeOf(supervisor.pid, table) : []).map((entry) => [entry.pid, entry]),
  );
  for (const entry of table) {
    if (entry.startTime < supervisor.startTime || found.has(entry.pid) || !hasMark(entry.pid, mark)) continue;
    for (const member of [entry, ...treeOf(entry.pid, table)]) found.set(member.pid, member);
  }
  return [...found.values()].filter(
    ({ pid, state }) => pid !== supervisor.pid && pid !== process.pid && state !== 'Z',
  );
}
