import { closeSync, openSync, writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { LogFile } from '../../../src/logs/log-file.ts';
import type { LogSource } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import { usageKey } from '../../../src/protocol/vocabulary.ts';
import type { Pipes } from '../../system/pipes.ts';
import type { RunDirectories } from '../pods/run-directories.ts';
import type { Instance, RunId, Runtime, Start } from '../pods/runtime.ts';
import { dialLoopback } from '../access/port-forward.ts';
import { readProcessTable, killAll } from '../../system/process-table.ts';
import { findProgram } from '../../system/process.ts';
import { hostsFile, rewrite } from '../services/hosts-file.ts';
import { DEVICE_NETWORK } from '../services/network-namespace.ts';
import type { ServicePorts } from '../services/service-ports.ts';
import { onTerminal } from '../../system/terminal.ts';
import { processUsage, type UsageReporter } from '../status/usage.ts';
import { plumbToConsole } from './console-output.ts';
import { killHelper, startHelper, type Helper } from '../../system/helper.ts';
import { Identities } from './identities.ts';
import { Launcher } from './launcher.ts';
import { plumbToLogger } from './logged-output.ts';
import type { Stdio } from './output.ts';
import { prepare, type Prepared } from './preparation.ts';
import { ProcessInstance, type ProcessHandle } from './process-instance.ts';
import { containerProcesses, supervisorScript } from './supervisor.ts';
import type { AccountRules } from './user.ts';
import { Workspace } from './workspace.ts';

export interface ProcessRuntimeOptions {
  runs: RunDirectories;
  /** Where the pods' working directories are made. */
  workDirectory: string;
  stateDirectory: string;
  rules: AccountRules;
  pipes: Pipes;
  usage: UsageReporter;
  servicePorts: ServicePorts;
  /** Throws CannotStart unless those peripherals are connected. */
  deviceFilesOf: (peripherals: string[]) => string[];
}

/** Runs containers as processes on the host. Each run has a directory with its log and its supervisor's notes. */
export class ProcessRuntime implements Runtime {
  readonly identities: Identities;
  readonly #options: ProcessRuntimeOptions;
  readonly #specs = new Map<string, wire.PodSpec>();
  /** By run directory. */
  readonly #running = new Map<
    string,
    { instance: ProcessInstance; handle: ProcessHandle; id: RunId; untrack: () => void }
  >();

  constructor(options: ProcessRuntimeOptions) {
    this.#options = options;
    this.identities = new Identities({
      ...options,
      hasPod: (podUid) => this.#specs.has(podUid),
      pathsOfSharedUsers: () => this.#pathsOfSharedUsers(),
    });
  }

  addPod(spec: wire.PodSpec): void {
    this.#specs.set(spec.uid, spec);
    if (Workspace.isFirstVersion(this.#workspaceLink(spec.uid))) this.identities.noteSharedUser(spec);
    void this.#options.servicePorts.offer(spec.uid, spec.services, DEVICE_NETWORK);
  }

  async start(start: Start): Promise<Instance> {
    const prepared = await this.#prepare(start);
    const launcher = new Launcher(prepared.setting);
    try {
      return await this.#launch(start, prepared, launcher);
    } catch (error) {
      launcher.close();
      throw error;
    }
  }

  async #launch(start: Start, { setting, messageFile }: Prepared, launcher: Launcher): Promise<Instance> {
    const { id, container: spec, record } = start;
    const launch = { ...setting, command: spec.command };
    findProgram(launch);
    const tty = spec.tty;
    const script = supervisorScript(tty ? onTerminal(launch) : launch, tty);
    const directory = this.#options.runs.fresh(id);
    const streams =
      spec.stdin || tty
        ? await plumbToConsole(directory, id.podUid, launch)
        : await plumbToLogger(directory, this.#options.pipes);
    let supervisor: Helper | undefined;
    try {
      supervisor = await startSupervisor(id, directory, launcher, streams);
      const { helpers } = streams;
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
      const instance = this.#attend(id, handle, launcher);
      supervisor.child.stdin?.on('error', () => {}).end(script);
      void supervisor.exited.then(() => instance.look());
      return instance;
    } catch (error) {
      for (const helper of [supervisor?.id, ...Object.values(streams.helpers)]) killHelper(helper);
      throw error;
    }
  }

  adopt(id: RunId, stored: unknown): ProcessInstance {
    const handle = stored as ProcessHandle;
    return this.#attend(id, handle, new Launcher(handle.launch));
  }

  #attend(id: RunId, handle: ProcessHandle, launcher: Launcher): ProcessInstance {
    const directory = this.#options.runs.of(id);
    const { pipes, usage } = this.#options;
    const instance = new ProcessInstance(directory, handle, pipes, launcher);
    const untrack = usage.track(usageKey(id.podUid, id.container), (table) =>
      processUsage(instance.processes(table())),
    );
    this.#running.set(directory, { instance, handle, id, untrack });
    void instance.ended.then(() => {
      untrack();
      this.#running.delete(directory);
      pipes.restock();
    });
    return instance;
  }

  update(spec: wire.PodSpec): void {
    const workspace = Workspace.find(this.#workspaceLink(spec.uid));
    for (const { id, handle } of this.#running.values()) {
      const container = id.podUid === spec.uid && spec.containers.find(({ name }) => name === id.container);
      if (!container) continue;
      workspace?.volumesOf(spec, container, handle.launch).refresh();
      if (workspace && handle.launch.hostsFile) rewrite(workspace.hostsFile, hostsFile(spec));
    }
    this.addPod(spec);
  }

  addressesOf(): undefined {}

  dialLoopback(_podUid: string, port: number, signal: AbortSignal): Promise<Socket> {
    return dialLoopback(port, signal);
  }

  retire(podUid: string): void {
    const hostPaths = this.#hostPathsOf(podUid);
    if (this.#specs.delete(podUid)) this.identities.retire(podUid, hostPaths);
    this.#options.servicePorts.withdraw(podUid);
  }

  log(id: RunId): LogSource {
    const directory = this.#options.runs.of(id);
    return this.#running.get(directory)?.instance.log ?? new LogFile(join(directory, 'log'));
  }

  async remove(podUid: string): Promise<void> {
    this.retire(podUid);
    killAll(() => containerProcesses(readProcessTable(), `${podUid}/`, { startTime: 0 }));
    this.identities.killProcessesOf(podUid);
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

  #workspaceLink(podUid: string): string {
    return join(this.#options.runs.ofPod(podUid), 'workspace');
  }

  #hostPathsOf(podUid: string): string[] {
    return this.#specs.get(podUid)?.volumes.flatMap(({ hostPath }) => hostPath?.path ?? []) ?? [];
  }

  #pathsOfSharedUsers(): string[] {
    return [...this.#specs.keys()]
      .filter((podUid) => Workspace.isFirstVersion(this.#workspaceLink(podUid)))
      .flatMap((podUid) => this.#hostPathsOf(podUid));
  }

  async #prepare(start: Start): Promise<Prepared> {
    const { rules, workDirectory, deviceFilesOf, servicePorts } = this.#options;
    const pod = this.#specs.get(start.id.podUid) as wire.PodSpec;
    const deviceFiles = deviceFilesOf(start.container.peripherals);
    const link = this.#workspaceLink(pod.uid);
    const workspace = Workspace.find(link) ?? Workspace.create(link, workDirectory);
    const isFirstVersion = Workspace.isFirstVersion(link);
    const prepared = await prepare(start, {
      pod,
      workspace,
      isFirstVersion,
      deviceFiles,
      rules,
      identities: this.identities,
    });
    for (const problem of await servicePorts.offer(pod.uid, pod.services, DEVICE_NETWORK))
      start.note('Warning', 'ServiceUnavailable', problem);
    return prepared;
  }
}

async function startSupervisor(
  { podUid, container }: RunId,
  directory: string,
  { wrap }: Launcher,
  streams: Stdio,
): Promise<Helper> {
  const opened: number[] = [];
  try {
    const notes = openSync(join(directory, 'notes'), 'a', 0o600);
    opened.push(notes);
    // This takes the file's block now, so that the exit code finds room on a disk that has filled.
    writeSync(notes, '\n');
    if (streams.stdin === 'ignore') opened.push(openSync('/dev/null', 'r'));
    const stdio = [
      'pipe',
      streams.stdout,
      'ignore',
      notes,
      opened[1] ?? streams.stdin,
      streams.stderr,
    ] as const;
    return await startHelper(['-s', 'motelet-supervisor', `${podUid}/${container}`], [...stdio], { wrap });
  } finally {
    for (const fd of opened) closeSync(fd);
    streams.close();
  }
}
