import { once } from 'node:events';
import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { LogFile } from '../../../src/logs/log-file.ts';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../command.ts';
import type { EngineClient } from '../engine/client.ts';
import { framesOf, type Frame } from '../engine/frames.ts';
import { SEGMENT_BYTES } from '../pods/run-directories.ts';
import { resumePosition, sharedLength } from './missed-output.ts';

/** For output that the engine has logged to reach us as well. */
const SETTLE_MS = 50;
const MOST_HELD_BYTES = 4 * 1024 * 1024;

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

  constructor(client: EngineClient, console: Console, logPath: string) {
    this.log = new LogFile(logPath, { live: true, segmentBytes: SEGMENT_BYTES });
    this.#client = client;
    this.#console = console;
  }

  /** Before the container starts, so that nothing is missed; or later, and then with `catchUp`. */
  async connect(): Promise<void> {
    const { id, stdin } = this.#console;
    const query = { stream: 'true', stdout: 'true', stderr: 'true', stdin: String(stdin) };
    this.#socket?.destroy();
    this.#socket = await this.#client.hijack({ path: `/containers/${id}/attach`, query });
    if (this.#over.signal.aborted) this.#socket.destroy();
  }

  /** Resolves when the connection ends. */
  async copy({ catchUp }: { catchUp: boolean }): Promise<void> {
    let held: Frame[] | undefined = catchUp ? [] : undefined;
    let heldBytes = 0;
    const joinUp = async (): Promise<void> => {
      const theirs = await this.catchUp().catch(() => Buffer.alloc(0));
      await sleep(SETTLE_MS);
      const live = Buffer.concat((held ?? []).map(({ bytes }) => bytes));
      held = undefined;
      await this.#pass({ isStderr: false, bytes: live.subarray(sharedLength(theirs, live)) });
    };
    const joined = held && joinUp();
    for await (const frame of this.#socket ? framesOf(this.#socket, this.#console.tty) : []) {
      if (held) held.push(frame);
      else await this.#pass(frame);
      if (held && (heldBytes += frame.bytes.length) > MOST_HELD_BYTES) await joined;
    }
    await joined;
  }

  /** Adds what the engine has logged and we have not. Resolves to all that the engine has. */
  async catchUp(): Promise<Buffer> {
    const { id, tty } = this.#console;
    const query = { stdout: 'true', stderr: 'true', timestamps: String(!tty) };
    const response = await this.#client.open({
      path: `/containers/${id}/logs`,
      query,
      signal: this.#over.signal,
    });
    const entries: { time: number; bytes: Buffer }[] = [];
    for await (const { bytes } of framesOf(response, tty)) {
      const stampLength = tty ? 0 : bytes.indexOf(' ') + 1;
      const time = Date.parse(bytes.toString('latin1', 0, stampLength).trim()) || Date.now();
      const last = entries.at(-1);
      if (last?.time === time && last.bytes.length < 4096)
        last.bytes = Buffer.concat([last.bytes, bytes.subarray(stampLength)]);
      else entries.push({ time, bytes: bytes.subarray(stampLength) });
    }
    const theirs = Buffer.concat(entries.map(({ bytes }) => bytes));
    let known = resumePosition(this.log, theirs);
    const lastTime = this.log.end > 0 ? this.log.timeAt(this.log.end - 1) : 0;
    for (const { time, bytes } of entries) {
      if (known < bytes.length) this.#append(bytes.subarray(Math.max(0, known)), Math.max(time, lastTime));
      known -= bytes.length;
    }
    return theirs;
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

  async #pass({ isStderr, bytes }: Frame): Promise<void> {
    this.#append(bytes);
    for (const [stream, { stdout, stderr }] of this.#attached)
      if (isStderr ? stderr : stdout) await stream.write(isStderr ? MsgKind.STDERR : MsgKind.DATA, bytes);
  }

  #append(bytes: Buffer, time?: number): void {
    try {
      if (bytes.length > 0 && this.log.live) this.log.append(bytes, time);
    } catch {
      // What a full disk will not take is dropped, and the container runs on.
    }
  }
}
