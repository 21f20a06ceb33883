import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import { CommandError, type Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import { signalTree } from '../../system/process-table.ts';
import { trackCommand, type RunningCommand } from '../../system/running-commands.ts';
import { readSystemFile } from '../../system/system-info.ts';
import type { EngineClient } from './client.ts';
import { UNTYPED_KEYS } from './detach-keys.ts';
import { framesOf, type Frame } from './frames.ts';

const CHECK_OUTPUT_BYTES = 1024;
/** An engine learns of the exit code a moment after the output has ended. */
const EXIT_CODE_MS = 10_000;
/** Most commands have ended by then, which spares the engine the question for their pid. */
const BRIEF_MS = 250;

/** The engines put this in the output of a command that they could not start. */
const START_FAILURE = /^(Error: .*OCI (runtime|permission)|OCI runtime exec failed)/;

interface ExecState {
  Running: boolean;
  ExitCode: number | null;
  Pid: number;
}

/** Returns a function that resizes the terminal of a container or an exec. Of quick calls, the last counts. */
export function engineResizer(client: EngineClient, path: string): (columns: number, rows: number) => void {
  let wanted: Record<string, string> | undefined;
  let queue = Promise.resolve();
  async function apply(): Promise<void> {
    const query = wanted;
    wanted = undefined;
    // The terminal may not be there yet.
    for (let tries = 0; query && !wanted && tries < 20; tries++) {
      const request = client.call({ method: 'POST', path: `${path}/resize`, query });
      if (
        await request.then(
          () => true,
          () => false,
        )
      )
        return;
      await sleep(50, undefined, { ref: false });
    }
  }
  return (columns, rows) => {
    wanted = { w: String(columns), h: String(rows) };
    queue = queue.then(apply);
  };
}

/** One command in a running container. */
class Exec {
  readonly socket: Socket;
  readonly path: string;
  readonly #client: EngineClient;
  readonly #container: string;
  readonly #tracked: RunningCommand;
  #killed: Promise<void> | undefined;

  static async start(
    client: EngineClient,
    container: string,
    command: string[],
    wanted: Wanted,
  ): Promise<Exec> {
    const { stdin, terminal } = wanted;
    const Tty = terminal !== undefined;
    const ConsoleSize = terminal?.cols ? [terminal.rows, terminal.cols] : undefined;
    const streams = { AttachStdin: stdin, AttachStdout: true, AttachStderr: true };
    const tracked = trackCommand();
    const Env = Object.entries({ ...(Tty && { TERM: 'xterm' }), ...tracked.env }).map((pair) =>
      pair.join('='),
    );
    const body = { Cmd: command, Tty, ConsoleSize, ...streams, Env, DetachKeys: UNTYPED_KEYS };
    try {
      const { Id } = await client.call<{ Id: string }>({
        method: 'POST',
        path: `/containers/${container}/exec`,
        body,
      });
      const size = { h: terminal?.rows, w: terminal?.cols };
      const socket = await client.hijack({ path: `/exec/${Id}/start`, body: { Tty, ConsoleSize, ...size } });
      return new Exec({ client, container }, `/exec/${Id}`, socket, tracked);
    } catch (error) {
      tracked.ended();
      throw new CommandError((error as Error).message);
    }
  }

  private constructor(
    { client, container }: Omit<InContainer, 'command'>,
    path: string,
    socket: Socket,
    tracked: RunningCommand,
  ) {
    this.#client = client;
    this.#container = container;
    this.path = path;
    this.socket = socket;
    this.#tracked = tracked;
  }

  /** Passes the output on, and resolves to the exit code. */
  async finish(isTerminal: boolean, onOutput: (frame: Frame) => unknown): Promise<number> {
    let isFirst = true;
    for await (const frame of framesOf(this.socket, isTerminal)) {
      const text = isFirst ? frame.bytes.toString('utf8', 0, 1024) : '';
      if (START_FAILURE.test(text) && (await this.#neverStarted()))
        throw new CommandError(text.split(/\r?\n/)[0] ?? '');
      isFirst = false;
      await onOutput(frame);
    }
    if (this.#killed) throw new Error('the command was ended');
    return this.#exitCode(EXIT_CODE_MS);
  }

  #neverStarted(): Promise<boolean> {
    return this.#exitCode(1000).then(
      (code) => [126, 127].includes(code),
      () => false,
    );
  }

  async #exitCode(timeoutMs: number): Promise<number> {
    for (let pause = 2, waited = 0; waited < timeoutMs; waited += pause, pause *= 1.5) {
      const { Running, ExitCode } = await this.#state();
      if (!Running && ExitCode !== null) return ExitCode;
      await sleep(pause);
    }
    throw new CommandError('the container engine lost the command before it ended');
  }

  /** No engine has a call for this, so the agent signals the process itself. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    const pid = await this.#pid();
    if (pid) signalTree(pid, signal);
  }

  /** Kills it if `signal` aborts before the result is called. If the agent dies before that, the next one does. */
  killOn(signal: AbortSignal): () => void {
    const kill = (): void => {
      this.socket.destroy();
      this.#killed = this.signal('SIGKILL');
    };
    const over = new AbortController();
    const asking = setTimeout(
      () => void this.#pid(over.signal).then((pid) => this.#tracked.started(pid)),
      BRIEF_MS,
    );
    signal.addEventListener('abort', kill);
    if (signal.aborted) kill();
    return () => {
      clearTimeout(asking);
      over.abort();
      signal.removeEventListener('abort', kill);
      this.socket.destroy();
      if (this.#killed) void this.#killed.then(() => this.#tracked.ended());
      else this.#tracked.ended();
    };
  }

  /** Undefined if it is not running, and does not begin to. */
  async #pid(signal?: AbortSignal): Promise<number | undefined> {
    for (let tries = 0; tries < 20 && !signal?.aborted; tries++) {
      const { Running, Pid = 0 } = (await this.#state().catch(() => undefined)) ?? {};
      // The number is the engine's, and means another process if the agent has PIDs of its own.
      if (Running && readSystemFile(`/proc/${Pid}/cgroup`).includes(this.#container)) return Pid;
      await sleep(100, undefined, { ref: false });
    }
    return undefined;
  }

  #state(): Promise<ExecState> {
    return this.#client.call({ path: `${this.path}/json` });
  }
}

export interface InContainer {
  client: EngineClient;
  container: string;
  command: string[];
}

/** Runs a command with its standard streams on `stream`, and resolves to its exit code. */
export async function execOnStream(
  { client, container, command }: InContainer,
  wanted: Wanted,
  stream: Stream,
): Promise<number> {
  const exec = await Exec.start(client, container, command, wanted);
  const spare = exec.killOn(stream.signal);
  stream.onSignal = (signal) => void exec.signal(signal);
  if (wanted.terminal) stream.onResize = engineResizer(client, exec.path);
  stream.start(wanted.stdin ? exec.socket : undefined);
  const pass = ({ isStderr, bytes }: Frame): unknown =>
    (isStderr ? wanted.stderr : wanted.stdout) &&
    stream.write(isStderr ? MsgKind.STDERR : MsgKind.DATA, bytes);
  return exec.finish(wanted.terminal !== undefined, pass).finally(spare);
}

export async function execForCheck(
  { client, container, command }: InContainer,
  signal: AbortSignal,
): Promise<{ exitCode: number; output: string }> {
  const exec = await Exec.start(client, container, command, { stdin: false, stdout: true, stderr: true });
  const spare = exec.killOn(signal);
  let output = '';
  const collect = ({ bytes }: Frame): string =>
    (output = (output + String(bytes)).slice(0, CHECK_OUTPUT_BYTES));
  const exitCode = await exec.finish(false, collect).finally(spare);
  return { exitCode, output };
}
