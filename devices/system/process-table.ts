import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { readSystemFile } from './system-info.ts';

/** USER_HZ is 100 on every Linux that Node.js runs on. */
const TICK_MS = 10;
const STATUS_HEAD_BYTES = 4096;

export interface ProcessEntry {
  pid: number;
  parent: number;
  session: number;
  state: string;
  /** In ticks since boot. With the pid, it tells a process from a later one of the same number. */
  startTime: number;
  /** Its own, and that of the children it has waited for. */
  cpuMs: number;
}

export function readProcess(pid: number): ProcessEntry | undefined {
  const stat = readSystemFile(`/proc/${pid}/stat`);
  if (!stat) return undefined;
  // The name, in brackets, may hold anything.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return {
    pid,
    state: fields[0] ?? '',
    parent: Number(fields[1]),
    session: Number(fields[3]),
    startTime: Number(fields[19]),
    cpuMs: fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0),
  };
}

/** Empty where there is no /proc. */
function allPids(): number[] {
  if (process.platform !== 'linux') return [];
  return readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? Number(name) : []));
}

export function readProcessTable(): ProcessEntry[] {
  return allPids().flatMap((pid) => readProcess(pid) ?? []);
}

/** The processes of the leader's session, and all that descend from them, with their sessions. */
export function treeOf(leader: number, table: ProcessEntry[]): ProcessEntry[] {
  const members = new Map<number, ProcessEntry>();
  const belongs = (pid: number): boolean => pid === leader || members.has(pid);
  for (let known = -1; known !== members.size;) {
    known = members.size;
    for (const entry of table)
      if (belongs(entry.session) || belongs(entry.parent)) members.set(entry.pid, entry);
  }
  return [...members.values()];
}

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended already.
  }
}

/** Signals each process of the tree once. */
export function signalTree(leader: number, signal: NodeJS.Signals): void {
  const tree = treeOf(leader, readProcessTable());
  for (const { pid } of tree) signalProcess(pid, signal);
  // This also catches a child that was forked since the table was read.
  if (signal === 'SIGKILL' || tree.length === 0) signalProcess(-leader, signal);
}

export function residentKib(pid: number): number {
  return Number(/^VmRSS:\s+(\d+)/m.exec(readSystemFile(`/proc/${pid}/status`))?.[1] ?? 0);
}

/** Each living process with its real uid. Every pod's start and end wait for this, so it reads as little as it can. */
export function readProcessOwners(): { pid: number; uid: number }[] {
  const head = Buffer.alloc(STATUS_HEAD_BYTES);
  return allPids().flatMap((pid) => {
    let fd: number | undefined;
    try {
      fd = openSync(`/proc/${pid}/status`, 'r');
      const status = head.toString('latin1', 0, readSync(fd, head));
      // A process whose first thread has ended shows as a zombie while the others run on.
      const isDead = status.includes('\nState:\tZ') && status.includes('\nThreads:\t1\n');
      return isDead ? [] : { pid, uid: Number(/\nUid:\t(\d+)/.exec(status)?.[1]) };
    } catch {
      return [];
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  });
}

/** Kills until none is left, since one may fork meanwhile. */
export function killAll(find: () => { pid: number }[]): void {
  const killed = new Set<number>();
  for (let round = 0; round < 10; round++) {
    const fresh = find().filter(({ pid }) => !killed.has(pid));
    if (fresh.length === 0) return;
    for (const { pid } of fresh) {
      killed.add(pid);
      signalProcess(pid, 'SIGKILL');
    }
  }
}
