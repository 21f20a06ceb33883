import { once } from 'node:events';
import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { LogFile } from '../../../src/logs/log-file.ts';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import type { EngineClient } from '../engine/client.ts';
import { UNTYPED_KEYS } from '../engine/detach-keys.ts';
import { framesOf, type Frame } from '../engine/frames.ts';
import { SEGMENT_BYTES } from '../pods/run-directories.ts';
import { readEngineLog, type EngineLog } from './engine-log.ts';
import { lengthBefore, resumePosition, sharedLength } from './missed-output.ts';

/** For output that the engine has logged to reach us as well. */
const SETTLE_MS = 50;
const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;

export interface Console {
  id: string;
  tty: boolean;
  stdin: boolean;
  stdinOnce: boolean;
}

/**
 * The agent's one connection to a container's standard streams, shared by its log and all who attach.
 * The engine's own log serves only to fill gaps: following it is slow, and on Podman may never end.
 */
export class ContainerOutput {
  readonly log: LogFile;
  readonly #client: EngineClient;
  readonly #console: Console;
  readonly #attached = new Map<Stream, Wanted>();
  readonly #over = new AbortController();
  #socket: Socket | undefined;
  /** The engine did not give its log, so what comes next may follow a gap. */
  #isBehind = false;

  constructor(client: EngineClient, console: Console, logPath: string) {
    this.log = new LogFile(logPath, { live: true, segmentBytes: SEGMENT_BYTES });
    this.#client = client;
    this.#console = console;
  }

  /** Before the container starts, so that nothing is missed; or later, and then with `catchUp`. */
  async connect(): Promise<void> {
    const { id, stdin } = this.#console;
    const detachKeys = this.#client.isPodman ? '' : UNTYPED_KEYS;
    const query = { stream: 'true', stdout: 'true', stderr: 'true', stdin: String(stdin), detachKeys };
    this.#socket?.destroy();
    this.#socket = await this.#client.hijack({ path: `/containers/${id}/attach`, query });
    if (this.#over.signal.aborted) this.#socket.destroy();
  }

  /** Resolves when the connection ends. */
  async copy({ catchUp }: { catchUp: boolean }): Promise<void> {
    let buffered: Frame[] | undefined = catchUp ? [] : undefined;
    let bufferedBytes = 0;
    const joinUp = async (): Promise<void> => {
      const theirs = await this.#enginesLog();
      await sleep(SETTLE_MS);
      const live = Buffer.concat((buffered ?? []).map(({ bytes }) => bytes));
      buffered = undefined;
      await this.#pass({ isStderr: false, bytes: live.subarray(this.#fillIn(theirs, live)) });
    };
    const joined = buffered && joinUp();
    for await (const frame of this.#socket ? framesOf(this.#socket, this.#console.tty) : []) {
      if (buffered) buffered.push(frame);
      else await this.#pass(frame);
      if (buffered && (bufferedBytes += frame.bytes.length) > MAX_BUFFERED_BYTES) await joined;
    }
    await joined;
  }

  /** For a container that has ended: adds what the engine has logged and we have not. */
  async catchUp(): Promise<void> {
    this.#fillIn(await this.#enginesLog(), Buffer.alloc(0));
    if (this.#isBehind) this.#markGap();
  }

  /** Passes output to the stream, and its input on, until the stream closes or the container has ended. */
  async attach(wanted: Wanted, stream: Stream): Promise<void> {
    const { stdin, stdinOnce } = this.#console;
    const input = new Writable({
      write: (chunk: Buffer, _encoding, done) =>
        stdin && this.#socket?.writable ? void this.#socket.write(chunk, () => done()) : done(),
    });
    // As on a kubelet, only with stdinOnce does the caller's leaving end the container's input.
    if (stdinOnce && wanted.stdin) input.on('close', () => this.#socket?.end());
    this.#attached.set(stream, wanted);
    stream.start(input);
    const signals = [stream.signal, this.#over.signal];
    const waiting = new AbortController();
    if (!signals.some(({ aborted }) => aborted))
      await Promise.any(signals.map((signal) => once(signal, 'abort', { signal: waiting.signal })));
    waiting.abort();
    this.#attached.delete(stream);
    input.destroy();
  }

  close(): void {
    this.#over.abort();
    this.#socket?.destroy();
    this.log.finish();
  }

  #enginesLog(): Promise<EngineLog | undefined> {
    return readEngineLog(this.#client, this.#console, this.#over.signal).catch(() => undefined);
  }

  /** Adds what only the engine's log has, and gives how much of `live` that included. */
  #fillIn(theirs: EngineLog | undefined, live: Buffer): number {
    this.#isBehind = !theirs;
    if (!theirs) return 0;
    const known = resumePosition(this.log, theirs);
    const shared = sharedLength(theirs.bytes, live);
    if (known === undefined) {
      this.#markGap();
      // It was emptied after we had connected, so it has nothing that is not live too.
      if (shared === 0 && live.includes(theirs.bytes)) return 0;
    }
    this.#appendFrom(theirs, known ?? lengthBefore(this.log, theirs));
    return shared;
  }

  #appendFrom({ entries, emptiedAt = 0 }: EngineLog, position: number): void {
    const earliest = Math.max(emptiedAt, this.log.end > 0 ? this.log.timeAt(this.log.end - 1) : 0);
    let known = position;
    for (const { time = Date.now(), bytes } of entries) {
      if (known < bytes.length) this.#append(bytes.subarray(Math.max(0, known)), Math.max(time, earliest));
      known -= bytes.length;
    }
  }

  #markGap(): void {
    this.#isBehind = false;
    if (this.log.live) this.log.lose({ cause: 'engine', bytes: 0, isExact: false, endsLine: false });
  }

  async #pass({ isStderr, bytes }: Frame): Promise<void> {
    if (this.#isBehind && bytes.length > 0) this.#markGap();
    this.#append(bytes);
    for (const [stream, { stdout, stderr }] of this.#attached)
      if (isStderr ? stderr : stdout) await stream.write(isStderr ? MsgKind.STDERR : MsgKind.DATA, bytes);
  }

  #append(bytes: Buffer, time?: number): void {
    try {
      if (bytes.length > 0 && this.log.live) this.log.append(bytes, time);
    } catch {
      // The log has marked what a full disk would not take, and the container runs on.
    }
  }
}
