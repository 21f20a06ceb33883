import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { Socket, type OnReadOpts } from 'node:net';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { LogFile } from '../../../src/logs/log-file.ts';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import { SEGMENT_BYTES } from '../pods/run-directories.ts';
import { killHelper, startHelper } from '../../system/helper.ts';
import type { Output, Stdio } from './output.ts';
import { CONTAINER_MARK } from './supervisor.ts';
import type { User } from './user.ts';
import { giveTo } from './workspace.ts';

const { O_RDONLY, O_WRONLY, O_RDWR, O_NONBLOCK } = constants;
const HOLD = ['-c', 'exec sleep 2147483647'];
const DRAIN_MS = 30_000;
const READ_BYTES = 64 * 1024;

/** For a container that takes input: named pipes, which two sleeping helpers hold open while no agent does. */
export async function plumbToConsole(directory: string, podUid: string, user: User): Promise<Stdio> {
  const paths = ['stdin', 'stdout', 'stderr'].map((name) => join(directory, name));
  await promisify(execFile)('mkfifo', ['-m', '600', ...paths], { env: { PATH: DEFAULT_PATH } });
  for (const path of paths) giveTo(path, user);
  // As the pod's and no container's, so that they are found even if the pod's record is lost.
  const marked = { env: { [CONTAINER_MARK]: `${podUid}/` } };
  const fds = paths.map((path) => openSync(path, O_RDWR));
  try {
    const inputHolder = (await startHelper(HOLD, [fds[0], 'ignore', 'ignore'], marked)).id;
    const outputHolder = (await startHelper(HOLD, ['ignore', fds[1], fds[2]], marked)).id;
    const [stdin, stdout, stderr] = paths.map((path, fd) =>
      openSync(path, fd === 0 ? O_RDONLY : O_WRONLY),
    ) as [number, number, number];
    return {
      stdin,
      stdout,
      stderr,
      helpers: { inputHolder, outputHolder },
      close: () => [stdin, stdout, stderr].forEach((fd) => closeSync(fd)),
    };
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

function openPipe(path: string, flags: number, onread?: OnReadOpts): Socket | undefined {
  try {
    const writable = flags === O_WRONLY;
    const options = { fd: openSync(path, flags | O_NONBLOCK), writable, readable: !writable, onread };
    return new Socket(options).on('error', () => {});
  } catch {
    return undefined;
  }
}

/** Reads the pipes into the log, and to whoever is attached, at the pace of the slowest. */
export class ConsoleOutput implements Output {
  readonly log: LogFile;
  readonly #directory: string;
  readonly #helpers: Stdio['helpers'];
  readonly #stdinOnce: boolean;
  readonly #attached = new Map<Stream, Wanted>();
  readonly #sources: (Socket | undefined)[];
  readonly #copied: Promise<unknown>;
  #isDraining = false;

  constructor(directory: string, helpers: Stdio['helpers'], stdinOnce: boolean) {
    this.log = new LogFile(join(directory, 'log'), { live: true, segmentBytes: SEGMENT_BYTES });
    this.#directory = directory;
    this.#helpers = helpers;
    this.#stdinOnce = stdinOnce;
    this.#sources = [this.#copy('stdout'), this.#copy('stderr')];
    this.#copied = Promise.allSettled(
      this.#sources.flatMap((source) => (source ? [once(source, 'close')] : [])),
    );
  }

  poll(): void {}

  async attach(wanted: Wanted, stream: Stream): Promise<void> {
    const input = wanted.stdin ? openPipe(join(this.#directory, 'stdin'), O_WRONLY) : undefined;
    // As on a kubelet, only with stdinOnce does the caller's leaving end the container's input.
    if (this.#stdinOnce) input?.on('close', () => killHelper(this.#helpers.inputHolder));
    this.#attached.set(stream, wanted);
    stream.start(input ?? new Writable({ write: (_chunk, _encoding, done) => done() }));
    if (!stream.signal.aborted) await Promise.race([this.#copied, once(stream.signal, 'abort')]);
    this.#attached.delete(stream);
    input?.destroy();
  }

  async drain(): Promise<void> {
    // What is left is no more than the pipes hold, and must reach the log even if a caller has stalled.
    this.#isDraining = true;
    for (const source of this.#sources) source?.resume();
    // A pipe that was opened with no writer left never reports its end, so one comes and goes.
    for (const name of ['stdout', 'stderr']) openPipe(join(this.#directory, name), O_WRONLY)?.destroy();
    killHelper(this.#helpers.inputHolder);
    killHelper(this.#helpers.outputHolder);
    await Promise.race([this.#copied, sleep(DRAIN_MS, undefined, { ref: false })]);
    this.release();
  }

  release(): void {
    for (const source of this.#sources) source?.destroy();
    this.log.finish();
  }

  /** Reads only what it logs at once, so that an agent that dies takes no output with it. */
  #copy(name: 'stdout' | 'stderr'): Socket | undefined {
    const kind = name === 'stdout' ? MsgKind.DATA : MsgKind.STDERR;
    const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
    const callback = (count: number): boolean => {
      const chunk = Buffer.from(buffer.subarray(0, count));
      try {
        this.log.append(chunk);
      } catch {
        // The log has marked what a full disk would not take, and the container runs on.
      }
      const writes = [...this.#attached].flatMap(([stream, wanted]) =>
        wanted[name] ? [stream.write(kind, chunk)] : [],
      );
      if (writes.length === 0 || this.#isDraining) return true;
      void Promise.allSettled(writes).then(() => source?.resume());
      return false;
    };
    const source = openPipe(join(this.#directory, name), O_RDONLY, { buffer, callback });
    return source;
  }
}
