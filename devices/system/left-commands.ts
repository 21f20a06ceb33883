import { readProcessTable, treeOf, type ProcessEntry, killAll } from './process-table.ts';
import { COMMAND_MARK, type CommandRecord, type Leader } from './running-commands.ts';
import { readSystemFile } from './system-info.ts';

/** Kills what is left of a dead agent's commands, and gives the number of processes. */
export function killLeftCommands(commands: CommandRecord[]): number {
  if (commands.length === 0) return 0;
  const found = new Set<number>();
  killAll(() => {
    const table = readProcessTable();
    const left = commands
      .flatMap((command) => processesOf(command, table))
      // One of the commands may have started this agent.
      .filter(({ pid, state }) => pid !== process.pid && state !== 'Z');
    for (const { pid } of left) found.add(pid);
    return left;
  });
  return found.size;
}

/** As when its caller leaves, that is its sessions with all that descends from them. A daemon has left those. */
function processesOf({ id, leaders, withDaemons }: CommandRecord, table: ProcessEntry[]): ProcessEntry[] {
  const isMarked = ({ pid }: ProcessEntry): boolean =>
    readSystemFile(`/proc/${pid}/environ`).includes(`${COMMAND_MARK}=${id}\0`);
  // The number may be a stranger's by now, unless the leader still lives or a member has the mark.
  const isOurs = ({ pid, startTime }: Leader): boolean =>
    table.some((entry) =>
      entry.pid === pid ? entry.startTime === startTime : entry.session === pid && isMarked(entry),
    );
  const marked = withDaemons || leaders.length === 0 ? table.filter(isMarked) : [];
  return [...marked, ...[...marked, ...leaders.filter(isOurs)].flatMap(({ pid }) => treeOf(pid, table))];
}
