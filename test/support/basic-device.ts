import { spawn } from 'node:child_process';
import { connect } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { motelet as wire } from '#wire';
import type { Login } from './fleet.ts';
import type { Context } from './suite.ts';
import { Cmd, Msg, WireDevice, type Command } from './wire-device.ts';

const { NOT_SUPPORTED, NOT_FOUND } = wire.ErrorMsg.Kind;
const SIGNAL_WORDS: Record<string, string> = { SIGKILL: 'killed', SIGTERM: 'terminated' };
const BUILT_INS = ['test', 'tar', 'zip', 'unzip', 'unrar'];

interface Input {
  sink: Writable;
  early: Map<number, Uint8Array>;
  next: number;
  onEnd: () => void;
}

/**
 * Runs real commands with arhat's quirks: it announces nothing, cannot kill, has no flow control,
 * reorders output, loses what it sends while offline, loses an end of input, and can be crashed.
 */
export class BasicDevice extends WireDevice {
  /** What would have crashed the real one. */
  readonly crashes: string[] = [];
  /** With a zstd frame here, it behaves as with extensions on, and answers METRICS_COLLECT with it. */
  metrics: Uint8Array | undefined;
  readonly #inputs = new Map<number, Input>();
  #metricsAreConfigured = false;

  constructor(context: Context, login: Login) {
    super(context, login);
    const leaders: number[] = [];
    context.defer(() => {
      for (const leader of leaders) ignoringErrors(() => process.kill(-leader, 'SIGKILL'));
      for (const { sink } of this.#inputs.values()) sink.destroy();
    });
    this.onCommand = (command) => this.#serve(command, leaders);
  }

  #serve(command: Command, leaders: number[]) {
    const { kind, sid, payload } = command;
    const reply = (replyKind: number, body?: Uint8Array) =>
      this.send({ kind: replyKind, sid, complete: true, payload: body });
    switch (kind) {
      case Cmd.EXEC:
        return this.#exec(sid, wire.ExecOrAttachCmd.decode(payload), leaders);
      case Cmd.PORT_FORWARD:
        return this.#forward(sid, wire.PortForwardCmd.decode(payload));
      case Cmd.DATA:
        return this.#input(command);
      case Cmd.SESSION_CLOSE:
        return this.#inputs.get(sid)?.onEnd();
      case Cmd.TTY_RESIZE:
        return;
      case Cmd.REJECT:
        return this.drop();
      case Cmd.LOGS:
        return this.fail(sid, { kind: NOT_FOUND, description: 'not found' });
      case Cmd.METRICS_CONFIG:
        this.#metricsAreConfigured = true;
        return reply(Msg.DONE);
      case Cmd.METRICS_COLLECT:
        if (!this.metrics) return void this.crashes.push('METRICS_COLLECT without extensions');
        return this.#metricsAreConfigured
          ? reply(Msg.DATA, this.metrics)
          : this.fail(sid, { description: 'not configured' });
      default:
        if (kind === Cmd.PERIPHERAL_LIST && this.metrics) return reply(Msg.PERIPHERAL_STATUS_LIST);
        this.fail(sid, { kind: NOT_SUPPORTED, description: 'not supported' });
    }
  }

  /** Numbers a stream's envelopes, and lets every fifth overtake the one before it. */
  #sender(sid: number) {
    let seq = 0;
    return (kind: number, payload?: Uint8Array, complete = false) => {
      const envelope = { kind, sid, seq: seq++, complete, payload };
      if (envelope.seq % 5 === 3) setImmediate(() => this.send(envelope));
      else this.send(envelope);
    };
  }

  #exec(sid: number, { command, envs, stdin, tty }: wire.ExecOrAttachCmd, leaders: number[]) {
    const [program = '', ...args] = command;
    if (BUILT_INS.includes(program) && tty) this.crashes.push(`${program} on a terminal`);
    const send = this.#sender(sid);
    const fail = (error: wire.ErrorMsg.$Properties) =>
      send(Msg.ERROR, wire.ErrorMsg.encode(error).finish(), true);
    const env = Object.keys(envs).length > 0 ? envs : process.env;
    const child = spawn(program, args, {
      env,
      detached: true,
      stdio: [stdin ? 'pipe' : 'ignore', 'pipe', 'pipe'],
    });
    child.on('error', () =>
      fail({ code: 128, description: `exec: "${program}": executable file not found in $PATH` }),
    );
    if (!child.pid) return;
    leaders.push(child.pid);
    if (child.stdin) this.#openInput(sid, child.stdin, () => child.stdin!.end());
    send(Msg.DATA);
    (child.stdout as Readable).on('data', (chunk) => send(Msg.DATA, chunk));
    (child.stderr as Readable).on('data', (chunk) => send(Msg.STDERR, chunk));
    child.on('close', (code, signal) => {
      this.#inputs.delete(sid);
      if (code === 0) return send(Msg.DATA, undefined, true);
      fail(
        signal
          ? { code: -1, description: `signal: ${SIGNAL_WORDS[signal]}` }
          : { code: code!, description: `exit status ${code}` },
      );
    });
  }

  #forward(sid: number, { address, port }: wire.PortForwardCmd) {
    const send = this.#sender(sid);
    const fail = (description: string) =>
      send(Msg.ERROR, wire.ErrorMsg.encode({ description }).finish(), true);
    const socket = connect({ host: address || '127.0.0.1', port });
    socket.on('error', (error) => fail(error.message));
    socket.on('connect', () => {
      // The end of input closes both directions, and gives two last envelopes.
      this.#openInput(sid, socket, () => {
        this.#inputs.delete(sid);
        socket.destroy();
        fail('read |0: file already closed');
        send(Msg.DATA, undefined, true);
      });
      send(Msg.DATA);
      socket.on('data', (chunk) => send(Msg.DATA, chunk)).on('end', () => send(Msg.DATA, undefined, true));
    });
  }

  #openInput(sid: number, sink: Writable, onEnd: () => void) {
    this.#inputs.set(sid, { sink: sink.on('error', () => {}), early: new Map(), next: 0, onEnd });
  }

  #input({ sid, seq, payload }: Command) {
    const input = this.#inputs.get(sid);
    if (!input) return this.fail(sid, { kind: NOT_SUPPORTED, description: 'not supported' });
    if (seq >= input.next) input.early.set(seq, payload);
    for (let chunk; (chunk = input.early.get(input.next)); input.early.delete(input.next++)) {
      if (chunk.length > 0) input.sink.write(chunk);
      else if (input.sink.writableLength === 0) input.onEnd();
    }
  }
}

function ignoringErrors(step: () => unknown) {
  try {
    step();
  } catch {
    // It has ended already.
  }
}
