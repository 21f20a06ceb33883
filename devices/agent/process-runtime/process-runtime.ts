import { closeSync, openSync, writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join, resolve } from 'node:path';
import { LogFile } from '../../../src/logs/log-file.ts';
import type { LogSource } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH, usageKey, type AllowWord } from '../../../src/protocol/vocabulary.ts';
import type { Pipes } from '../pipes.ts';
import type { RunDirectories } from '../pods/run-directories.ts';
import { deviceVariables, type Instance, type RunId, type Runtime, type Start } from '../pods/runtime.ts';
import { dialLoopback } from '../port-forward.ts';
import { readProcessTable } from '../process-table.ts';
import { findProgram } from '../process.ts';
import { hostsFile, rewrite } from '../services/hosts-file.ts';
import { DEVICE_NETWORK } from '../services/network-namespace.ts';
import type { ServicePorts } from '../services/service-ports.ts';
import { onTerminal } from '../terminal.ts';
import { processUsage, type UsageReporter } from '../usage.ts';
import { plumbToConsole } from './console-output.ts';
import { killHelper, startHelper, type Helper } from './helper.ts';
import { plumbToLogger } from './logged-output.ts';
import type { Plumbing } from './output.ts';
import { canHaveOwnHosts, type PodLaunch } from './own-hosts.ts';
import { ProcessInstance, type ProcessHandle } from './process-instance.ts';
import { CONTAINER_MARK, containerProcesses, killAll, supervisorScript } from './supervisor.ts';
import { userFor } from './user.ts';
import { Workspace } from './workspace.ts';

export interface ProcessRuntimeOptions {
  runs: RunDirectories;
  /** Where the pods' working directories are made. */
  workDirectory: string;
  allow: readonly AllowWord[];
  pipes: Pipes;
  usage: UsageReporter;
  servicePorts: ServicePorts;
  /** Throws CannotStart unless those peripherals are connected. */
  deviceFilesOf: (peripherals: string[]) => string[];
}

/** Runs containers as processes on the host. Each run has a directory with its log and its supervisor's notes. */
export class ProcessRuntime implements Runtime {
  readonly #options: ProcessRuntimeOptions;
  readonly #specs = new Map<string, wire.PodSpec>();
  /** By run directory. */
  readonly #running = new Map<
    string,
    { instance: ProcessInstance; handle: ProcessHandle; id: RunId; untrack: () => void }
  >();

  constructor(options: ProcessRuntimeOptions) {
    this.#options = options;
  }

  hold(spec: wire.PodSpec): void {
    this.#specs.set(spec.uid, spec);
    void this.#options.servicePorts.offer(spec.uid, spec.services, DEVICE_NETWORK);
  }

  async start(start: Start): Promise<Instance> {
    const { id, container: spec, record } = start;
    const { launch, messageFile } = await this.#prepare(start);
    findProgram(launch);
    const tty = spec.tty;
    const script = supervisorScript(tty ? onTerminal(launch) : launch, tty);
    const directory = this.#options.runs.fresh(id);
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
    const [directory, handle] = [this.#options.runs.of(id), stored as ProcessHandle];
    const { pipes, usage } = this.#options;
    const instance = new ProcessInstance(directory, handle, pipes);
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
    this.hold(spec);
  }

  addressesOf(): undefined {}

  dialLoopback(_podUid: string, port: number, signal: AbortSignal): Promise<Socket> {
    return dialLoopback(port, signal);
  }

  retire(podUid: string): void {
    this.#specs.delete(podUid);
    this.#options.servicePorts.withdraw(podUid);
  }

  log(id: RunId): LogSource {
    const directory = this.#options.runs.of(id);
    return this.#running.get(directory)?.instance.log ?? new LogFile(join(directory, 'log'));
  }

  async remove(podUid: string): Promise<void> {
    this.retire(podUid);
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

  #workspaceLink(podUid: string): string {
    return join(this.#options.runs.ofPod(podUid), 'workspace');
  }

  /** Offers the pod its Services, and resolves to its own hosts file if it has names and can have one. */
  async #provideNames(pod: wire.PodSpec, workspace: Workspace, { note }: Start): Promise<string | undefined> {
    if (pod.services.length + pod.hostAliases.length === 0) return undefined;
    for (const problem of await this.#options.servicePorts.offer(pod.uid, pod.services, DEVICE_NETWORK))
      note('Warning', 'ServiceUnavailable', problem);
    rewrite(workspace.hostsFile, hostsFile(pod));
    if (await canHaveOwnHosts()) return workspace.hostsFile;
    const message =
      'Names of Services and hostAliases do not resolve: that takes a root agent, unshare and setpriv';
    note('Warning', 'NamesUnavailable', message);
    return undefined;
  }

  async #prepare(start: Start): Promise<{ launch: PodLaunch; messageFile: string }> {
    const [{ podUid }, spec] = [start.id, start.container];
    const pod = this.#specs.get(podUid) as wire.PodSpec;
    const deviceFiles = this.#options.deviceFilesOf(spec.peripherals);
    const user = userFor(spec, this.#options.allow);
    const link = this.#workspaceLink(podUid);
    const workspace = Workspace.find(link) ?? Workspace.create(link, this.#options.workDirectory);
    const home = workspace.workingDirectory(user);
    const cwd = resolve(home, spec.workingDir);
    const messageFile = spec.terminationMessagePath
      ? resolve(cwd, spec.terminationMessagePath)
      : workspace.messageFile(spec.name, user);
    const volumes = await workspace.volumesOf(pod, spec, user).provide();
    const names = await this.#provideNames(pod, workspace, start);
    const env = {
      PATH: DEFAULT_PATH,
      HOME: home,
      MOTELET_TERMINATION_LOG: messageFile,
      ...(volumes && { MOTELET_VOLUMES: volumes }),
      ...deviceVariables(deviceFiles),
      ...(spec.tty && { TERM: 'xterm' }),
      ...spec.env,
      [CONTAINER_MARK]: `${podUid}/${spec.name}`,
    };
    return { launch: { command: spec.command, env, cwd, ...user, hostsFile: names }, messageFile };
  }
}

async function startSupervisor(
  { podUid, container }: RunId,
  directory: string,
  launch: PodLaunch,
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
