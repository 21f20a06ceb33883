import { closeSync, mkdirSync, openSync, rmSync, writeSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { LogFile } from '../../../src/logs/log-file.ts';
import type { LogSource } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH, usageKey, type AllowWord } from '../../../src/protocol/vocabulary.ts';
import type { Pipes } from '../pipes.ts';
import type { Instance, RunId, Runtime } from '../pods/runtime.ts';
import { readProcessTable } from '../process-table.ts';
import { findProgram, type Launch } from '../process.ts';
import { onTerminal } from '../terminal.ts';
import type { UsageReporter } from '../usage.ts';
import { plumbToConsole } from './console-output.ts';
import { killHelper, startHelper, type Helper } from './helper.ts';
import { plumbToLogger } from './logged-output.ts';
import type { Plumbing } from './output.ts';
import { ProcessInstance, type ProcessHandle } from './process-instance.ts';
import { CONTAINER_MARK, containerProcesses, killAll, supervisorScript } from './supervisor.ts';
import { userFor } from './user.ts';
import { Workspace } from './workspace.ts';

export interface ProcessRuntimeOptions {
  /** A pod's directory in the agent's state. */
  directoryOf: (podUid: string) => string;
  /** Where the pods' working directories are made. */
  workDirectory: string;
  allow: readonly AllowWord[];
  pipes: Pipes;
  usage: UsageReporter;
}

/** Runs containers as processes on the host. Each run has a directory with its log and its supervisor's notes. */
export class ProcessRuntime implements Runtime {
  readonly #options: ProcessRuntimeOptions;
  /** By run directory. */
  readonly #running = new Map<
    string,
    { instance: ProcessInstance; handle: ProcessHandle; id: RunId; untrack: () => void }
  >();

  constructor(options: ProcessRuntimeOptions) {
    this.#options = options;
  }

  async start(id: RunId, spec: wire.ContainerSpec, record: (handle: unknown) => void): Promise<Instance> {
    const { launch, messageFile } = this.#prepare(id, spec);
    findProgram(launch);
    const tty = spec.tty;
    const script = supervisorScript(tty ? onTerminal(launch) : launch, tty);
    const directory = this.#freshDirectory(id);
    const plumbing =
      spec.stdin || tty
        ? await plumbToConsole(directory, id.podUid, launch)
        : await plumbToLogger(directory, this.#options.pipes);
    let supervisor: Helper | undefined;
    try {
      supervisor = await startSupervisor(id, directory, launch, plumbing);
      const { command: _, ...setting } = launch;
      const { helpers } = plumbing;
      const handle = {
        supervisor: supervisor.id,
        helpers,
        launch: setting,
        messageFile,
        startedAt: Date.now(),
        tty,
        stdinOnce: spec.stdinOnce,
      };
      record(handle);
      const instance = this.adopt(id, handle);
      supervisor.child.stdin?.on('error', () => {}).end(script);
      void supervisor.exited.then(() => instance.look());
      return instance;
    } catch (error) {
      for (const helper of [supervisor?.id, ...Object.values(plumbing.helpers)]) killHelper(helper);
      throw error;
    }
  }

  adopt(id: RunId, stored: unknown): ProcessInstance {
    const [directory, handle] = [this.#directoryOf(id), stored as ProcessHandle];
    const { pipes, usage } = this.#options;
    const instance = new ProcessInstance(directory, handle, pipes);
    const untrack = usage.track(usageKey(id.podUid, id.container), (table) => instance.processes(table));
    this.#running.set(directory, { instance, handle, id, untrack });
    void instance.ended.then(() => {
      untrack();
      this.#running.delete(directory);
      pipes.restock();
    });
    return instance;
  }

  update(podUid: string, spec: wire.ContainerSpec): void {
    const running = [...this.#running.values()].find(
      ({ id }) => id.podUid === podUid && id.container === spec.name,
    );
    if (running)
      Workspace.find(this.#workspaceLink(podUid))?.writeFiles(spec.name, spec.files, running.handle.launch);
  }

  log(id: RunId): LogSource {
    const directory = this.#directoryOf(id);
    return this.#running.get(directory)?.instance.log ?? new LogFile(join(directory, 'log'));
  }

  async remove(podUid: string): Promise<void> {
    killAll(() => containerProcesses(readProcessTable(), `${podUid}/`, { startTime: 0 }));
    for (const [directory, { id, handle, instance, untrack }] of this.#running) {
      if (id.podUid !== podUid) continue;
      killAll(() => instance.processes());
      for (const helper of [handle.supervisor, ...Object.values(handle.helpers)]) killHelper(helper);
      untrack();
      this.#running.delete(directory);
    }
    await Workspace.find(this.#workspaceLink(podUid))
      ?.remove()
      .catch(() => {});
  }

  #directoryOf({ podUid, container, run }: RunId): string {
    if (!/^[a-z0-9-]+$/.test(container)) throw new Error('not a container name');
    return join(this.#options.directoryOf(podUid), `${container}.${run}`);
  }

  #workspaceLink(podUid: string): string {
    return join(this.#options.directoryOf(podUid), 'workspace');
  }

  /** The run before it is kept, for `kubectl logs --previous`. */
  #freshDirectory(id: RunId): string {
    for (const run of [id.run, id.run - 2, id.run - 3])
      rmSync(this.#directoryOf({ ...id, run }), { recursive: true, force: true });
    mkdirSync(this.#directoryOf(id), { recursive: true, mode: 0o700 });
    return this.#directoryOf(id);
  }

  #prepare({ podUid }: RunId, spec: wire.ContainerSpec): { launch: Launch; messageFile: string } {
    const user = userFor(spec, this.#options.allow);
    const link = this.#workspaceLink(podUid);
    const workspace = Workspace.find(link) ?? Workspace.create(link, this.#options.workDirectory);
    const home = workspace.workingDirectory(user);
    const cwd = resolve(home, spec.workingDir);
    const messageFile = spec.terminationMessagePath
      ? resolve(cwd, spec.terminationMessagePath)
      : workspace.messageFile(spec.name, user);
    const env = {
      PATH: DEFAULT_PATH,
      HOME: home,
      MOTELET_TERMINATION_LOG: messageFile,
      ...(Object.keys(spec.files).length > 0 && {
        MOTELET_VOLUMES: workspace.writeFiles(spec.name, spec.files, user),
      }),
      ...(spec.tty && { TERM: 'xterm' }),
      ...spec.env,
      [CONTAINER_MARK]: `${podUid}/${spec.name}`,
    };
    return { launch: { command: spec.command, env, cwd, ...user }, messageFile };
  }
}

async function startSupervisor(
  { podUid, container }: RunId,
  directory: string,
  launch: Launch,
  plumbing: Plumbing,
): Promise<Helper> {
  const opened: number[] = [];
  try {
    const notes = openSync(join(directory, 'notes'), 'a', 0o600);
    opened.push(notes);
    // This takes the file's block now, so that the exit code finds room on a disk that has filled.
    writeSync(notes, '\n');
    if (plumbing.stdin === 'ignore') opened.push(openSync('/dev/null', 'r'));
    const stdio = [
      'pipe',
      plumbing.stdout,
      'ignore',
      notes,
      opened[1] ?? plumbing.stdin,
      plumbing.stderr,
    ] as const;
    return await startHelper(['-s', 'motelet-supervisor', `${podUid}/${container}`], [...stdio], {
      ...launch,
      env: {},
    });
  } finally {
    for (const fd of opened) closeSync(fd);
    plumbing.close();
  }
}
