import { statSync, watch, type FSWatcher } from 'node:fs';
import { join } from 'node:path';
import type { LogFile } from '../../../src/logs/log-file.ts';
import type { Stream } from '../../client/device.ts';
import { runCommand, type Wanted } from '../../system/command.ts';
import type { Pipes } from '../../system/pipes.ts';
import type { Ending, Instance } from '../pods/runtime.ts';
import { readTerminationMessage } from '../pods/termination-message.ts';
import { readProcessTable, signalProcess, type ProcessEntry, killAll } from '../../system/process-table.ts';
import { checkCommand, findProgram } from '../../system/process.ts';
import { bootId } from '../../system/system-info.ts';
import { resizerFor } from '../../system/terminal.ts';
import { ConsoleOutput } from './console-output.ts';
import { isRunning, killHelper, type ProcessId } from '../../system/helper.ts';
import type { Launcher, Setting } from './launcher.ts';
import { LoggedOutput } from './logged-output.ts';
import type { Output, Stdio } from './output.ts';
import { CONTAINER_MARK, containerProcesses, readNotes } from './supervisor.ts';

/** A supervisor that is killed leaves no note, and only its parent is told. */
const POLL_MS = 2000;
/** A flood of output is looked at this often. */
const SETTLE_MS = 5;

/** All that a later agent needs to take the container over. It is stored in the pod's record. */
export interface ProcessHandle {
  supervisor: ProcessId;
  helpers: Stdio['helpers'];
  launch: Setting;
  messageFile: string;
  startedAt: number;
  tty: boolean;
  stdinOnce: boolean;
}

/** A container that is a process tree under a supervising shell. It is followed through its files and /proc. */
export class ProcessInstance implements Instance {
  readonly ended: Promise<Ending>;
  readonly #handle: ProcessHandle;
  readonly #notesFile: string;
  readonly #pipes: Pipes;
  readonly #launcher: Launcher;
  readonly #output: Output;
  readonly #poller: NodeJS.Timeout;
  #watcher: FSWatcher | undefined;
  #settling: NodeJS.Timeout | undefined;
  #end: ((ending: Promise<Ending>) => void) | undefined;
  /** If the supervisor was gone before we looked, its number may be a stranger's by now. */
  readonly #leader: number | undefined;

  constructor(directory: string, handle: ProcessHandle, pipes: Pipes, launcher: Launcher) {
    const { helpers, supervisor, stdinOnce } = handle;
    this.#handle = handle;
    this.#notesFile = join(directory, 'notes');
    this.#pipes = pipes;
    this.#launcher = launcher;
    this.#leader = isRunning(supervisor) ? supervisor.pid : undefined;
    this.#output = helpers.outputHolder
      ? new ConsoleOutput(directory, helpers, stdinOnce)
      : new LoggedOutput(directory, helpers.logger);
    this.ended = new Promise((resolve) => (this.#end = resolve));
    this.#poller = setInterval(() => this.look(), POLL_MS);
    try {
      const onChange = (): unknown => (this.#settling ??= setTimeout(() => this.look(), SETTLE_MS));
      this.#watcher = watch(directory, onChange).on('error', () => {});
    } catch {
      // The system has no watches left; polling will do.
    }
    this.look();
  }

  get log(): LogFile {
    this.#output.poll();
    return this.#output.log;
  }

  /** Takes in new output, and finds out whether it has ended. */
  look(): void {
    clearTimeout(this.#settling);
    this.#settling = undefined;
    const end = this.#end;
    if (!end) return;
    this.#output.poll();
    // In this order: a supervisor that is gone has made its last note.
    if (isRunning(this.#handle.supervisor)) {
      if (readNotes(this.#notesFile).exitCode === undefined) return;
      if (this.#handle.tty) {
        // `script` may still be passing on the last output.
        this.#settling = setTimeout(() => this.look(), 50);
        return;
      }
    }
    this.#stopWatching();
    end(this.#conclude());
  }

  processes(table: ProcessEntry[] = readProcessTable()): ProcessEntry[] {
    const { supervisor, launch } = this.#handle;
    if (supervisor.bootId !== bootId()) return [];
    return containerProcesses(table, launch.env[CONTAINER_MARK] ?? '', {
      pid: this.#leader,
      startTime: supervisor.startTime,
    });
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    if (!this.#end) return;
    if (signal === 'SIGKILL') return killAll(() => this.processes());
    // On a terminal the supervisor's child is `script`, which would take the terminal away.
    const targets = this.processes().filter(({ parent }) => !this.#handle.tty || parent !== this.#leader);
    // It has only just been started, and is yet to fork.
    if (targets.length === 0) setTimeout(() => this.signal(signal), 20).unref();
    for (const { pid } of targets) signalProcess(pid, signal);
  }

  exec(command: string[], wanted: Wanted, stream: Stream): Promise<number> {
    const { launch } = this.#handle;
    const env = { ...(wanted.terminal && { TERM: 'xterm' }), ...launch.env };
    return runCommand(
      { command, env, cwd: launch.cwd },
      { ...wanted, wrap: this.#launcher.wrap },
      stream,
      this.#pipes,
    );
  }

  async check(command: string[], signal: AbortSignal): Promise<{ exitCode: number; output: string }> {
    const launch = { ...this.#handle.launch, command };
    // The wrapper would hide that the program is missing.
    findProgram(launch);
    return checkCommand(await this.#launcher.wrap(launch), signal);
  }

  async attach(wanted: Wanted, stream: Stream): Promise<void> {
    let resize: ReturnType<typeof resizerFor> | undefined;
    stream.onResize = (columns, rows) => {
      const { terminal } = readNotes(this.#notesFile);
      if (terminal) (resize ??= resizerFor(terminal))(columns, rows);
      else if (this.#end && this.#handle.tty) setTimeout(() => stream.onResize?.(columns, rows), 50).unref();
    };
    await this.#output.attach(wanted, stream);
  }

  release(): void {
    this.#stopWatching();
    this.#output.release();
  }

  #stopWatching(): void {
    this.#end = undefined;
    this.#launcher.close();
    this.#watcher?.close();
    clearInterval(this.#poller);
    clearTimeout(this.#settling);
  }

  async #conclude(): Promise<Ending> {
    const { supervisor, messageFile, launch, startedAt } = this.#handle;
    const { hasStarted, wasSignalled, exitCode } = readNotes(this.#notesFile);
    const notedAt = statSync(this.#notesFile, { throwIfNoEntry: false })?.mtimeMs;
    killHelper(supervisor);
    killAll(() => this.processes());
    await this.#output.drain();
    if (exitCode !== undefined)
      return {
        kind: 'exited',
        exitCode,
        wasSignalled,
        at: Math.max(startedAt, Math.round(notedAt ?? 0)),
        // The pod names the path, so it must be a file that its own user has written in this run.
        message: readTerminationMessage(
          messageFile,
          ({ uid, mtimeMs }) => uid === (launch.uid ?? process.getuid?.()) && mtimeMs >= startedAt - 1000,
        ),
      };
    // After a reboot, a note that is missing may just not have reached the disk.
    return {
      kind: !hasStarted && supervisor.bootId === bootId() && notedAt !== undefined ? 'unstarted' : 'lost',
    };
  }
}
