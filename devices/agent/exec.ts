import os from 'node:os';
import { decodeBody, wire } from '../../src/protocol/envelope.ts';
import {
  DEFAULT_PATH,
  UPGRADE_COMMAND,
  usageKey,
  type AllowedFeature,
} from '../../src/protocol/vocabulary.ts';
import { exitWith, type Stream } from '../client/device.ts';
import { commandWithHostAddresses } from './pods/address-marks.ts';
import { runCommand, type Wanted } from '../system/command.ts';
import { requireAllowed } from './access/permissions.ts';
import type { Pipes } from '../system/pipes.ts';
import type { Pods } from './pods/pods.ts';
import type { Identities } from './process-runtime/identities.ts';
import { Launcher } from './process-runtime/launcher.ts';
import { CONTAINER_MARK, containerProcesses } from './process-runtime/supervisor.ts';
import {
  readProcess,
  readProcessTable,
  treeOf,
  type ProcessEntry,
  killAll,
} from '../system/process-table.ts';
import type { RunningCommand } from '../system/running-commands.ts';
import type { Upgrading } from './upgrade/upgrades.ts';
import { processUsage, type UsageReporter } from './status/usage.ts';

export interface ExecContext {
  allow: readonly AllowedFeature[];
  pipes: Pipes;
  usage: UsageReporter;
  pods: Pods;
  identities: Identities;
  upgrading: Upgrading;
}

function wantedBy({ stdin, stdout, stderr, tty, size }: wire.ExecOrAttachCmd): Wanted {
  return { stdin, stdout, stderr, terminal: tty ? (size ?? {}) : undefined };
}

/** Serves EXEC. The agent's own environment may hold its credentials, so no command inherits it. */
export async function serveExec(body: Uint8Array, stream: Stream, context: ExecContext): Promise<void> {
  const request = decodeBody(wire.ExecOrAttachCmd, body);
  const { podUid, container, command, envs, job } = request;
  const { allow, pods, pipes } = context;
  if (!podUid && !job && command[0] === UPGRADE_COMMAND) {
    requireAllowed(allow, 'upgrade', 'upgrades');
    return context.upgrading.serve(command.slice(1), stream);
  }
  if (!podUid && !job) {
    requireAllowed(allow, 'exec', 'commands on the host');
    const launch = { command, env: { PATH: DEFAULT_PATH, HOME: os.homedir(), ...envs }, cwd: '/' };
    return exitWith(await runCommand(launch, wantedBy(request), stream, pipes));
  }
  if (pods.has(podUid))
    return exitWith(await pods.instanceOf(podUid, container).exec(command, wantedBy(request), stream));
  requireAllowed(allow, 'host', 'process pods');
  exitWith(await runForGateway(request, stream, context));
}

/** A pod that the gateway runs command by command, as it does with aranya's image on every device. */
async function runForGateway(
  request: wire.ExecOrAttachCmd,
  stream: Stream,
  context: ExecContext,
): Promise<number> {
  const { podUid, container, job } = request;
  const { command, envs } = commandWithHostAddresses(request);
  const mark = `${podUid}/${container}`;
  const launch = { command, env: { PATH: DEFAULT_PATH, ...envs, [CONTAINER_MARK]: mark }, cwd: '/' };
  if (job) stream.outliveLink();
  const launcher = new Launcher({ ...launch, ...(await context.identities.ofExec(request)) });
  try {
    const wanted = { ...wantedBy(request), wrap: launcher.wrap, ...(job && asJob(request, context)) };
    return await runCommand(launch, wanted, stream, context.pipes);
  } finally {
    launcher.close();
  }
}

/** Its usage is reported, and all its processes end with the first. */
function asJob({ podUid, container }: wire.ExecOrAttachCmd, { usage }: ExecContext): Partial<Wanted> {
  const mark = `${podUid}/${container}`;
  let onExit = (): void => {};
  const onStart = (pid: number, tracked: RunningCommand): void => {
    tracked.includeDaemons();
    const startTime = readProcess(pid)?.startTime ?? 0;
    const processes = (table: ProcessEntry[]): ProcessEntry[] => [
      ...new Set([...treeOf(pid, table), ...containerProcesses(table, mark, { startTime })]),
    ];
    const untrack = usage.track(usageKey(podUid, container), (table) => processUsage(processes(table())));
    onExit = () => {
      untrack();
      killAll(() => processes(readProcessTable()));
    };
  };
  return { onStart, onExit: () => onExit() };
}

export function serveAttach(body: Uint8Array, stream: Stream, { pods }: ExecContext): Promise<void> {
  const request = decodeBody(wire.ExecOrAttachCmd, body);
  return pods.instanceOf(request.podUid, request.container).attach(wantedBy(request), stream);
}
