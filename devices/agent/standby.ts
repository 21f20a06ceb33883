import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { decodeBody, encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { DEFAULT_PATH } from '../../src/protocol/vocabulary.ts';
import type { DeviceLog, Message } from '../client/device.ts';
import { writeDurably } from '../state/durable-file.ts';
import { checkCommand } from '../system/process.ts';
import { bootId } from '../system/system-info.ts';

const TIMEOUT_MINUTES = 5;

type Report = wire.StandbyReport.$Properties;

/** Shell commands. */
export interface StandbyCommands {
  park?: string;
  wake?: string;
}

export interface StandbyOptions {
  commands: StandbyCommands;
  stateDirectory: string;
  log: DeviceLog;
  report: (message: Message) => void;
}

/** Runs the owner's commands when the device's pool parks or wakes it. A reboot forgets which ran last. */
export class Standby {
  status: Report | undefined;
  readonly #options: StandbyOptions;
  readonly #file: string;
  readonly #closing = new AbortController();

  constructor(options: StandbyOptions) {
    this.#options = options;
    this.#file = join(options.stateDirectory, 'standby.json');
  }

  load(): void {
    try {
      const stored = JSON.parse(readFileSync(this.#file, 'utf8')) as { bootId: string; status: Report };
      if (stored.bootId === bootId()) this.status = stored.status;
    } catch {
      // Then the gateway asks again, and the commands are safe to repeat.
    }
  }

  /** Answers at once, and reports the outcome later. */
  put(body: Uint8Array): Message {
    const { park, turn } = decodeBody(wire.StandbyCmd, body);
    if (!this.status?.running) void this.#run(park, turn);
    return this.#message;
  }

  close(): void {
    this.#closing.abort();
  }

  get #message(): Message {
    return { kind: MsgKind.NODE_STATUS, payload: encodeBody(wire.NodeStatusMsg, { standby: this.status }) };
  }

  async #run(parked: boolean, turn: number): Promise<void> {
    const name = parked ? 'park' : 'wake';
    this.status = { parked, turn, running: true };
    // With no turn, it is run again.
    this.#save({ parked, problem: `the agent stopped while its ${name} command ran` });
    // The answer must leave before the outcome does.
    await setImmediate();
    const failure = await this.#failureOf(this.#options.commands[name]);
    if (this.#closing.signal.aborted) return;
    const problem = failure && `its ${name} command ${failure}`;
    this.#options.log[problem ? 'warn' : 'info'](parked ? 'parked' : 'woken', { problem });
    this.#save((this.status = { parked, turn, problem }));
    this.#options.report(this.#message);
  }

  async #failureOf(script: string | undefined): Promise<string | undefined> {
    if (!script) return undefined;
    const timeout = AbortSignal.timeout(TIMEOUT_MINUTES * 60_000);
    const launch = { command: ['sh', '-c', script], env: { PATH: DEFAULT_PATH }, cwd: '/' };
    try {
      const { exitCode, output } = await checkCommand(
        launch,
        AbortSignal.any([timeout, this.#closing.signal]),
      );
      if (timeout.aborted) return `took more than ${TIMEOUT_MINUTES} minutes`;
      return exitCode === 0
        ? undefined
        : `exited with ${exitCode}${output && `: ${output.trim().slice(0, 200)}`}`;
    } catch (error) {
      return `did not start: ${(error as Error).message}`;
    }
  }

  #save(status: Report): void {
    try {
      writeDurably(this.#file, JSON.stringify({ version: 1, bootId: bootId(), status }));
    } catch (error) {
      this.#options.log.warn('cannot record that it is parked or awake', { error: (error as Error).message });
    }
  }
}
